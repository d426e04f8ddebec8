// The crest of a dune in a sand desert, with a clay pan below it and bare mountains in the distance.

const float VISIBILITY = 24000., EXPOSURE = 1., CLOUD_COVER = -.25, FRESNEL_EXPONENT = 5., WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(140, -61);
const vec3 BOUNCE_COLOR = vec3(.72, .47, .28), WATER_COLOR = vec3(0), WATER_EXTINCTION = vec3(0);
const float CLAY_PAN_HEIGHT = 10.; // meters; keeps all terrain above the water level

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 1350. * evalHill(position, 32., 7500., 1900.) + 950. * evalHill(position, 58., 6000., 1300.)
        + 1300. * evalHill(position, -72., 9000., 2400.) + 1000. * evalHill(position, 150., 6000., 1600.);
    return peakHeight + smoothRamp(11000., 18000., length(position)) * (600. + 700. * sampleNoise(position / 7000.))
        - 60.;
}

// Returns rows of dunes with period 1: a long windward slope, a sharp crest and a slip face.
float computeDuneProfile(vec2 position) {
    float phase = position.x + .5 * sampleNoise(position * vec2(.55, .8)) + .11 * sampleNoise(position * 2.1 + 9.),
        fraction = fract(phase);
    float windwardHeight = .5 - .5 * cos(2.7 * fraction / .74),
        slipFaceHeight = .952 * pow((1. - fraction) / .26, 1.25);
    return min(windwardHeight, slipFaceHeight) * (.62 + .38 * sampleNoise(vec2(floor(phase) * 3.3, position.y * .9)));
}

// Returns the height of the dune under the camera, whose crest winds along z.
float computeCameraDuneHeight(vec2 position) {
    float crestOffset = position.x - 1.2 + 13. * sin(position.y / 21.) * smoothRamp(0., 30., abs(position.y))
        - .16 * position.y + 2. * sin(position.y / 7.) * evalGaussian(position.y / 40.);
    float crestHeight = 17. + 21. * evalGaussian((position.y - 125.) / 62.)
        - 2.5 * evalGaussian((position.y - 25.) / 22.) + 5. * evalGaussian((position.y + 85.) / 35.);
    crestHeight *= smoothRamp(330., 150., position.y) * smoothRamp(-240., -90., position.y);
    return crestHeight
        - (crestOffset > 0. ? .62 * crestOffset : .36 * (sqrt(crestOffset * crestOffset + 4. - 2. * crestOffset) - 2.));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        duneMask = smoothRamp(.62, .03, evalHill(position, 75., 85., 62.) * (1. + .3 * sampleFbm(position / 35., 3)));
    float largeDunes = 125. * computeDuneProfile(rotate2d(position, -1.05) / 600. + 2.45)
        * smoothRamp(130., 480., range) * (1. - .85 * evalHill(position, 48., 900., 650.));
    float mediumDunes = 22. * computeDuneProfile(rotate2d(position, -.55) / 105. + 5.4) * smoothRamp(10., 70., range);
    float smallDunes = 3.3 * computeDuneProfile(rotate2d(position, -.7) / 24.)
        * smoothRamp(-.7, .4, sampleNoise(position / 130.));
    float sandHeight = (
        largeDunes + (mediumDunes + smallDunes) * (1. - largeDunes / 150.) + 5. + 4. * sampleNoise(position / 200.)
    )
        * duneMask;
    float rockHeight = sampleErosion(position).x;
    return CLAY_PAN_HEIGHT
        + max(smoothMax(sandHeight, computeCameraDuneHeight(position), 2.5) - .5, 0.) * smoothRamp(260., 0., rockHeight)
        + rockHeight + .03 * sampleNoise(position / 3.);
}

// Returns the densities of tussocks, shrubs, stones and dead trees.
vec4 computeDensities(vec3 position, vec3 normal) {
    float lowlandMask = smoothRamp(CLAY_PAN_HEIGHT + 9., CLAY_PAN_HEIGHT + 1., position.y)
            * smoothRamp(.93, .98, normal.y),
        clayPanMask = smoothRamp(CLAY_PAN_HEIGHT + .6, CLAY_PAN_HEIGHT + .2, position.y);
    return vec4(
        smoothRamp(.1, .8, sampleFbm(position.xz / 14., 3)) * (lowlandMask + .16 * smoothRamp(.9, .95, normal.y)),
        lowlandMask * smoothRamp(0., .7, sampleNoise(position.xz / 45.)), clayPanMask, clayPanMask
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    float strata = sampleFbm(vec2(position.y / 2.5, position.x / 200.), 3, .8);
    return computeFracturedRock(
        position, normal, vec3(.36, .215, .135) * tint * exp(.18 * strata), length(position.xz) < 110. ? 1.5 : 11., .45
    );
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float range = distance(position, cameraPosition), patchNoise = sampleFbm(position.xz / 40., 6, .65);
    vec2 rotated = rotate2d(position.xz, .65);
    float phase = TAU
        * (
            rotated.x / .15 + .8 * sampleNoise(rotated * vec2(1.5, 1.3)) + .42 * sampleNoise(rotated * vec2(5.5, 3.))
            + 3. * sampleNoise(rotated / 5.)
        );
    float rippleMask = smoothRamp(.85, .9, normal.y) * smoothRamp(-1.6, .4, sampleFbm(position.xz / 3., 2)),
        ripple = sin(phase + .6 * sin(phase));
    float largeRipple = sin(TAU * (rotated.x / 1.7 + 1.3 * sampleFbm(rotated / 7., 2))) * smoothRamp(5., 30., range)
        * smoothRamp(260., 40., range);
    vec2 slope = rotate2d(vec2(rippleMask * (.4 * ripple * smoothRamp(60., 10., range) + .07 * largeRipple), 0), -.65);
    // Avalanche streaks run down the slip faces.
    slope.y += .09 * sampleFbm(position.xz * vec2(.07, .8), 4, .6) * smoothRamp(.9, .85, normal.y);
    vec3 sandColor = mix(
        vec3(.275, .152, .076), vec3(.325, .203, .113), smoothRamp(-.9, .9, patchNoise - 6. * convexity)
    );
    sandColor *= 1. + .08 * rippleMask * cos(phase) * smoothRamp(40., 5., range) + .06 * sampleNoise(position.xz * 70.);
    Surface surface = Surface(sandColor, normalize(normal + vec3(slope.x, 0, slope.y)));

    vec3 clayColor = vec3(.34, .27, .195) * exp(.13 * patchNoise)
        * mix(.75, 1., smoothRamp(0., .1, sampleVoronoi3d(position * .8).w));
    surface = blendSurfaces(
        surface, Surface(clayColor, normal),
        smoothRamp(CLAY_PAN_HEIGHT + .9, CLAY_PAN_HEIGHT + .05, position.y + .5 * patchNoise)
    );
    Surface rock = computeFracturedRock(
        position, normal, vec3(.19, .13, .095) * exp(.18 * sampleNoise(vec2(position.y / 35., patchNoise * .2))), 170.,
        .6
    );
    return blendSurfaces(surface, rock, smoothRamp(25., 110., sampleErosion(position.xz).x + 20. * patchNoise));
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) { return vec3(0); }
