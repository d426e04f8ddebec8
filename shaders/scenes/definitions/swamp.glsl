// A mound in a cypress swamp, with a boardwalk over dark water to a shack on stilts.

const float VISIBILITY = 1100., EXPOSURE = 1.25, CLOUD_COVER = -.02, FRESNEL_EXPONENT = 2.9, WATER_ROUGHNESS = 0.;
const vec2 WEATHER_OFFSET_KM = vec2(-205, 120);
const vec3 BOUNCE_COLOR = vec3(.25, .29, .17), WATER_COLOR = vec3(.009, .011, .004),
    WATER_EXTINCTION = vec3(1.8, 2.2, 4);
#define SCATTERING vec3(.85, 1., .95)
#define FOAM_COLOR vec3(.075, .11, .022) * exp(.25 * sampleFbm(position.xz * 3., 4, .9)) // duckweed

// Returns the terrain height before erosion.
float computeBaseHeight(vec2 position) { return 0.; }

// Returns the approximate signed distance to the edge of the open channels, positive inside.
float computeChannelDistance(vec2 position) {
    vec2 warped = position + .14 * min(length(position), 90.) * sampleFbm2(position / 37., 1);
    float mainChannel = 9. + .1 * abs(warped.y) - abs(warped.x + .28 * warped.y),
        sideChannel = 7. + .06 * warped.x - abs(warped.y + .15 * warped.x);
    return max(max(mainChannel, min(sideChannel, warped.x)), 17. - length(warped))
        - 60. * smoothRamp(150., 260., length(position));
}

// Returns the final terrain height.
float computeHeight(vec2 position) {
    float range = length(position),
        moundHeight = .42 * sampleFbm(position / 11. + 3., 4, .55) * smoothRamp(2., 8., range);
    return -.2 + moundHeight - .55 * smoothRamp(-5., 3., computeChannelDistance(position)) * smoothRamp(1., 6., range)
        + .5 * evalHill(position, -160., 1.2, 3.1) * (1. + .3 * sampleFbm(position / 1.3, 3))
        + .75 * evalHill(position, -128., 10., 6.) + .7 * smoothRamp(120., 300., range);
}

// Returns the densities of trees, sedge and ferns, reeds, and water lilies.
vec4 computeDensities(vec3 position, vec3 normal) {
    float outsideShack = smoothRamp(0., 3., -evalDisk(position.xz, 12., 27., 7.));
    return vec4(
        smoothRamp(0., -4., computeChannelDistance(position.xz)) * outsideShack,
        smoothRamp(0., .1, position.y) * smoothRamp(-.9, .3, sampleNoise(position.xz / 1.1)),
        evalGaussian((position.y + .08) / .13) * smoothRamp(-.1, .5, sampleNoise(position.xz / 3.5)),
        smoothRamp(-.15, -.3, position.y) * smoothRamp(.1, .5, sampleFbm(position.xz / 6. + 8.3, 2))
    );
}

// Returns the surface of rock meshes.
Surface computeRockSurface(vec3 position, vec3 normal, vec3 tint) {
    return computeFracturedRock(position, normal, vec3(.12, .14, .08) * tint, .5, 1.);
}

// Returns the surface of the terrain.
Surface computeTerrainSurface(vec3 position, vec3 normal, float convexity) {
    float detailNoise = sampleFbm(position.xz * 2.5, 5, .9);
    Surface surface = computeGravel(
        position, normal, vec3(.06, .045, .026) * mix(.55, 1., smoothRamp(0., .08, position.y)), .05
    );
    surface.albedo = mix(
        surface.albedo, vec3(.045, .065, .018) * exp(.3 * detailNoise),
        .45 * smoothRamp(.05, .2, position.y + .08 * detailNoise)
    );
    return surface;
}

// Returns the wave slopes (xy) and the foam coverage (z).
vec3 computeWaterSurface(vec2 position, float depth) {
    float duckweedNoise = .6 * sampleFbm(position / 7. + .4 * sampleFbm2(position / 5., 2), 5, .6)
        + .5 * smoothRamp(-.55, -.05, sampleHeight(position)) + .17 * sampleNoise(position * 31.)
        + .1 * sampleNoise(position * 9.);
    return vec3(.005 * sampleFbm2(position * vec2(1.1, 1.7), 3), .93 * smoothRamp(.42, .52, duckweedNoise));
}
