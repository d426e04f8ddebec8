// The low clouds of `cloud_cover`: cumulus that grow with `amount`, and then merge into stratocumulus.

const float LAYER_BOTTOM = 1.15, LAYER_TOP = 4.6, HAZE_DISTANCE = 42., STEP_SCALE = 1., LOW_SUN_ELEVATION = .5;
const float UNDERSIDE_LIGHT = .3;

float computeCloudField(vec3 position) {
    vec4 field = sampleFields(position.xz);
    float height = computeAltitude(position) - 1.6, billows = sampleBillows(position, 5.9);
    // A gap toward the sunrise keeps the low sun and the moon visible, and overhead clouds stay small.
    float gap = .6 * smoothRamp(.86, .74, amount) * evalGaussian(atan(position.x, position.z) / .27) * smoothRamp(2., 5., position.z);
    float cover = field.x + mix(-.74, .2, sqrt(amount)) - gap;
    float range = length(position.xz);
    cover += .22 * evalGaussian((range - 4.6) / 2.2) - .14 * smoothRamp(8., 20., range);
    cover -= .7 * max(cover + .1, 0.) * smoothRamp(4.6, 1.2, range);
    float cumulus = min(
        cover - (.33 + .2 * amount) * height - .04 * height * height + billows * mix(.2, .62, smoothRamp(0., .5, height)),
        height + .13 * billows + .05 * field.z
    );
    float thickness = .42 * (.55 * field.y + .4 * field.z + .25 * field.w + 4.3 * amount - 3.15 - gap);
    float sheet = min(thickness, .12 + .3 * thickness) - abs(height - .35 + .24 * field.z + .12 * field.w)
        + .3 * billows;
    return max(cumulus, sheet);
}

float computeCloudDensity(vec3 position) {
    float firmness = smoothRamp(1.6, 2.2, computeAltitude(position));
    float field = computeCloudField(position) + .17 * sampleBillows(position, 1.5)
        + mix(-.12, .06, firmness) * sampleBillows(position, .37);
    return smoothRamp(0., mix(.24, .11, firmness), field) * mix(9., 24., firmness);
}

float computeCloudAlbedo(vec3 position) {
    return 1. - .5 * smoothRamp(.55, 1., amount) * smoothRamp(-.7, .7, sampleFields(position.xz * .72).y);
}
