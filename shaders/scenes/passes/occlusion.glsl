// Bakes a terrain map of sun visibility (x), sky visibility (y), convexity (z) and closeness to lava (w).

// Returns the fraction of sunlight that neither terrain nor clouds block.
float marchSunVisibility(vec3 position, float stepSize) {
    float clearance = 1.;
    for (float t = stepSize; t < 5000.; t *= 1.4) {
        vec3 samplePosition = position + t * sunDirection;
        clearance = min(clearance, (samplePosition.y - sampleHeight(samplePosition.xz) + .15 * stepSize) / t);
    }
    vec3 cloudPositionKm = position / 1000. + sunDirection * (CLOUD_BASE_KM + .2 - position.y / 1000.) / sunDirection.y;
    float cloudShadow = smoothRamp(0., .16, sampleCloudCover(cloudPositionKm.xz))
        * smoothRamp(500., 1500., length(position.xz));
    return smoothRamp(-.035, .035, clearance) * (1. - .8 * cloudShadow);
}

void main() {
    vec2 uv = getFragUv(), position = fromTerrainUv(uv);
    float range = length(position), height = sampleHeight(position), stepSize = .004 * range + .02;
    if ((height - cameraPosition.y + 25.) / range + .02 < textureLod(horizonMap, uv, 0.).x) discard;
    float skyVisibility = 0., convexity = 0.;
    for (int i = 0; i < 6; i++) {
        float horizonSlope = 0., t = stepSize;
        for (int j = 0; j < 4; j++, t *= 3.2) {
            float slope = (
                sampleHeight(position + t * azimuthToDirection(TAU * (float(i) + .37 * float(j)) / 6.)) - height
            )
                / t;
            horizonSlope = max(horizonSlope, slope);
            convexity -= slope / 24.;
        }
        skyVisibility += (1. - .8 * horizonSlope * inversesqrt(1. + horizonSlope * horizonSlope)) / 6.;
    }
    fragColor = vec4(marchSunVisibility(vec3(position.x, height, position.y), stepSize), skyVisibility, convexity, 0);
#ifdef HAS_EMISSION
    fragColor.w = computeGlowField(position);
#endif
}
