// The clouds of `storm`: tiered supercells that close in, under a turbulent ceiling, with rain shafts below them.

const float LAYER_BOTTOM = .01, LAYER_TOP = 7.6, HAZE_DISTANCE = 75., STEP_SCALE = 1.25, LOW_SUN_ELEVATION = -1.5;
const float UNDERSIDE_LIGHT = .55;

// Returns the distance to the axis of the nearest supercell.
float computeCellDistance(vec2 position) {
    return min(
        min(distance(position, vec2(11.2, 6.6)), distance(position, vec2(-12.4, 6.4))), distance(position, vec2(2, -14))
    );
}

float computeCloudField(vec3 position) {
    vec4 field = sampleFields(position.xz * .8 - 17.);
    float altitude = computeAltitude(position), cellDistance = computeCellDistance(position.xz),
        billows = sampleBillows(position * vec3(1, 1.25, 1), 13.), smallBillows = sampleBillows(position, 3.9);
    // A rotating updraft is smooth and tiered at its base, and billows above that.
    float smoothness = smoothRamp(3.7, 2., altitude);
    float tiers = smoothness * .5 * abs(sin(3.6 * altitude + .6 * field.z + 1.1 * billows + .13 * position.x));
    float cellRadius = mix(-6., 3., smoothRamp(-.1, .85, amount)) - 3. * smoothRamp(.4, .2, amount)
        + .95 * min(altitude, 4.2) + tiers + .3 * field.z;
    float cells = min(
        .6 * (cellRadius - cellDistance) + billows * mix(1.7, .25, smoothness),
        min(altitude - 1.35 + .1 * field.w + .1 * field.z, 4.6 + 2. * amount - altitude + 2.8 * billows)
    ) + smallBillows * mix(.55, .2, smoothness);
    // The ceiling ends 40 km away, which leaves a bright gap on the horizon.
    float cover = 3. * amount - 1.7 + .7 * field.y + .3 * field.z - 2.3 * smoothRamp(20., 48., length(position.xz))
        + smoothRamp(13., 5., cellDistance) * amount * .9;
    cover -= 1.5 * smoothRamp(.9, .5, amount) * evalGaussian(distance(position.xz, vec2(0, 9)) / 3.2); // for the moon
    float ceiling = min(altitude - 3.2 + .7 * field.z + .13 * field.w, min(cover, 1.3 + .8 * field.x) - abs(altitude - 3.6))
        + .95 * billows + .36 * smallBillows;
    // A weak storm is only a line of towers on the horizon, which is open toward the sunrise.
    float bank = evalGaussian((length(position.xz) - 21.) / 6.) * smoothRamp(.15, .55, abs(atan(position.x, position.z)));
    float towerTop = bank * (3.6 + 3. * min(amount, .5) + 3. * field.y + 1.2 * field.x);
    float towers = min(.5 * (towerTop - altitude) + 1.5 * billows + .55 * smallBillows, altitude - 1.4 + .3 * billows);
    return max(max(cells, ceiling), towers);
}

float computeCloudAlbedo(vec3 position) {
    float altitude = computeAltitude(position), cellDistance = computeCellDistance(position.xz);
    float cellBase = smoothRamp(8., 5., cellDistance) * smoothRamp(3., 1.3, altitude);
    float patches = smoothRamp(-.6, .6, sampleFields(position.xz * 1.1 + 6.).y) * smoothRamp(5., 3.5, altitude);
    return (1. - .72 * cellBase) * (1. - .62 * patches * smoothRamp(2.2, 2.9, altitude));
}

float computeCloudDensity(vec3 position) {
    float field = computeCloudField(position) - .15 * sampleBillows(position, 1.2) - .05 * sampleBillows(position, .43);
    return 13. * smoothRamp(0., .2, field);
}

#define HAS_RAIN_SHAFTS
// Returns the extinction per kilometer of the rain under the supercells.
float computeRainDensity(vec3 position) {
    vec2 slanted = position.xz + vec2(.45, .1) * position.y;
    return smoothRamp(4.4 * amount, 0., computeCellDistance(slanted)) * smoothRamp(1.7, 1.1, position.y)
        * smoothRamp(-.8, .9, sampleFields(slanted * 2.5).x) * .8 * smoothRamp(.4, .9, amount);
}
