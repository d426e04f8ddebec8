// Ray-marches a wind sea, in meters. It bakes the slope toward the camera (x) and the foam (y).

const float EYE_HEIGHT = 7., WAVE_HEIGHT = 1.5;

// Returns the height, from about -WAVE_HEIGHT to WAVE_HEIGHT, of sharp-crested wave trains.
float computeWaveHeight(vec2 position, int trainCount) {
    position += 3.5 * sampleFbm2(position / 23., 1) + .35 * sampleFbm2(position / 2.9, 1);
    float height = 0., amplitude = .8, frequency = .23;
    for (int i = 0; i < trainCount; i++, amplitude *= .73, frequency *= 1.33) {
        vec2 heading = azimuthToDirection(.5 + 1.25 * sin(2.4 * float(i)));
        float phase = frequency * dot(position, heading) + 1.7 * float(i), crest = exp(sin(phase) - 1.);
        height += amplitude * (crest - .46);
        position -= heading * crest * cos(phase) * amplitude * 1.1;
    }
    return WAVE_HEIGHT * height;
}

vec2 shadeRay(vec3 direction) {
    float t = (WAVE_HEIGHT * 1.4 - EYE_HEIGHT) / direction.y;
    for (int i = 0; i < 24; i++) {
        vec3 position = t * direction;
        t += (position.y + EYE_HEIGHT - computeWaveHeight(position.xz, 5)) / (.16 - direction.y);
    }
    vec2 position = t * direction.xz, forward = normalize(direction.xz);
    float height = computeWaveHeight(position, 16), stepSize = .03 + .002 * t;
    float slope = (computeWaveHeight(position + stepSize * forward, 16) - height) / stepSize;
    float lace = 1. - abs(sampleFbm(position * vec2(.8, .45) + .6 * sampleFbm2(position / 1.7, 2), 4, .65));
    float foam = .2 * height + .3 * lace + .17 * sampleFbm(position / 11., 3, .6) + .06 * sampleNoise(position * 7.) + .22;
    // Slopes are faded at the nadir, where "toward the camera" has no direction.
    return vec2(.5 + .62 * slope * smoothRamp(0., .5, length(direction.xz)), foam);
}

void main() {
    vec3 direction = getViewDirection();
    vec2 sum = vec2(0);
    for (int i = 0; i < 2; i++) sum += shadeRay(vec3(direction.x, min(direction.y - .001 * float(i), -.002), direction.z));
    fragColor = vec4(mix(vec2(.55, .45), sum / 2., smoothRamp(0., -.02, direction.y)), 0, 0);
}
