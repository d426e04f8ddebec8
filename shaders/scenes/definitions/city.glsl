// A riverside promenade and park, across the river from a skyline, between two bridges.

const float VISIBILITY = 6500., EXPOSURE = 1.12, CLOUD_COVER = -.15, FRESNEL_EXPONENT = 3.6, WATER_ROUGHNESS = .012;
const vec2 WEATHER_OFFSET_KM = vec2(12, -215);
const vec3 BOUNCE_COLOR = vec3(.36, .35, .31), WATER_COLOR = vec3(.008, .02, .022), WATER_EXTINCTION = vec3(1.5);
const float QUAY_HEIGHT = 2.; // meters above the river; must match city.py

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) {
    return smoothRamp(3500., 8000., length(position)) * (260. + 200. * sampleNoise(position / 3000.));
}

// Returns the approximate signed distance to the shoreline, positive on land.
float computeShoreDistance(vec2 position) {
    return max(max(2.9 - position.y, position.y - 340.), abs(position.x) - 1100.);
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    return mix(-4., QUAY_HEIGHT, smoothRamp(-.003 * length(position), 0., computeShoreDistance(position)))
        + sampleErosion(position).x;
}

float computeLawnMask(vec2 position) {
    float pathDistance = min(
        abs(position.x - 3. * sin(position.y / 9.) + 2.), abs(length(position - vec2(0, -30)) - 7.) - .4
    );
    return smoothRamp(-5., -5.05, position.y) * smoothRamp(-54., -53., position.y) * smoothRamp(1.5, 1.56, pathDistance)
        * step(7., length(position - vec2(0, -30)));
}

// Returns the densities of park trees, lawn, flower beds, and trees on the far bank.
vec4 computeDensities(vec3 position, vec3 normal) {
    float lawnMask = computeLawnMask(position.xz);
    return vec4(
        lawnMask * smoothRamp(22., 34., abs(position.x)), lawnMask,
        lawnMask * smoothRamp(-7., -6.6, position.z) * smoothRamp(-5.2, -5.5, position.z),
        step(344., position.z) * step(position.z, 362.)
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    return computeFracturedRock(position, 4. * normal, vec3(.52, .47, .4) * tint, 1.4, .5);
}

Surface computePaving(vec2 position, vec3 normal, vec2 slabSize, vec3 color) {
    vec2 gridPosition = position / slabSize;
    gridPosition.x += .5 * floor(gridPosition.y);
    vec3 randomValues = hashCell(ivec3(floor(gridPosition), 1)) - .5;
    vec2 jointDistance = (.5 - abs(fract(gridPosition) - .5)) * slabSize;
    color *= exp(.3 * randomValues.x + vec3(.08, 0, -.08) * randomValues.y + .11 * sampleFbm(position * .7, 8, .88));
    return Surface(
        color * mix(.4, 1., smoothRamp(.003, .013, min(jointDistance.x, jointDistance.y))),
        normalize(normal + .07 * randomValues)
    );
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    Surface surface = position.z > 1.5 || abs(position.z + 4.5) < .5
        || abs(fract(position.x / 8. + .5) - .5) > .47 && position.z > -5.
        ? computePaving(position.xz, normal, vec2(.22, .125), vec3(.125, .095, .08))
        : computePaving(position.xz, normal, vec2(.9, .5), vec3(.165, .155, .138));
    surface.albedo = mix(
        surface.albedo, vec3(.07, .105, .03) * exp(.2 * sampleFbm(position.xz / 3., 5, .8)),
        computeLawnMask(position.xz)
    );
    surface.albedo = mix(surface.albedo, vec3(.06), step(position.z, -56.));
    surface.albedo = mix(surface.albedo, vec3(.04, .06, .03), smoothRamp(3., 30., sampleErosion(position.xz).x));
    return surface;
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float windStrength = 1. + .5 * sampleFbm(position / vec2(90, 30), 2);
    return vec3(
        windStrength * (.022 * sampleFbm2(position * vec2(.7, 1.5), 3) + .012 * sampleFbm2(position / vec2(6, 2.5), 2)),
        0
    );
}
