// A grassy knoll above a sandy cove, with cliffs and sea stacks along the coast and open sea to the right.

const float VISIBILITY = 17000., EXPOSURE = 1.05, CLOUD_COVER = -.22, FRESNEL_EXPONENT = 5.5, WATER_ROUGHNESS = .13;
const vec2 WEATHER_OFFSET_KM = vec2(-70, 44);
const vec3 BOUNCE_COLOR = vec3(.30, .30, .25), WATER_COLOR = vec3(.004, .036, .062),
    WATER_EXTINCTION = vec3(.42, .15, .135);

// Returns the approximate signed distance to the base of the cliffs, positive inland.
float computeShoreDistance(vec2 position) {
    float range = length(position);
    position += min(.075 * range, 130.) * sampleFbm2(position / 210., 2);
    float north = max(
        max(evalDisk(position, -27., 370., 150.), evalDisk(position, -5., 1050., 300.)),
        evalDisk(position, 7., 3300., 1000.)
    );
    float south = max(
        max(evalDisk(position, -160., 330., 140.), evalDisk(position, 175., 1300., 380.)),
        evalDisk(position, 160., 4600., 1100.)
    );
    float islands = max(evalDisk(position, 62., 5200., 900.), evalDisk(position, 116., 1700., 260.));
    return max(max(smoothMax(north, -position.x - 150., 50.), south), islands);
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    return smoothRamp(12., 1100., computeShoreDistance(position)) * (150. + 70. * sampleNoise(position / 1300.))
        + smoothRamp(0., 70., computeShoreDistance(position)) * 3.;
}

// Returns the approximate signed distance to the edge of the knoll's top, positive inside.
float computeKnollDistance(vec2 position) {
    return 3. - distance(position, vec2(clamp(position.x, -5., -.5), -.6 + .5 * clamp(position.x, -5., 0.)));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        shoreDistance = computeShoreDistance(position),
        ridgeNoise = sampleRidgedFbm(position / 7., 5);
    float cliffTop = 46. + 22. * sampleNoise(position / 150.) + 55. * smoothRamp(400., 2500., range)
            - 36. * evalHill(position, -68., 175., 55.),
        cliffDistance = shoreDistance + 19. * sampleRidgedFbm(position / 64., 6);
    float cliffHeight = cliffTop
        * (
            .5 * smoothRamp(0., .22 * cliffTop, cliffDistance)
            + .25 * smoothRamp(.25 * cliffTop, .5 * cliffTop, cliffDistance + 9. * sampleNoise(position / 33.))
            + .3 * smoothRamp(-10., 1.5 * cliffTop, cliffDistance)
        );
    cliffHeight += .9 * sin(cliffHeight * .55 + 3. * sampleNoise(position / 60.) + position.x * .04)
        * smoothRamp(1., 8., cliffHeight);

    float edgeDistance = computeKnollDistance(position) + .9 * sampleFbm(position / 5., 3) * smoothRamp(1., 6., range);
    float knollHeight = 12.5 * smoothRamp(-17., 2., edgeDistance + 2. * ridgeNoise * smoothRamp(0., -5., edgeDistance));
    float beachHeight = (
        -position.x - 34. - 58. * smoothRamp(10., 100., abs(position.y)) + 35. * smoothRamp(120., 260., abs(position.y))
    )
        * .035;
    float bedHeight = smoothMax(beachHeight * (beachHeight < 0. ? 1.35 : 1.), .07 * shoreDistance - 1.2, 1.)
        + .25 * sampleFbm(position / 30., 3);
    float reefMask = smoothRamp(.35, 1.1, sampleFbm(position / 38. + 3., 3)) * smoothRamp(-8., -3., bedHeight)
        * smoothRamp(-.3, -1.6, beachHeight);
    return clamp(bedHeight, -40., 3.) + reefMask * (4.6 + 2.2 * ridgeNoise)
        + max(cliffHeight + sampleErosion(position).x, knollHeight);
}

float computeOutcropMask(vec2 position) {
    return smoothRamp(.1, .35, .6 * sampleFbm(position / 2.2, 3) + 1.5 * evalGaussian(length(position) / 1.5))
        * smoothRamp(40., 20., length(position));
}

// Returns the densities of grass, shrubs, rocks and flowers.
vec4 computeDensities(vec3 position, vec3 normal) {
    float grassMask = smoothRamp(4.5, 7., position.y) * smoothRamp(.62, .76, normal.y)
            * (1. - computeOutcropMask(position.xz)),
        patchNoise = sampleFbm(position.xz / 2.7, 3);
    return vec4(
        grassMask * smoothRamp(-.9, 0., patchNoise),
        smoothRamp(4.5, 7., position.y) * smoothRamp(.4, .6, normal.y)
            * smoothRamp(-.1, .6, sampleFbm(position.xz / 55., 4, .7)),
        smoothRamp(-2., -.5, position.y) * smoothRamp(9., 4., position.y)
            * smoothRamp(-34., -4., max(computeShoreDistance(position.xz), computeKnollDistance(position.xz) + 6.)),
        grassMask * smoothRamp(.1, .6, sampleNoise(position.xz / 1.6 + 7.))
    );
}

vec3 computeTideTint(vec3 position) {
    return mix(vec3(.26, .25, .22), vec3(1), smoothRamp(.6, 2.8, position.y + .7 * sampleNoise(position.xz / 3.)));
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeFracturedRock(
        position, 1.2 * normal, vec3(.165, .143, .115) * tint * 2. * computeTideTint(position),
        length(position.xz) < 120. ? 1.1 : 9., .5
    );
    surface.albedo = mix(
        surface.albedo, vec3(.24, .18, .06),
        .6 * smoothRamp(.4, .7, sampleValueFbm(position * 4., 3, .8).x) * smoothRamp(6., 9., position.y)
    );
    surface.albedo = mix(
        surface.albedo, vec3(.07, .095, .03), smoothRamp(.6, .8, normal.y) * smoothRamp(15., 20., position.y)
    );
    return surface;
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 70., 6, .75),
        detailNoise = sampleFbm(position.xz * 3., 4, .9),
        range = length(position.xz);
    vec3 sandColor = vec3(.315, .26, .18) * exp(.07 * patchNoise + .05 * detailNoise)
        * mix(.58, 1., smoothRamp(.33, .56, position.y + .08 * patchNoise));
    sandColor *= 1.
        - .65 * smoothRamp(.25, .6, sampleFbm(position.xz / 24., 5, .65)) * smoothRamp(-1.2, -2.6, position.y);
    float seaweedMask = evalGaussian((position.y + .1 * patchNoise - .85) / .09)
        + .7 * evalGaussian((position.y - .1 * patchNoise - 1.4) / .12);
    sandColor *= 1. - .7 * smoothRamp(.9, 1.5, seaweedMask + .55 * sampleFbm(position.xz * .8, 3, .9))
        - .2 * smoothRamp(1.2, 2.8, position.y + .4 * patchNoise);
    vec3 grassColor = mix(vec3(.05, .078, .024), vec3(.115, .115, .045), smoothRamp(-.9, 1., patchNoise))
        * exp(.22 * detailNoise);
    Surface surface = Surface(mix(sandColor, grassColor, smoothRamp(3.4, 5., position.y + patchNoise)), normal);
    surface.normal = normalize(
        normal + .09 * vec3(sampleFbm2(position.xz / 2., 3), 0).xzy * smoothRamp(.4, 1.2, position.y)
    );

    float strata = sampleFbm(vec2((position.y + .07 * position.x) / 3.2 + .3 * patchNoise, position.z / 300.), 4, .85);
    Surface rock = computeFracturedRock(
        position, normal, vec3(.175, .148, .118) * exp(strata * vec3(.2, .2, .17)) * computeTideTint(position),
        range < 70. ? .55 : 17., .9
    );
    float rockMask = smoothRamp(.64, .56, normal.y + .13 * patchNoise - .2 * convexity);
    return blendSurfaces(
        surface, rock,
        max(
            max(rockMask, computeOutcropMask(position.xz)),
            smoothRamp(.992, .97, normal.y) * smoothRamp(6., 3.5, position.y)
        )
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float viewDepth) {
    float depth = -sampleHeight(position);
    vec2 rotated = rotate2d(position, -.35), slope = vec2(0);
    float windStrength = 1. + .45 * sampleFbm(position / 160., 3);
    for (float wavelength = 22.; wavelength > .3; wavelength *= .47)
        slope += .115 * pow(wavelength, -.25) * sampleFbm2(rotated / wavelength * vec2(1, .45), 1)
            * smoothRamp(.001, .006, wavelength / length(position));
    float swellPhase = TAU * (rotated.x / 27. + .7 * sampleFbm(rotated / 70., 3));
    slope.x += .085 * sin(swellPhase + .7 * sin(swellPhase));
    // Breaking waves follow the depth contours, each with a sharp front and trailing foam.
    float phase = fract(2.3 * sqrt(max(depth, 0.)) + .4 * sampleFbm(position / 34., 7, .53) + .3),
        surfMask = smoothRamp(3.2, 1.1, depth);
    float foam = surfMask * smoothRamp(0., .04, phase) * exp(-3.4 * phase) * (1.05 + .7 * sampleNoise(position / 21.))
        + .75 * smoothRamp(.14, 0., depth);
    foam += .75 * smoothRamp(3.5, 0., viewDepth) * smoothRamp(.3, 1.5, depth - viewDepth) + .14 * surfMask;
    foam += .6 * smoothRamp(-22., -2., computeShoreDistance(position) + 6. * sampleNoise(position / 14.))
        + .45 * smoothRamp(-21., -10., computeKnollDistance(position));
    float foamNoise = .8 * sampleRidgedFbm(position / 2.3 + .25 * sampleFbm2(position / 3., 2), 4)
        + .3 * sampleFbm(position * 1.7, 3, .8);
    float whitecapMask = smoothRamp(1.15, 1.5, sampleFbm(rotated / vec2(4, 11), 5, .7) + .25 * cos(swellPhase))
        * smoothRamp(3., 8., depth);
    slope.x += .22 * smoothRamp(7., 2., depth) * sin(TAU * phase + 1.) * smoothRamp(0., 1., depth);
    return vec3(
        slope * windStrength * mix(.3, 1., smoothRamp(0., 2., depth)),
        max(smoothRamp(.25, 1.2, foam + .75 * foamNoise * smoothRamp(0., .2, foam)), .8 * whitecapMask)
    );
}
