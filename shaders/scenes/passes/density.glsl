// Bakes the scene's four scatter density channels into a terrain map.

void main() {
    vec2 position = fromTerrainUv(getFragUv());
    fragColor = computeDensities(
        vec3(position.x, sampleHeight(position), position.y), computeTerrainNormal(position, .006)
    );
}
