// The high clouds of `cirrus`: patches of rippled altocumulus, under streaks of ice.

const float LAYER_BOTTOM = 4.7, LAYER_TOP = 5.5, HAZE_DISTANCE = 110., STEP_SCALE = .8, LOW_SUN_ELEVATION = -5.;
const float UNDERSIDE_LIGHT = .6;

float computeCloudField(vec3 position) {
    vec4 field = sampleFields(position.xz * .62 + 11.);
    float cover = .5 * field.y + .17 * field.z + .2 * field.w + .75 * amount - .72;
    return .45 * min(cover, .16 + .1 * field.w) - .8 * abs(computeAltitude(position) - 5.1 - .1 * field.z)
        + .3 * sampleBillows(position, 3.1);
}

float computeCloudDensity(vec3 position) {
    return 4. * smoothRamp(0., .22, computeCloudField(position) + .12 * sampleBillows(position, .9));
}

float computeCloudAlbedo(vec3 position) { return 1.; }

#define HAS_VEIL
// Returns the opacity of the ice clouds at 9 km.
float computeVeilOpacity(vec3 direction) {
    vec2 position = rotate2d(direction.xz * intersectShell(direction, 9.), .9) + 20.;
    vec2 warped = position * vec2(.022, .11) + .55 * sampleFbm2(position / 26., 4);
    float streaks = sampleFbm(warped, 7, .63) + .9 * sampleNoise(position / 41.);
    return .8 * pow(smoothRamp(.5 - 1.5 * amount, 2., streaks), 1.3) * smoothRamp(.01, .16, direction.y);
}
