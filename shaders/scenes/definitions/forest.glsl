// A clearing in a mixed forest, with a stony stream that leads toward wooded hills.

const float VISIBILITY = 7500., EXPOSURE = 1.25, CLOUD_COVER = -.16, FRESNEL_EXPONENT = 3., WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(-12, 95);
const vec3 BOUNCE_COLOR = vec3(.27, .31, .15), WATER_COLOR = vec3(.012, .02, .01),
    WATER_EXTINCTION = vec3(.9, .95, 1.7);

// Returns the signed distance to the edge of the stream, positive on land.
float computeStreamDistance(vec2 position) {
    float centerX = 3.9 * cos(position.y / 3.6) * evalGaussian(position.y / 7.)
        + 2.6 * sin(position.y / 6.5) * smoothRamp(7., 20., abs(position.y));
    return abs(position.x - centerX) - 1.7 - 1.9 * evalGaussian((position.y - 9.) / 5.)
        + .6 * sampleFbm(position / 2.6, 3) * smoothRamp(0., 3., length(position));
}

float computeTrailMask(vec2 position) {
    return smoothRamp(
        .85, .35, abs(position.y - .45 * position.x + 1.6 * sin(position.x / 2.8)) + .18 * sampleFbm(position * 1.3, 2)
    )
        * smoothRamp(3., 2., position.x);
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 800. * evalHill(position, 9., 3300., 1100.) + 300. * evalHill(position, -20., 1500., 520.)
        + 600. * evalHill(position, 170., 2600., 900.);
    return smoothRamp(110., 900., length(position))
        * (90. + peakHeight + 500. * smoothRamp(3500., 8000., length(position)));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float streamDistance = computeStreamDistance(position),
        bankHeight = .38 * smoothRamp(-.1, 1.3, streamDistance) - .34 * smoothRamp(.3, -2., streamDistance)
            + 4. * smoothRamp(3., 110., streamDistance);
    return sampleErosion(position).x + bankHeight
        + .36 * sampleFbm(position / 5., 3) * smoothRamp(.8, 6., streamDistance)
        + .3 * smoothRamp(2., 9., streamDistance) - .06 * computeTrailMask(position);
}

float computeForestMask(vec2 position) {
    float clearingDistance = length(position * vec2(1, .8)) + 10. * sampleNoise(position / 19.);
    float corridorDistance = abs(position.x) - (.5 * abs(position.y) + 3.) * smoothRamp(230., 130., abs(position.y))
        + 5. * smoothRamp(130., 230., abs(position.y));
    return smoothRamp(44., 54., clearingDistance) * smoothRamp(0., 5., corridorDistance)
        * smoothRamp(1., 4., computeStreamDistance(position) + smoothRamp(150., 200., abs(position.y)) * 6.);
}

// Returns the densities of trees, grass, stones and ferns.
vec4 computeDensities(vec3 position, vec3 normal) {
    float dryMask = smoothRamp(.05, .24, position.y) * (1. - computeTrailMask(position.xz)),
        forestMask = computeForestMask(position.xz),
        patchNoise = sampleFbm(position.xz / 3. + 3., 2);
    return vec4(
        forestMask,
        dryMask * (1. - .8 * forestMask) * (.12 + .88 * smoothRamp(-.8, .5, sampleFbm(position.xz / 1.7, 2))),
        smoothRamp(.3, .1, position.y) * smoothRamp(-.8, .6, sampleNoise(position.xz / 1.7))
            + .03 * computeTrailMask(position.xz) + .004,
        dryMask * smoothRamp(.1, .5, patchNoise + .4 * smoothRamp(7., 18., length(position.xz)))
    );
}

// Returns an albedo multiplier that darkens surfaces at the waterline.
vec3 computeWetTint(vec3 position) { return mix(vec3(.55, .48, .36), vec3(1), smoothRamp(.02, .08, position.y)); }

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeFracturedRock(
        position, 1.6 * normal, vec3(.17, .16, .14) * tint * 2. * computeWetTint(position), .8, .8
    );
    vec3 mossNoise = sampleValueFbm(position * 3., 3, .7), detailNoise = sampleValueFbm(position * 45., 2, 1.);
    float mossMask = smoothRamp(.25, .6, normal.y + .5 * mossNoise.x + .15 * detailNoise.z - .15)
        * smoothRamp(.12, .35, position.y) * (1. - computeTrailMask(position.xz));
    return blendSurfaces(
        surface,
        Surface(
            vec3(.045, .06, .016) * exp(.35 * mossNoise.y + .4 * detailNoise.x),
            normal + .25 * mossNoise + .35 * detailNoise
        ),
        mossMask
    );
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float detailNoise = sampleFbm(position.xz * 2.5, 5, .9);
    Surface litter = computeGravel(position, normal, vec3(.065, .047, .028), .07);
    vec3 mossColor = mix(vec3(.045, .058, .02), vec3(.025, .04, .016), smoothRamp(80., 200., length(position.xz)));
    float canopyMask = computeForestMask(position.xz) * smoothRamp(200., 80., length(position.xz)),
        mossMask = smoothRamp(.2, -.4, canopyMask - .4 + .4 * detailNoise);
    Surface surface = Surface(
        mix(
            litter.albedo, mossColor * exp(.3 * detailNoise),
            mix(.8 * mossMask, 1., smoothRamp(80., 200., length(position.xz)))
        ),
        litter.normal
    );
    surface = blendSurfaces(
        surface, computeGravel(position, normal, vec3(.125, .103, .072) * exp(.12 * detailNoise), .025),
        computeTrailMask(position.xz)
    );
    return blendSurfaces(
        surface, computeGravel(position, normal, vec3(.13, .115, .09) * computeWetTint(position), .06),
        smoothRamp(.2, .08, position.y)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float turbulence = smoothRamp(-.3, .8, sampleNoise(position / 4.5));
    return vec3((.016 + .05 * turbulence) * sampleFbm2(position * vec2(2.6, 2.) + .6 * sampleFbm2(position, 1), 3), 0);
}
