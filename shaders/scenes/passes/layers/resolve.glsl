// Averages the samples of the view buffer `source` into an equirectangular image.

uniform sampler2D source;

void main() {
    fragColor = vec4(0);
    for (int i = 0; i < 9; i++) fragColor += textureLod(source, getFilterUv(getFilterTap(i)), 0.) / 9.;
}
