// Bakes the inputs of erosion: the scene's base height (x) and the rock hardness (y).

void main() {
    vec2 position = fromLogPolar(getFragUv(), EROSION_MIN_DISTANCE, TAU);
    fragColor = vec4(computeBaseHeight(position), sampleFbm(position / 700., 6, .8), 0, 0);
}
