// A basalt knoll between two lava flows, below a smoking volcanic cone.

const float VISIBILITY = 34000., EXPOSURE = 1.2, CLOUD_COVER = -.17, FRESNEL_EXPONENT = 5., WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(-95, -140), VENT_POSITION = vec2(0, 4900);
const vec3 BOUNCE_COLOR = vec3(.2, .16, .14), WATER_COLOR = vec3(0), WATER_EXTINCTION = vec3(0);
#define SCATTERING vec3(.85, .95, 1.15)

#define HAS_SMOKE
const vec3 VENT_COLOR = vec3(2, .42, .04); // the light that the crater casts on the plume, in the layers
// Returns the approximate signed distance to the smoke plume in kilometers, positive inside.
float computePlumeField(vec3 positionKm) {
    float heightAboveVent = positionKm.y - 1.85;
    vec2 center = VENT_POSITION / 1000.
        + vec2(.6 * heightAboveVent * abs(heightAboveVent) + .05 * sin(5. * heightAboveVent), 0);
    return .55
        * (
            .24 + .5 * heightAboveVent
            - length((positionKm.xz - center) * vec2(1. / (1. + .5 * heightAboveVent * heightAboveVent), 1))
        )
        - .9 * smoothRamp(1.3, 2.3, heightAboveVent);
}

// Returns the height of a cone with a crater, at `radius` from its axis.
float computeConeHeight(float radius, float rimHeight, float craterRadius, float falloffDistance) {
    return rimHeight * exp(-max(radius - craterRadius, 0.) / falloffDistance) - .6 * max(craterRadius - radius, 0.);
}

float computeVolcanoHeight(vec2 position) {
    return computeConeHeight(distance(position, VENT_POSITION), 2330., 290., 2000.) - 400.;
}

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    float calderaHeight = 700. * evalHill(position, -82., 2700., 1000.) + 720. * evalHill(position, 112., 2600., 900.)
        + 1300. * evalHill(position, 165., 4600., 1400.) + 600. * evalHill(position, -130., 2900., 900.)
        + smoothRamp(5000., 11000., length(position)) * (1250. + 700. * sampleNoise(position / 3600.));
    return max(computeVolcanoHeight(position), calderaHeight - 40.);
}

// Returns the signed distance to the edge of the lava, positive outside.
float computeLavaDistance(vec2 position) {
    float range = length(position);
    vec2 warped = position + 1.3 * sampleFbm2(position / 8., 3)
        + .12 * min(range, 500.) * sampleFbm2(position / 90., 2);
    float halfWidth = 5.8 + .012 * min(range, 900.),
        rightFlowOffset = warped.x - 21. * cos(warped.y / 30.) * evalGaussian(warped.y / 90.)
            - 45. * sin(warped.y / 110.) * smoothRamp(40., 200., abs(warped.y));
    float leftFlowOffset = warped.y - 40. - 1.1 * warped.x - 9. * sin(warped.x / 17.);
    float flowDistance = min(abs(rightFlowOffset) - halfWidth, max(.65 * abs(leftFlowOffset) - halfWidth, warped.x));
    return min(flowDistance, -evalDisk(warped, -112., 150., 46.)) + 40. * smoothRamp(1500., 2200., range);
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        lavaDistance = computeLavaDistance(position),
        height = sampleErosion(position).x,
        coneHeight = max(computeVolcanoHeight(position), 0.);
    height = mix(
        height, coneHeight, mix(.35, .92, smoothRamp(1300., 1900., coneHeight)) * smoothRamp(0., 150., coneHeight)
    );
    vec2 ventOffset = position - VENT_POSITION;
    height += smoothRamp(150., 800., height)
        * (
            13. * sampleRidgedFbm(position / 190., 5)
            + 48. * sampleRidgedFbm(vec2(atan(ventOffset.x, -ventOffset.y) * 4., length(ventOffset) / 1500.), 4)
                * smoothRamp(3500., 1500., length(ventOffset))
        );
    float cinderConeHeight = max(
        computeConeHeight(-evalDisk(position, 52., 950., 0.), 150., 62., 190.),
        computeConeHeight(-evalDisk(position, -52., 1500., 0.), 210., 80., 260.)
    );
    cinderConeHeight = max(cinderConeHeight, computeConeHeight(-evalDisk(position, -165., 700., 0.), 105., 48., 130.))
        * (1. + .05 * sampleRidgedFbm(position / 60., 4));
    vec4 crustCell = sampleVoronoi2d(position / 3.3 + .2 * sampleFbm2(position / 2., 2));
    float rubbleHeight = 1.5 * sampleRidgedFbm(position / 17., 6)
        + (.22 * crustCell.x - .3 * smoothRamp(.12, 0., crustCell.w)) * smoothRamp(300., 60., range)
        + 6. * max(sampleFbm(position / 120., 3), 0.) * smoothRamp(8., 70., lavaDistance);
    float crustHeight = smoothRamp(0., 2.5, lavaDistance)
        * (1.3 + rubbleHeight * mix(.35, 1., smoothRamp(2., 20., range)))
        + 5. * evalGaussian(range / 11.) * smoothRamp(0., 5., lavaDistance);
    return 10. + height + cinderConeHeight + .03 * min(range, 1200.) * smoothRamp(30., 300., range)
        + max(crustHeight, 0.);
}

float computeMossMask(vec3 position) {
    return smoothRamp(.25, .6, sampleFbm(position.xz / 60. + 5., 6, .7))
        * smoothRamp(12., 45., computeLavaDistance(position.xz)) * smoothRamp(700., 300., position.y);
}

// Returns the densities of lava rubble, grass, dead trees and basalt columns.
vec4 computeDensities(vec3 position, vec3 normal) {
    float lavaDistance = computeLavaDistance(position.xz);
    return vec4(
        smoothRamp(0., 1.5, lavaDistance) * smoothRamp(-.6, .7, sampleFbm(position.xz / 5., 2)),
        computeMossMask(position), computeMossMask(position),
        smoothRamp(3., 8., lavaDistance) * smoothRamp(.3, .6, sampleNoise(position.xz / 50.))
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    vec3 oxideTint = exp(vec3(.3, 0, -.15) * smoothRamp(0., .8, sampleValueNoise(position / 2.).x));
    return computeFracturedRock(
        position, normal, vec3(.125, .115, .112) * tint * oxideTint, length(position.xz) < 45. ? .45 : 3.5, 1.6
    );
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float range = distance(position, cameraPosition),
        patchNoise = sampleFbm(position.xz / 150., 6, .72),
        lavaDistance = computeLavaDistance(position.xz);
    Surface surface = computeFracturedRock(
        position, 1.2 * normal, vec3(.04, .037, .037), range < 50. ? .7 : range < 700. ? 5. : 110., 1.
    );
    // Lava that solidified while flowing has rope-like folds.
    vec2 foldDirection = sampleFbm2(position.xz / 3., 2);
    surface.normal = normalize(
        surface.normal
        + .5 * vec3(foldDirection, 0).xzy
            * sin(40. * sampleNoise(position.xz / 3.) + 2. * sampleNoise(position.xz * 2.))
            * smoothRamp(40., 10., range)
    );
    vec3 ashColor = mix(
        vec3(.04, .037, .038), vec3(.1, .058, .042), smoothRamp(-.2, .9, patchNoise + position.y / 2500.)
    );
    surface = blendSurfaces(
        surface, Surface(ashColor * exp(.5 * convexity), normal), .75 * smoothRamp(45., 120., position.y)
    );
    surface.albedo = mix(
        surface.albedo, vec3(.055, .066, .024) * exp(.3 * patchNoise),
        .85 * computeMossMask(position) * smoothRamp(.6, .85, surface.normal.y)
    );
    surface.albedo = mix(
        surface.albedo, vec3(.15, .125, .05),
        .6 * smoothRamp(.75, 1.3, sampleFbm(position.xz / 9., 6, .8)) * smoothRamp(18., 4., lavaDistance)
    );
    return blendSurfaces(surface, Surface(vec3(.022, .02, .02), surface.normal), smoothRamp(.8, 0., lavaDistance));
}

vec3 computeLavaColor(float heat) { return vec3(1.7 * pow(heat, 1.6), .5 * pow(heat, 3.6), .035 * pow(heat, 6.)); }

#define HAS_EMISSION
// Returns the light that lava emits at `position`, plus the lava light that `surface` reflects.
vec3 computeEmission(vec3 position, Surface surface, bool isTerrain) {
    float lavaDistance = computeLavaDistance(position.xz), range = length(position.xz);
    vec3 reflectedGlow = surface.albedo * vec3(9, 1.5, .1) * exp(-max(lavaDistance, 0.) / 1.1)
        * pow(1.05 - surface.normal.y, 1.5);
    if (!isTerrain) return reflectedGlow;
    // Plates of crust float on the flow, and separate where it is fastest.
    vec2 warped = position.xz + .7 * sampleFbm2(position.xz / 3., 3);
    float flowSpeed = smoothRamp(0., -5., lavaDistance) * (.68 + .45 * sampleFbm(position.xz / 11., 3)),
        streakNoise = sampleFbm(vec2(lavaDistance * 1.6, 0) + warped / 5., 4, .7);
    float crackMask = max(
        smoothRamp(.05 + .4 * flowSpeed * flowSpeed, 0., sampleVoronoi2d(warped / 2.4).w),
        .7 * smoothRamp(.04 + .3 * flowSpeed, 0., sampleVoronoi2d(warped / .6).w) * smoothRamp(.1, .6, flowSpeed)
    );
    float heat = smoothRamp(.5, -.3, lavaDistance)
        * (
            max(crackMask * (.6 + .4 * flowSpeed), smoothRamp(.45, 1., flowSpeed + .2 * streakNoise))
            * (.9 + .16 * streakNoise)
            + .12 * flowSpeed
        );
    heat += .6 * smoothRamp(.05, 0., sampleVoronoi2d(position.xz / 3.3 + .2 * sampleFbm2(position.xz / 2., 2)).w)
        * smoothRamp(.1, .6, sampleNoise(position.xz / 9.) + .6 - lavaDistance / 25.) * step(.5, lavaDistance);
    // Narrow lava flows run down the cone from the crater.
    vec2 ventOffset = position.xz - VENT_POSITION;
    float ventDistance = length(ventOffset),
        ventAzimuth = atan(ventOffset.x, -ventOffset.y) + .07 * sampleFbm(position.xz / 330., 4);
    float flowDistance = abs(sampleNoise(vec2(ventAzimuth * 2. + .04, ventDistance / 1900.))) * ventDistance,
        flowStrength = smoothRamp(2700., 600., ventDistance + 1500. * abs(ventAzimuth));
    heat += smoothRamp(12. + 30. * flowStrength, 0., flowDistance) * smoothRamp(0., .3, flowStrength)
        * (.75 + .25 * sampleFbm(position.xz / 50., 3, .8));
    return reflectedGlow + computeLavaColor(clamp(heat, 0., 1.2));
}

float computeGlowRadius(vec2 position) { return 4. + .02 * length(position); }

// Returns the closeness to lava, from 0 to 1, which the occlusion pass stores.
float computeGlowField(vec2 position) {
    float lavaDistance = max(computeLavaDistance(position), 0.) / computeGlowRadius(position);
    return 1. / (1. + lavaDistance * lavaDistance);
}

// Returns the irradiance from the lava flows and the crater, which only the layers show.
vec3 computeNightGlow(vec3 position, vec3 normal) {
    // Sampling in front of the surface favors the faces that are turned toward the lava.
    vec2 samplePosition = position.xz + 1.5 * computeGlowRadius(position.xz) * normal.xz;
    vec3 toVent = vec3(VENT_POSITION, 2300).xzy - position;
    return vec3(1, .2, .025)
        * (
            1.2 * (1.3 - normal.y) * textureLod(occlusion, toTerrainUv(samplePosition), 0.).w
            + 1.5 * max(dot(normal, normalize(toVent)) + .35, 0.) * exp(-length(toVent) / 800.)
        );
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) { return vec3(0); }
