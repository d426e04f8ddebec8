// A flowering hilltop with a track to a windmill, above hedged fields, a village and a pond.

const float VISIBILITY = 13000., EXPOSURE = 1.1, CLOUD_COVER = -.12, FRESNEL_EXPONENT = 3.5, WATER_ROUGHNESS = .03;
const vec2 WEATHER_OFFSET_KM = vec2(-160, -35);
const vec3 BOUNCE_COLOR = vec3(.28, .31, .17), WATER_COLOR = vec3(.008, .03, .04), WATER_EXTINCTION = vec3(1);

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    return smoothRamp(4200., 11000., length(position))
        * (1200. + 800. * sampleNoise(position / 5200.) + 1100. * evalHill(position, -25., 11000., 3000.));
}

// Returns the distance to the track's center line. The fence in meadow.py follows the same curve.
float computeTrackDistance(vec2 position) {
    return abs(position.x - .2 * position.y - 3.2 * sin(position.y / 11.)) + 9. * smoothRamp(46., 50., position.y);
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        hillNoise = 30. * sampleNoise(position / 620. + 3.) + 9. * sampleNoise(position / 230.);
    float valleyHeight = 13. + hillNoise * smoothRamp(120., 700., range)
        + 250. * smoothRamp(200., 2800., range) * (.85 + .6 * sampleNoise(position / 1300.))
        + 40. * evalHill(position, -36., 700., 260.);
    valleyHeight = mix(
        max(valleyHeight, 2.), -5.,
        smoothRamp(.25, .8, evalHill(position, 68., 520., 230.) * (1. + .4 * sampleNoise(position / 90.)))
    );
    float hillHeight = 34. * exp(-sqrt(range * range + 500.) / 150.) + 9.5 * evalHill(position, 10., 62., 30.)
        + 7. * evalHill(position, -128., 60., 32.);
    return valleyHeight + hillHeight + sampleErosion(position).x + .22 * sampleFbm(position / 7., 2)
        - .07 * smoothRamp(1., .5, computeTrackDistance(position));
}

vec4 sampleFieldCell(vec2 position) {
    return sampleVoronoi2d(rotate2d(position, .4) / vec2(150, 210) + .1 * sampleFbm2(position / 300., 1));
}

float computeFarmlandMask(vec3 position) {
    return smoothRamp(125., 135., length(position.xz)) * smoothRamp(70., 25., sampleErosion(position.xz).x);
}

float computeWoodlandMask(vec3 position) {
    return smoothRamp(.58, .68, sampleFbm(position.xz / 420. + 7., 3)) * smoothRamp(350., 450., length(position.xz))
        * (1. - smoothRamp(.1, .3, evalHill(position.xz, -36., 520., 150.)));
}

float computeRutMask(vec2 position) {
    return smoothRamp(.42, .2, abs(computeTrackDistance(position) - .55) + .16 * sampleFbm(position * 1.1, 3));
}

// Returns the densities of hedges and woods, grass, poppies, and lupins.
vec4 computeDensities(vec3 position, vec3 normal) {
    vec4 fieldCell = sampleFieldCell(position.xz);
    float hedgeMask = smoothRamp(.03, .015, fieldCell.w) * computeFarmlandMask(position)
            * smoothRamp(-.7, 0., sampleNoise(position.xz / 70.)),
        offTrackMask = smoothRamp(.9, 1.5, computeTrackDistance(position.xz));
    return vec4(
        max(hedgeMask, .3 * computeWoodlandMask(position)) * step(.5, position.y),
        (1. - computeRutMask(position.xz)) * mix(.45, 1., offTrackMask) * (1. - computeFarmlandMask(position)),
        offTrackMask * (.03 + smoothRamp(-.05, .7, sampleFbm(position.xz / 11. + 1.2, 3))),
        offTrackMask * smoothRamp(.25, .75, sampleFbm(position.xz / 7. + 20., 3))
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    return computeFracturedRock(position, 1.5 * normal, vec3(.42, .39, .33) * tint, .7, .8);
}

// Returns the color of pasture, wheat, rapeseed or bare soil for `fieldHash` in [-1, 1].
vec3 selectCropColor(float fieldHash) {
    vec3 pastureColor = mix(vec3(.055, .092, .025), vec3(.125, .14, .042), fract(9. * fieldHash));
    return abs(fieldHash + .57) < .15 ? vec3(.24, .185, .07) : abs(fieldHash) < .09 ? vec3(.23, .2, .028)
        : fieldHash > .85 ? vec3(.125, .085, .052) : pastureColor;
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 45., 6, .72), detailNoise = sampleFbm(position.xz * 2., 3, .9);
    vec4 fieldCell = sampleFieldCell(position.xz);
    vec3 grassColor = mix(vec3(.06, .09, .025), vec3(.115, .13, .04), smoothRamp(-.9, .9, patchNoise))
        * exp(.25 * detailNoise);
    float rowCoordinate = rotate2d(position.xz, 3. * fieldCell.y).x;
    vec3 cropColor = selectCropColor(fieldCell.x)
        * exp(
            .11 * patchNoise + .12 * fieldCell.z + .07 * sin(rowCoordinate * 1.1)
            - .22 * smoothRamp(.9, 1., sin(rowCoordinate * .35)) * step(0., fieldCell.z)
        );
    vec3 color = mix(
        grassColor, cropColor,
        computeFarmlandMask(position) * smoothRamp(.03, .06, fieldCell.w)
            * smoothRamp(0., -8., evalDisk(position.xz, -36., 520., 125.))
    );
    color = mix(
        color, vec3(.028, .048, .02) * exp(.3 * patchNoise),
        max(
            computeWoodlandMask(position),
            smoothRamp(20., 90., sampleErosion(position.xz).x) * smoothRamp(.5, 0., sampleFbm(position.xz / 700., 4))
        )
    );
    vec3 dirtColor = mix(vec3(.12, .1, .06), vec3(.2, .16, .108), computeRutMask(position.xz)) * exp(.14 * detailNoise);
    return blendSurfaces(
        Surface(color, normal), computeGravel(position, normal, dirtColor, .016),
        smoothRamp(1.3, .9, computeTrackDistance(position.xz) + .1 * detailNoise)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) { return vec3(.02 * sampleFbm2(position / 3., 2), 0); }
