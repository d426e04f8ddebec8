// Writes whether the fragment is land (x), and the elevation in degrees at which the sun clears the terrain there (y).

#include "layers/receiver.glsl"
uniform float centerHeight; // of the terrain below the camera

// Returns the terrain's height, interpolated across the disk below the camera where the heightmap has no data.
float sampleFilledHeight(vec2 position) {
    return mix(centerHeight, sampleHeight(position), min(length(position) / TERRAIN_MIN_DISTANCE, 1.));
}

float sampleSlope(vec3 position, vec2 heading, float t) {
    return (sampleFilledHeight(position.xz + t * heading) - position.y) / t;
}

// Returns the terrain's highest elevation from `position`, in the azimuth of a sun at `sunElevation`.
float marchHorizon(vec3 position, float firstDistance, float sunElevation) {
    vec2 heading = azimuthToDirection(
        radians(sunPath.x + sunPath.y * sunElevation * sunElevation) + computeAzimuthOffset(position)
    );
    float maxSlope = 0., crestDistance = firstDistance;
    for (float t = firstDistance; t < 25000. && maxSlope * t < MAX_HEIGHT; t *= 1.3) {
        float slope = sampleSlope(position, heading, t);
        if (slope > maxSlope) { maxSlope = slope; crestDistance = t; }
    }
    // Search around the crest, since the steps are too long to find its top.
    for (float ratio = 1.14; ratio > 1.01; ratio = sqrt(ratio)) {
        vec2 distances = crestDistance * vec2(ratio, 1. / ratio),
            slopes = vec2(sampleSlope(position, heading, distances.x), sampleSlope(position, heading, distances.y));
        if (slopes.x > maxSlope) { maxSlope = slopes.x; crestDistance = distances.x; }
        if (slopes.y > maxSlope) { maxSlope = slopes.y; crestDistance = distances.y; }
    }
    return degrees(atan(maxSlope));
}

void main() {
    if (isOpenSky()) discard;
    Receiver receiver = getReceiver(0);
    if (receiver.range == 0.) receiver = getReceiver(3);
    fragColor = vec4(0);
    if (receiver.range == 0.) return;
    float firstDistance = .008 * receiver.range + .1;
    vec3 position = receiver.position;
    if (length(position.xz) < TERRAIN_MIN_DISTANCE) position.y = 0.;
    position.y = max(position.y, sampleFilledHeight(position.xz)) + .12 * firstDistance;
    // The sun's azimuth depends on its elevation, so take one secant step toward the fixed point.
    float first = marchHorizon(position, firstDistance, 0.), elevation = first;
    if (first > 6.) {
        float second = marchHorizon(position, firstDistance, first);
        elevation = mix(first, second < first ? first * first / (2. * first - second) : second, smoothRamp(6., 10., first));
    }
    fragColor = vec4(1, elevation, 0, 0);
}
