// Bakes four horizontal noise fields: cumulus cover (x), broad patches (y), a warped ceiling (z) and ripples (w).

void main() {
    vec2 position = (getFragUv() - .5) * FIELDS_WIDTH_KM + vec2(47, 83);
    vec2 warped = position + 1.1 * sampleFbm2(position / 5., 3);
    fragColor = vec4(
        .7 * sampleFbm(position / 3.1, 5, .52) + .3 * sampleNoise(position / 10. + 5.), sampleFbm(warped / 13., 4, .55),
        sampleFbm(warped / 3.4 + 9., 5, .5), sampleFbm(rotate2d(warped, .5) * vec2(1.15, .45), 3, .6)
    );
}
