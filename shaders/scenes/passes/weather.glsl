// Bakes the weather map: values above 0 are cloud, and higher values give taller clouds.

void main() {
    vec2 positionKm = (getFragUv() - .5) * WEATHER_WIDTH_KM + WEATHER_OFFSET_KM;
    float coverage = .72 * sampleFbm(positionKm / 2.9, 4, .5) + .2 * sampleNoise(positionKm / 11. + 5.) + CLOUD_COVER;
    // Keep clouds thin above the camera, and away from the sun.
    vec2 cameraOffsetKm = positionKm - WEATHER_OFFSET_KM;
    coverage -= .75 * max(coverage + .1, 0.) * smoothRamp(4.8, 1.5, length(cameraOffsetKm));
#ifdef HAS_SMOKE
    coverage -= .9 * evalGaussian(distance(cameraOffsetKm, VENT_POSITION / 1000.) / 3.6);
#endif
    fragColor = vec4(
        coverage - .4 * evalGaussian(distance(cameraOffsetKm, sunDirection.xz / sunDirection.y * CLOUD_BASE_KM) / 1.3)
    );
}
