// The surface of a G-buffer sample, for the daylight image and the layers.

uniform sampler2D albedoBuffer, normalBuffer;

// Adds grooves and moss to `surface`.
Surface computeBarkSurface(vec3 position, Surface surface) {
    vec3 grooveNoise = sampleValueFbm(position * vec3(22, 3, 22), 2, .6),
        patchNoise = sampleValueFbm(position * 1.7, 3, .7);
    vec3 color = mix(
        surface.albedo * exp(.55 * grooveNoise.x), vec3(.06, .075, .035), .7 * smoothRamp(.1, .8, patchNoise.x)
    );
    // Dark marks on birch bark.
    color *= 1.
        - .85 * smoothRamp(.25, .5, sampleValueFbm(position * vec3(3, 9, 3), 2, .7).y)
            * smoothRamp(.2, .3, surface.albedo.g);
    return Surface(color, normalize(surface.normal + .35 * grooveNoise));
}

// Adds stains and rain streaks to paint, plaster and concrete.
Surface applyWeathering(vec3 position, Surface surface) {
    vec3 stainNoise = sampleValueFbm(position * .3, 4, .75),
        streakNoise = sampleValueFbm(position * vec3(5, .4, 5), 1, 1.),
        detailNoise = sampleValueFbm(position * 17., 2, .8);
    return Surface(
        surface.albedo * exp(.11 * stainNoise.x + .08 * streakNoise.x + .09 * detailNoise.x),
        normalize(surface.normal + .06 * detailNoise)
    );
}

// Returns the surface of a sample whose material id is MATERIAL.
Surface computeMaterialSurface(vec3 position, vec3 geometricNormal, vec3 vertexColor) {
    Surface surface = Surface(vertexColor, geometricNormal);
    if (MATERIAL == MATERIAL_TERRAIN)
        surface = computeTerrainSurface(
            position, geometricNormal, textureLod(occlusion, toTerrainUv(position.xz), 0.).z
        );
    if (MATERIAL == MATERIAL_ROCK) surface = computeRockSurface(position, geometricNormal, surface.albedo);
    if (MATERIAL == MATERIAL_BARK) surface = computeBarkSurface(position, surface);
    if (MATERIAL == MATERIAL_PAINT) surface = applyWeathering(position, surface);
    return surface;
}
