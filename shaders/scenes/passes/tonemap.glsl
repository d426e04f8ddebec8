// Tone-maps the view's samples and averages them into the equirectangular output image.

uniform sampler2D sceneColor;

// Converts linear radiance to sRGB with a camera-like tone curve.
vec3 applyToneCurve(vec3 radiance) {
    radiance = 1.17 * pow(EXPOSURE * radiance, vec3(1.13)) + .003;
    radiance *= pow(1. + pow(radiance, vec3(2.6)), vec3(-1. / 2.6));
    return 1.055 * pow(radiance, vec3(1. / 2.4)) - .055;
}

void main() {
    vec3 sum = vec3(0);
    for (int i = 0; i < 9; i++) sum += applyToneCurve(textureLod(sceneColor, getFilterUv(getFilterTap(i)), 0.).rgb);
    fragColor = vec4(sum / 9. + (hashFragment(0).x - .5) / 255., 1);
}
