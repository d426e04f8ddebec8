// Ray-marches a cumulus layer over a spherical Earth. All positions and lengths in this file are in kilometers.

#include "clouds.glsl"

// Returns the light that the cloud at `position` scatters toward the camera.
vec3 computeCloudRadiance(vec3 position, vec3 direction) {
    return mix(vec3(1), computeSmokeAlbedo(position), smoothRamp(-.3, -.15, computeSmokeField(position)))
        * (
            SUN_COLOR * computeSunTransmission(position, direction, sunDirection)
            + mix(vec3(.35, .42, .54), vec3(.17, .225, .33), computeCloudOcclusion(position))
        );
}

// Blends a cirrus layer at 9 km over `background`.
vec3 compositeCirrus(vec3 direction, vec3 background) {
    vec2 position = rotate2d(direction.xz * intersectShell(direction, 9.), .6) + WEATHER_OFFSET_KM;
    float streakNoise = sampleFbm(position * vec2(.035, .13) + .45 * sampleFbm2(position / 17., 3), 6, .62);
    float opacity = smoothRamp(-.3, 1.5, streakNoise) * smoothRamp(-.35, .6, sampleNoise(position / 38.))
        * smoothRamp(.02, .25, direction.y);
    return mix(background, vec3(.92, .94, .97), .5 * opacity);
}

void main() {
    vec3 direction = fromViewUv(vec2(getFragUv().x, .5 + .5 * getFragUv().y)),
        skyColor = computeClearSky(direction),
        color = vec3(0);
    float t = intersectShell(direction, CLOUD_BASE_KM - .05),
        maxDistance = min(intersectShell(direction, CLOUD_BASE_KM + CLOUD_THICKNESS_KM), MAX_CLOUD_DISTANCE_KM),
        transmittance = 1.;
    float jitter = hashFragment(0).x;
    for (int i = 0; i < 110 && t < maxDistance && transmittance > .015; i++) {
        for (float emptyDistance = 1.; emptyDistance > 0. && t < maxDistance;) {
            emptyDistance = -computeCloudField(t * direction) - .05;
            t += emptyDistance > 0. ? .7 * emptyDistance + .002 * t : 0.;
        }
        float stepSize = (.012 + .0022 * t) * (1. + .025 * float(i));
        vec3 position = (t + jitter * stepSize) * direction;
        float absorbed = transmittance * (1. - exp(-stepSize * computeCloudDensity(position)))
            * smoothRamp(MAX_CLOUD_DISTANCE_KM, .7 * MAX_CLOUD_DISTANCE_KM, t);
        color += absorbed
            * mix(skyColor * vec3(1.06, 1.02, .99), computeCloudRadiance(position, direction), exp(-t / 42.));
        transmittance -= absorbed;
        t += stepSize;
    }
    vec3 sunHalo = SUN_COLOR * pow(1. + 1500. * (1. - dot(direction, sunDirection)), -1.6) * 4.;
    fragColor = vec4(color + transmittance * (compositeCirrus(direction, skyColor) + sunHalo), 1);
}
