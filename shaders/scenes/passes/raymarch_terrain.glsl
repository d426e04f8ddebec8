// Intersects each view ray with the terrain, and writes the G-buffer.
//
// A ray stays in one column of the terrain maps, where horizonMap (the steepest line of sight so far) is
// nondecreasing, so a binary search finds the intersection.

layout(location = 1) out vec4 fragNormal;

void main() {
    vec3 direction = fromViewUv(getFragUv());
    float slope = direction.y / length(direction.xz), rowCoordinate = 0.;
    if (slope > textureLod(horizonMap, vec2(getFragUv().x, 1), 0.).x) discard;
    for (float stepSize = .5; stepSize > 1e-5; stepSize *= .5)
        if (textureLod(horizonMap, vec2(getFragUv().x, rowCoordinate + stepSize), 0.).x < slope)
            rowCoordinate += stepSize;
    float range = rowCoordinate > 0.
        ? TERRAIN_MIN_DISTANCE * exp(rowCoordinate * TERRAIN_LOG_RANGE) / length(direction.xz)
        : (sampleHeight(direction.xz * 1.5) - cameraPosition.y) / direction.y;
    fragColor = vec4(1, 1, 1, MATERIAL_TERRAIN);
    fragNormal = vec4(
        .5
            + .5
                * computeTerrainNormal(
                    (cameraPosition + range * direction).xz, 1.2 / float(textureSize(heightmap, 0).x) * TAU
                ),
        0
    );
    gl_FragDepth = encodeDepth(range);
}
