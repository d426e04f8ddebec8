// A sandstone ledge inside a river bend, with terraced walls and buttes across the gorge.

const float VISIBILITY = 26000., EXPOSURE = 1., CLOUD_COVER = -.2, FRESNEL_EXPONENT = 5., WATER_ROUGHNESS = .02;
const vec2 WEATHER_OFFSET_KM = vec2(58, -130);
const vec3 BOUNCE_COLOR = vec3(.56, .36, .23), WATER_COLOR = vec3(.014, .04, .03), WATER_EXTINCTION = vec3(.5, .35, .5);

// Returns the approximate signed distance to the river's center line, positive on the camera's side.
float computeRiverDistance(vec2 position) {
    position += 70. * sampleFbm2(position / 800., 1);
    float promontories = smoothMax(evalDisk(position, -46., 1050., 330.), evalDisk(position, 50., 1150., 380.), 100.);
    float nearBank = smoothMax(
        smoothMax(evalDisk(position, 0., 0., 640.), promontories, 420.), -position.y - 600. - .25 * abs(position.x),
        300.
    );
    return -smoothMax(-nearBank, evalDisk(position, 2., 1400., 640.), 200.);
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float riverDistance = computeRiverDistance(position), range = length(position);
    float butteHeight = 330. * evalHill(position, -3., 1750., 300.) + 250. * evalHill(position, 11., 1900., 230.)
        + 560. * evalHill(position, -24., 4200., 650.) + 390. * evalHill(position, 78., 2500., 520.)
        + 330. * evalHill(position, -84., 2300., 500.) + 480. * evalHill(position, 25., 5200., 700.);
    float farBankHeight = smoothRamp(50., 520., -riverDistance) * (230. + 70. * sampleNoise(position / 700.))
        + smoothRamp(2500., 8000., range) * (560. + 300. * sampleNoise(position / 2600.));
    float rearHeight = 290. + 620. * evalHill(position, 168., 2400., 380.)
        + 600. * evalHill(position, -150., 3100., 560.) + 450. * smoothRamp(4000., 9000., range);
    float nearBankHeight = mix(
        60. + 130. * evalHill(position, -46., 1050., 260.) + 140. * evalHill(position, 50., 1150., 280.), rearHeight,
        smoothRamp(100., -800., position.y)
    );
    // Side canyons branch from the river.
    float sideCanyonMask = smoothRamp(
        .02, .2,
        abs(sampleNoise(position / 2300. + .18 * sampleFbm2(position / 700., 1) + 4.4)) + step(0., riverDistance)
    );
    return sideCanyonMask * smoothRamp(50., 260., abs(riverDistance))
        * (riverDistance < 0. ? farBankHeight + butteHeight + 60. : nearBankHeight);
}

// Remaps `height` so that soft strata form slopes and hard strata form cliffs.
float applyTerraces(float height) {
    height = -smoothMax(-height, -735., 20.);
    return .48 * height + 34. * smoothRamp(26., 38., height) + 16. * smoothRamp(84., 92., height)
        + 62. * smoothRamp(150., 168., height) + 52. * smoothRamp(258., 274., height)
        + 22. * smoothRamp(345., 353., height) + 115. * smoothRamp(430., 462., height)
        + 25. * smoothRamp(560., 570., height) + 75. * smoothRamp(670., 690., height);
}

// Returns the approximate signed distance to the edge of the camera's ledge, positive inside.
float computeLedgeDistance(vec2 position) {
    float range = length(position);
    return 3. - length(vec2(position.x, max(position.y, 0.))) - 1.25 * min(position.y, 0.)
        + 7. * evalHill(position, -72., 13., 6.) + 34. * evalHill(position, 80., 55., 19.)
        + .13 * min(range, 300.) * sampleNoise(position / 31.)
        + .5 * sampleFbm(position / 2.2, 3) * smoothRamp(0., 3., range);
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        edgeDistance = computeLedgeDistance(position),
        riverDistance = abs(computeRiverDistance(position));
    float spurHeight = (276. - 18. * smoothRamp(0., -4., edgeDistance) + .95 * min(edgeDistance, 0.))
        * smoothRamp(1100., 600., range);
    float height = max(sampleErosion(position).x, spurHeight),
        roughness = smoothRamp(
            0., -25., edgeDistance * smoothRamp(900., 600., range) - 25. * smoothRamp(600., 900., range)
        );
    height += roughness * smoothRamp(3., 40., height)
        * (15. * sampleRidgedFbm(position / 130., 6) + 5. * sampleNoise(position / 45.));
    float terracedHeight = applyTerraces(height),
        ledgeRelief = .9 * sampleFbm(position / 11., 3) * smoothRamp(1., 12., range)
            + .05 * sampleFbm(position / 1.4, 3) + 4. * smoothRamp(10., 150., edgeDistance);
    return terracedHeight + roughness * 1.1 * sin(terracedHeight / 1.9) * smoothRamp(5., 20., terracedHeight)
        + ledgeRelief * smoothRamp(-6., 0., edgeDistance)
        + mix(-6., 2.5, smoothRamp(20., 58., riverDistance + 12. * sampleNoise(position / 90.)));
}

float computeSoilMask(vec3 position, vec3 normal) {
    return smoothRamp(.93, .97, normal.y)
        * smoothRamp(-.1, .25, sampleFbm(position.xz / 6. + 2., 4) - smoothRamp(4., 1., length(position.xz)));
}

// Returns the densities of junipers, sage and grass, fallen rocks, and riverside willows.
vec4 computeDensities(vec3 position, vec3 normal) {
    float flatMask = smoothRamp(.78, .9, normal.y) * step(1., position.y);
    return vec4(
        flatMask * smoothRamp(-.5, .7, sampleFbm(position.xz / 70., 3)), computeSoilMask(position, normal),
        flatMask * smoothRamp(-.2, .7, sampleNoise(position.xz / 2.5)),
        step(.5, position.y) * smoothRamp(11., 4., position.y)
            * smoothRamp(150., 90., abs(computeRiverDistance(position.xz)))
            * smoothRamp(-.6, .3, sampleNoise(position.xz / 60.))
    );
}

vec3 computeStrataColor(vec3 position) {
    float y = position.y + 5. * sampleNoise(position.xz / 500.), bandNoise = sampleNoise(vec2(y / 42., .4));
    vec3 color = mix(vec3(.2, .08, .042), vec3(.29, .15, .08), smoothRamp(-.5, .5, bandNoise));
    color = mix(
        color, vec3(.33, .25, .165),
        smoothRamp(620., 660., y) + .6 * evalGaussian((y - 370.) / 22.) + .4 * evalGaussian((y - 110.) / 14.)
    );
    return color * exp(.17 * sampleFbm(vec2(y / 7., position.x / 900.), 3, .9));
}

Surface computeSandstone(vec3 position, vec3 normal, float scale) {
    vec3 warpNoise = sampleValueFbm(position / scale / 3., 2, .5);
    float strata = sampleFbm(vec2((position.y / scale + .3 * warpNoise.x) * 4., .5), 3, .9);
    return computeFracturedRock(
        position, 1.5 * normal + vec3(0, .35 * strata, 0), vec3(.27, .142, .078) * exp(strata * vec3(.12, .15, .18)),
        scale, .3
    );
}

// Returns level sandstone with the exposed edges of thin inclined strata, crossed by cracks.
Surface computeFlatSandstone(vec3 position, vec3 normal) {
    float layerCoordinate = 9. * position.y + 1.1 * position.x + .6 * position.z
            + 1.3 * sampleFbm(position.xz / 2.3, 6, .47),
        detailNoise = sampleFbm(position.xz * 9., 5, .95);
    float strata = sampleFbm(vec2(layerCoordinate, .5), 4, .8),
        layerEdgeMask = smoothRamp(.16, 0., fract(layerCoordinate))
            * smoothRamp(-.5, .4, sampleNoise(position.xz * 1.3 + floor(layerCoordinate)));
    float crackMask = smoothRamp(
        .016, .003, sampleVoronoi2d(position.xz / 2.1 + .05 * sampleFbm2(position.xz * 1.5, 4)).w
    )
        * smoothRamp(-.4, .2, sampleNoise(position.xz / 1.7));
    vec3 color = vec3(.315, .2, .125) * exp(strata * vec3(.14, .18, .2) + .1 * detailNoise) * (1. - .6 * layerEdgeMask)
        * (1. - .75 * crackMask);
    color = mix(color, vec3(.11, .1, .08), .6 * smoothRamp(.75, 1., sampleFbm(position.xz * 2., 6, .85)));
    return Surface(color, normalize(normal + vec3(.09 * sampleFbm2(position.xz * 7., 3) + .14 * strata, 0).xzy));
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeSandstone(position, normal, length(position.xz) < 35. ? 1.2 : 4.5);
    return Surface(surface.albedo * tint * 1.9, surface.normal);
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float range = distance(position, cameraPosition), patchNoise = sampleFbm(position.xz / 90., 6, .78);
    Surface nearSurface = blendSurfaces(
        computeSandstone(position, normal, range < 45. ? 1.3 : 5.), computeFlatSandstone(position, normal),
        smoothRamp(.6, .8, normal.y)
    );
    nearSurface = blendSurfaces(
        nearSurface, computeGravel(position, normal, vec3(.36, .215, .13) * exp(.1 * patchNoise), .012),
        computeSoilMask(position, normal)
    );
    vec3 color = computeStrataColor(position);
    float stainMask = smoothRamp(0., .9, sampleFbm(position.xz / 11. + position.y / 190., 3, .8));
    Surface cliff = computeFracturedRock(position, 1.3 * normal, color * (1. - .35 * stainMask), 34., 2.4);
    vec3 talusColor = mix(color, vec3(.16, .105, .065), .5)
        * exp(.13 * patchNoise + .2 * sampleFbm(position.xz / 7., 2, 1.));
    talusColor = mix(
        talusColor, vec3(.125, .115, .06), .55 * smoothRamp(.88, .98, normal.y) * smoothRamp(-.7, .7, patchNoise)
    );
    talusColor *= mix(vec3(.72, .76, .8), vec3(1), smoothRamp(40., 160., position.y));
    talusColor = mix(talusColor, vec3(.3, .23, .15), smoothRamp(3., 1.5, position.y));
    return blendSurfaces(
        nearSurface, blendSurfaces(Surface(talusColor, normal), cliff, smoothRamp(.72, .58, normal.y)),
        smoothRamp(70., 200., range)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float rapidsMask = smoothRamp(.45, .8, sampleNoise(position / 170.))
        * smoothRamp(.1, .9, sampleFbm(position / 7., 3, .8));
    return vec3(.03 * sampleFbm2(position / 5., 2), .7 * rapidsMask);
}
