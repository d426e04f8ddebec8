// A paved road to a ruined temple, with an aqueduct, a castle on a rocky hill, and a gulf below.

const float VISIBILITY = 20000., EXPOSURE = 1.05, CLOUD_COVER = -.19, FRESNEL_EXPONENT = 6., WATER_ROUGHNESS = .13;
const vec2 WEATHER_OFFSET_KM = vec2(175, -170);
const vec3 BOUNCE_COLOR = vec3(.46, .4, .27), WATER_COLOR = vec3(.004, .032, .07),
    WATER_EXTINCTION = vec3(.45, .16, .13);
const float TERRACE_HEIGHT = 70.; // meters above the sea

// Returns the approximate signed distance to the shoreline, positive on land.
float computeShoreDistance(vec2 position) {
    return -evalDisk(position + .09 * min(length(position), 4000.) * sampleFbm2(position / 900., 3), 92., 3300., 2850.);
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float peakHeight = 950. * evalHill(position, 14., 4300., 1200.) + 700. * evalHill(position, -62., 3000., 950.)
        + 800. * evalHill(position, -140., 3600., 1200.) + 420. * evalHill(position, 160., 2100., 600.);
    return smoothRamp(20., 1100., computeShoreDistance(position)) * smoothRamp(350., 1300., length(position))
        * (
            60. + peakHeight
            + smoothRamp(4000., 9000., length(position)) * (650. + 400. * sampleNoise(position / 3000.))
        );
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position), height = sampleErosion(position).x, shoreDistance = computeShoreDistance(position);
    float castleHillHeight = 48.
        * smoothRamp(.08, .8, evalHill(position, -47., 235., 62.) * (1. + .3 * sampleRidgedFbm(position / 40., 5)));
    castleHillHeight += 3.5 * sampleRidgedFbm(position / 15., 4) * smoothRamp(0., 15., castleHillHeight)
        * smoothRamp(48., 40., castleHillHeight);
    float terraceHeight = TERRACE_HEIGHT * smoothRamp(-20., 470., shoreDistance)
        + (.16 * sampleFbm(position / 6., 3) + 5. * sampleFbm(position / 140., 3) * smoothRamp(70., 260., range))
            * smoothRamp(0., 60., shoreDistance);
    return terraceHeight + castleHillHeight + height
        + smoothRamp(100., 500., height) * 20. * sampleRidgedFbm(position / 170., 5)
        - 14. * smoothRamp(20., -150., shoreDistance);
}

// Returns a value from 0 to 1 that is above 0.5 where the flagstones are intact.
float computePavingCoverage(vec2 position) {
    return smoothRamp(3.9, .6, abs(position.x) + .9 * sampleFbm(position / 3., 2))
        * smoothRamp(36., 30., abs(position.y));
}

vec4 sampleFlagstoneCell(vec2 position) { return sampleVoronoi2d(position / .85 + .04 * sampleFbm2(position * 2., 2)); }

float computeFlagstoneMask(vec2 position) {
    vec4 cell = sampleFlagstoneCell(position);
    return step(.5 + .42 * cell.y, computePavingCoverage(position)) * smoothRamp(.03, .07, cell.w);
}

// Returns the densities of olive trees and shrubs, grass, rubble, and flowers.
vec4 computeDensities(vec3 position, vec3 normal) {
    float unpavedMask = 1. - computeFlagstoneMask(position.xz),
        grassMask = unpavedMask * (1. - .8 * computePavingCoverage(position.xz))
            * smoothRamp(-1., .1, sampleFbm(position.xz / 3., 3));
    return vec4(
        smoothRamp(-.4, .5, sampleFbm(position.xz / 130., 4, .7) + 2. * evalHill(position.xz, -47., 235., 90.))
            * step(3., position.y) * smoothRamp(600., 250., position.y) * smoothRamp(.45, .65, normal.y)
            * smoothRamp(.75, .6, evalHill(position.xz, -47., 235., 62.))
            * (1. - smoothRamp(1300., 500., length(position.xz)) * smoothRamp(.6, .9, normalize(position.xz).x) * .85),
        grassMask, unpavedMask * smoothRamp(-.3, .6, sampleNoise(position.xz / 3.)),
        grassMask * smoothRamp(.1, .6, sampleNoise(position.xz / 4. + 5.))
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    Surface surface = computeFracturedRock(
        position, 2.8 * normal, vec3(.6, .5, .37) * tint, length(position.xz) < 120. ? .9 : 3., .55
    );
    vec3 stainNoise = sampleValueFbm(position * vec3(1.2, .35, 1.2), 4, .75);
    surface.albedo *= mix(vec3(1), vec3(.42, .44, .47), smoothRamp(0., 1., stainNoise.x + .3 * normal.y))
        * exp(vec3(.06, 0, -.1) * stainNoise.y);
    return surface;
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float patchNoise = sampleFbm(position.xz / 80., 7, .75), range = length(position.xz);
    vec3 grassColor = mix(vec3(.05, .07, .027), vec3(.15, .128, .058), smoothRamp(-.8, .8, patchNoise));
    Surface surface = blendSurfaces(
        computeGravel(position, normal, vec3(.17, .13, .08), .03), Surface(grassColor, normal),
        max(smoothRamp(15., 60., range), .5 * (1. - computePavingCoverage(position.xz)))
    );
    vec4 cell = sampleFlagstoneCell(position.xz);
    Surface flagstone = computeFracturedRock(
        position + 9. * cell.xyz, 3. * normal + .25 * cell.xyz,
        vec3(.2, .178, .142) * exp(.17 * cell.x + vec3(.04, 0, -.05) * cell.z), .6, 1.
    );
    surface = blendSurfaces(
        surface, Surface(flagstone.albedo * mix(.6, 1., smoothRamp(.04, .16, cell.w)), flagstone.normal),
        computeFlagstoneMask(position.xz)
    );
    Surface rock = computeFracturedRock(position, normal, vec3(.165, .15, .128), range < 500. ? 7. : 120., 1.2);
    return blendSurfaces(
        surface, rock, smoothRamp(.64, .54, normal.y + .12 * patchNoise - .4 * convexity - position.y / 8000.)
    );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    return vec3(
        .04 * sampleFbm2(position / 14., 3) + .025 * sampleFbm2(position / 200., 3), .7 * smoothRamp(.5, 0., depth)
    );
}
