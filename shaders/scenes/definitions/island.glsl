// A white beach under coconut palms, on a lagoon with stilt huts, a reef and a forested peak.

const float VISIBILITY = 20000., EXPOSURE = 1.02, CLOUD_COVER = -.15, FRESNEL_EXPONENT = 8., WATER_ROUGHNESS = .1;
const vec2 WEATHER_OFFSET_KM = vec2(77, 190);
const vec3 BOUNCE_COLOR = vec3(.46, .46, .33), WATER_COLOR = vec3(.003, .045, .085),
    WATER_EXTINCTION = vec3(.7, .15, .1);

// Returns the approximate signed distance to the shoreline of the camera's beach, positive on land. The beach curves
// around a bay on the left.
float computeBeachDistance(vec2 position) {
    float bayDistance = 3.6 - position.y + 52. * smoothRamp(0., -95., position.x) - .45 * max(position.x - 2., 0.)
        + 1.1 * sin(position.x / 5. + 2.6);
    return -smoothMax(-bayDistance * .85, -evalDisk(position, -128., 130., 190.), 12.);
}

// Returns the approximate signed distance to the other islands' shorelines, positive on land.
float computeIslandDistance(vec2 position) {
    position += .07 * min(length(position), 1500.) * sampleFbm2(position / 260., 2);
    return max(
        max(evalDisk(position, -3., 2300., 1200.), evalDisk(position, -38., 3000., 800.)),
        max(
            max(evalDisk(position, 66., 520., 55.), evalDisk(position, 98., 5200., 900.)),
            evalDisk(position, 118., 900., 90.)
        )
    );
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 500. * evalHill(position, 2., 2300., 260.) + 260. * evalHill(position, -14., 2150., 300.)
        + 170. * evalHill(position, 12., 2150., 380.) + 280. * evalHill(position, -38., 3000., 420.)
        + 460. * evalHill(position, 98., 5200., 500.);
    return smoothRamp(20., 600., computeIslandDistance(position)) * (60. + peakHeight);
}

float computeReefDistance(vec2 position) {
    return length(position - vec2(-250, 250)) - 720. + 50. * sampleNoise(position / 260.);
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float shoreDistance = max(computeBeachDistance(position), computeIslandDistance(position)),
        height = sampleErosion(position).x;
    float bedHeight = max(
        .075 * shoreDistance,
        -1.1 - 1.7 * smoothRamp(20., 120., -shoreDistance) * (1. + .6 * sampleFbm(position / 70., 2))
    )
        - 22. * smoothRamp(0., 160., computeReefDistance(position)) * smoothRamp(0., -150., shoreDistance);
    float sandHeight = 1.15 * (1. - exp(-shoreDistance / 9.))
        + (.05 * sampleFbm(position * 1.3, 4) + .12 * sampleNoise(position / 4.)) * smoothRamp(2.5, 7., shoreDistance)
        - .035
            * computeFootprintDepth(
                vec2(position.y + 1.1 + .5 * sin(position.x / 2.7) + .03 * position.x * abs(position.x), position.x)
            )
        + 7. * smoothRamp(25., 130., shoreDistance);
    return height + smoothRamp(40., 330., height) * 62. * sampleRidgedFbm(position / 230., 5)
        + 110. * smoothRamp(.45, .75, evalHill(position, 2., 2280., 170.) * (1. + .3 * sampleNoise(position / 60.)))
        + (shoreDistance > 0. ? sandHeight : bedHeight);
}

float computeVegetationMask(vec2 position) {
    return smoothRamp(
        7.5, 11.5,
        max(computeBeachDistance(position), computeIslandDistance(position)) + 2.5 * sampleFbm(position / 7., 3)
    );
}

// Returns the densities of palms, undergrowth, jungle on the peak, and shells.
vec4 computeDensities(vec3 position, vec3 normal) {
    return vec4(
        computeVegetationMask(position.xz) * smoothRamp(40., 15., position.y),
        computeVegetationMask(position.xz) * smoothRamp(-.8, .3, sampleNoise(position.xz / 5.)),
        smoothRamp(22., 40., max(computeBeachDistance(position.xz), computeIslandDistance(position.xz)))
            * smoothRamp(.33, .5, normal.y),
        evalGaussian((position.y - .42) / .07) + .04 * step(0., position.y)
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeFracturedRock(position, 3.2 * normal, vec3(.46, .41, .36) * tint, 2.4, 2.);
    surface.albedo *= exp(.22 * sampleValueFbm(position * vec3(2.5, .25, 2.5), 1, 1.).x)
        * mix(.4, 1., smoothRamp(.1, .45, position.y));
    return surface;
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 60., 6, .72), detailNoise = sampleFbm(position.xz * 4., 5, .9);
    vec3 sandColor = vec3(.325, .285, .215)
        * exp(.04 * patchNoise + .05 * detailNoise + .05 * sampleNoise(position.xz * 90.))
        * mix(.76, 1., smoothRamp(.12, .2, position.y + .03 * patchNoise) + .8 * smoothRamp(0., -.3, position.y));
    sandColor *= 1.
        - .6 * smoothRamp(.85, 1.3, .7 * evalGaussian((position.y + .05 * patchNoise - .42) / .04) + .5 * detailNoise);
    float coralMask = smoothRamp(.3, .55, sampleFbm(position.xz / 17., 5, .68)) * smoothRamp(-.9, -1.3, position.y);
    vec2 slope = .13 * sampleFbm2(position.xz * 3.5, 3) * smoothRamp(.2, .45, position.y)
        + vec2(0, .2 * sin(position.z * 19. + 5. * sampleFbm(position.xz * .9, 2))) * smoothRamp(-.03, -.2, position.y);
    Surface surface = Surface(
        mix(sandColor, vec3(.08, .085, .06), .8 * coralMask), normalize(normal + vec3(slope, 0).xzy)
    );
    surface.albedo = mix(
        surface.albedo, vec3(.04, .075, .02) * exp(.3 * patchNoise + .2 * detailNoise),
        computeVegetationMask(position.xz)
    );
    Surface rock = computeFracturedRock(position, normal, vec3(.075, .07, .06), 55., 3.);
    return blendSurfaces(
        surface, rock, smoothRamp(.42, .33, normal.y + .08 * patchNoise) * smoothRamp(40., 120., position.y)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float viewDepth) {
    float depth = -sampleHeight(position), reefDistance = computeReefDistance(position);
    vec2 slope = vec2(0);
    for (float wavelength = 7.; wavelength > .15; wavelength *= .47)
        slope += .05 * pow(wavelength, -.2) * sampleFbm2(position / wavelength * vec2(.5, 1), 1)
            * smoothRamp(.001, .006, wavelength / length(position));
    float perturbedDepth = depth + .035 * sampleFbm(position / 2.5, 3),
        foamNoise = sampleRidgedFbm(position * 2.4 + .3 * sampleFbm2(position * 1.5, 2), 3)
            + .3 * sampleNoise(position * 19.);
    float foam = .8 * smoothRamp(.035, 0., depth)
        + .8 * smoothRamp(.17, .155, perturbedDepth) * smoothRamp(.04, .17, perturbedDepth);
    float surfMask = evalGaussian(reefDistance / 45.) * smoothRamp(-.5, .4, sampleFbm(position / 40., 3))
        * smoothRamp(-40., -120., computeIslandDistance(position));
    return vec3(
        slope * mix(.35, 1., smoothRamp(0., 1., depth)),
        max(.9 * smoothRamp(.35, 1.1, foam + .7 * foamNoise * smoothRamp(0., .2, foam)), surfMask)
    );
}
