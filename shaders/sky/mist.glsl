// Bakes the relative density of fog in each direction: thin banks on the horizon, and broad wisps above and below it.

void main() {
    vec3 direction = getViewDirection();
    vec3 position = vec3(3.4 * direction.xz, 2.6 * asinh(7. * direction.y)).xzy;
    position += .45 * sampleValueFbm(1.3 * position + 4., 3, .55);
    fragColor = vec4(.5 + .3 * sampleValueFbm(NOISE_ROTATION * position, 5, .48).x);
}
