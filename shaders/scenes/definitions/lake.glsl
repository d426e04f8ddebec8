// A stony headland on a mountain lake, with a meadow behind it and snowy peaks across the water.

const float VISIBILITY = 25000., EXPOSURE = 1.05, CLOUD_COVER = -.13, FRESNEL_EXPONENT = 3.2, WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(31, 12);
const vec3 BOUNCE_COLOR = vec3(.24, .26, .17), WATER_COLOR = vec3(.004, .034, .04),
    WATER_EXTINCTION = vec3(.62, .2, .2);

// Returns the approximate signed distance to the shoreline, positive on land.
float computeShoreDistance(vec2 position) {
    float range = length(position);
    vec2 warped = position + .11 * min(range, 900.) * sampleFbm2(position / 170., 3);
    float lakeDistance = (length((warped - vec2(0, 620)) / vec2(560, 660)) - 1.) * 600.;
    lakeDistance += 190. * evalHill(warped, -52., 260., 75.) + 250. * evalHill(warped, 41., 520., 120.);
    float headlandDistance = 3.2 - length(vec2(position.x, max(position.y, 0.))) - .62 * min(position.y, 0.)
        - smoothRamp(-30., -90., position.y) * 90.;
    return max(lakeDistance, headlandDistance) - .9
        + 1.1 * sampleFbm(position / 6. + 4., 3) * smoothRamp(0., 6., range);
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 1600. * evalHill(position, 3., 3900., 1150.) + 950. * evalHill(position, -27., 3100., 800.)
        + 1000. * evalHill(position, 31., 3700., 850.) + 900. * evalHill(position, -74., 2800., 950.)
        + 750. * evalHill(position, 76., 2700., 850.) + 1150. * evalHill(position, 126., 3600., 1100.)
        + 1350. * evalHill(position, -172., 3900., 1200.) + 850. * evalHill(position, -122., 3200., 900.);
    float mountainHeight = smoothRamp(4000., 8000., length(position)) * (1750. + 700. * sampleNoise(position / 3100.));
    return smoothRamp(15., 900., computeShoreDistance(position))
        * (50. * smoothRamp(200., 900., length(position)) + smoothMax(peakHeight, mountainHeight, 40.));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float shoreDistance = computeShoreDistance(position), height = sampleErosion(position).x;
    float bankHeight = shoreDistance > 0.
        ? .7 * (1. - exp(-shoreDistance / 6.)) + 9. * smoothRamp(10., 200., shoreDistance)
        : max(.13 * shoreDistance - .008 * shoreDistance * shoreDistance, -30.);
    height += smoothRamp(150., 700., height)
        * (42. * sampleRidgedFbm(position / 230., 6) + 4.5 * sin(height / 14. + 4. * sampleNoise(position / 420.)));
    return height + bankHeight + .25 * sampleFbm(position / 9., 3) * smoothRamp(2., 15., shoreDistance);
}

float computeForestMask(vec3 position, vec3 normal) {
    float patchNoise = sampleFbm(position.xz / 260., 4, .65),
        gullyMask = smoothRamp(9.5, 12., sampleErosion(position.xz).y) * smoothRamp(60., 200., position.y);
    return smoothRamp(560., 260., position.y + 150. * patchNoise) * smoothRamp(.5, .66, normal.y)
        * smoothRamp(.6, 1.1, position.y) * smoothRamp(.75, .3, patchNoise) * (1. - gullyMask);
}

// Returns the densities of trees, grass, shore stones and flowers.
vec4 computeDensities(vec3 position, vec3 normal) {
    float meadowMask = smoothRamp(.14, .3, position.y + .12 * sampleNoise(position.xz / 1.3))
        * smoothRamp(1., 2., length(position.xz));
    float outsideClearing = smoothRamp(55., 130., length(position.xz) + 45. * sampleNoise(position.xz / 35.))
        * (1. - evalHill(position.xz, -165., 130., 110.));
    return vec4(
        computeForestMask(position, normal) * outsideClearing,
        meadowMask * smoothRamp(-1.1, .1, sampleFbm(position.xz / 2.5, 2)),
        smoothRamp(.5, .2, position.y) * smoothRamp(-2., -.3, position.y)
            * smoothRamp(-.9, .6, sampleNoise(position.xz / 2.2))
            + .01 * meadowMask,
        meadowMask * smoothRamp(0., .6, sampleFbm(position.xz / 4. + 9., 2))
    );
}

// Returns an albedo multiplier that darkens surfaces at the waterline.
vec3 computeWetTint(vec3 position) { return mix(vec3(.5, .49, .42), vec3(1), smoothRamp(.02, .06, position.y)); }

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeFracturedRock(position, 1.3 * normal, vec3(.165, .16, .15) * tint * 2., .9, .8);
    float lichenMask = smoothRamp(.25, .6, sampleValueFbm(position * 5., 3, .8).x) * smoothRamp(.15, .5, position.y);
    surface.albedo = mix(surface.albedo, vec3(.11, .115, .07), .7 * lichenMask) * computeWetTint(position);
    return surface;
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 120., 6, .72), logDrainageArea = sampleErosion(position.xz).y;
    Surface surface = computeGravel(position, normal, vec3(.18, .17, .145) * computeWetTint(position), .07);
    vec3 grassColor = mix(
        vec3(.05, .075, .025), vec3(.1, .105, .048), smoothRamp(-.7, .9, patchNoise + position.y / 700.)
    );
    grassColor = mix(
        grassColor, vec3(.035, .05, .022),
        computeForestMask(position, normal) * smoothRamp(80., 200., length(position.xz))
    );
    surface = blendSurfaces(
        surface, Surface(grassColor * exp(.3 * sampleFbm(position.xz * 2., 3, .9)), normal),
        smoothRamp(.2, .35, position.y) * smoothRamp(1.2, 2.2, length(position.xz))
    );

    float screeMask = smoothRamp(380., 620., position.y + 130. * patchNoise + 55. * (logDrainageArea - 7.));
    surface.albedo = mix(surface.albedo, vec3(.22, .21, .195) * exp(.15 * patchNoise), screeMask);
    float strata = sampleFbm(vec2((position.y + .22 * position.x) / 45. + .25 * patchNoise, position.z / 1500.), 3, .8);
    Surface rock = computeFracturedRock(
        position, normal, vec3(.15, .145, .137) * exp(strata * vec3(.24, .22, .19)), 150., 1.7
    );
    float flatness = normal.y - .4 * convexity + .07 * patchNoise - .16 * smoothRamp(300., 900., position.y);
    surface = blendSurfaces(surface, rock, smoothRamp(.58, .5, flatness) * smoothRamp(15., 90., position.y));
    float snowCoverage = (position.y - 780.) / 1100. + 1.3 * (mix(normal.y, rock.normal.y, .32) - .52) - 1.1 * convexity
        + .12 * patchNoise;
    return blendSurfaces(
        surface, Surface(vec3(.66, .68, .71), normal),
        smoothRamp(0., .05, snowCoverage) * smoothRamp(450., 700., position.y)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float windMask = smoothRamp(-.2, .5, sampleFbm(position / vec2(300, 60) + 2., 3))
        * smoothRamp(50., 140., length(position));
    vec2 ripples = .009 * sampleFbm2(position * vec2(.9, 1.9), 3) + .003 * sampleFbm2(position / vec2(7, 3), 2);
    return vec3(ripples + windMask * (.025 * sampleFbm2(position * 3., 1) + .075 * normalize(position)), 0);
}
