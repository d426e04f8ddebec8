// The optics of the water at y = 0, for the daylight image and the layers.

#ifndef FOAM_COLOR
#define FOAM_COLOR vec3(.4)
#endif

const float REFLECTION_STEP = 1.25, MAX_REFLECTION_DISTANCE = 2e4;
const float REFLECTION_BLUR = min(5.3 * WATER_ROUGHNESS, 1.); // subpixel waves blur reflections into the sky color

struct WaterSample {
    vec3 position, normal, reflected;
    vec3 transmittance; // of the path to the bed and back
    vec2 bedUv; // where the view shows the refracted bed
    float range, foam, fresnel;
    float caustics; // multiplies the light on the bed
};

// Returns whether the point at distance `t` along a reflected ray is just behind a surface that is above the water.
bool isBehindSurface(vec3 position, vec3 direction, float t) {
    vec3 cameraOffset = position + t * direction - cameraPosition;
    float sceneRange = sampleRange(toViewUv(cameraOffset)), penetration = length(cameraOffset) - sceneRange;
    return penetration > 0. && penetration < .5 * t && cameraPosition.y + sceneRange * normalize(cameraOffset).y > 0.;
}

// Marches a reflected ray in screen space, and returns the distance at which it first passes behind a surface.
float traceReflection(vec3 position, vec3 direction) {
    float range = distance(position, cameraPosition), t = (.02 * range + .05) * (1. + .25 * hashFragment(30).x);
    for (; t < MAX_REFLECTION_DISTANCE; t *= REFLECTION_STEP)
        if (isBehindSurface(position, direction, t)) break;
    return t;
}

// Returns the water that this fragment sees along `direction`, and discards the fragment if it sees none.
WaterSample sampleWater(vec3 direction) {
    float range = -cameraPosition.y / direction.y, opaqueRange = sampleRange(getFragUv());
    if (direction.y >= 0. || (opaqueRange < range && opaqueRange < SKY_DISTANCE)) discard;
    vec3 position = cameraPosition + range * direction;
    float depth = opaqueRange < SKY_DISTANCE ? (opaqueRange - range) * -direction.y : 50.;
    vec3 surface = computeWaterSurface(position.xz, depth); // slopes (xy) and foam (z)
    // At grazing angles, wave faces that tilt away from the camera are hidden by those that tilt toward it.
    vec2 forward = normalize(direction.xz);
    float forwardSlope = dot(surface.xy, forward);
    vec2 slope = surface.xy + forward * (abs(forwardSlope - .5 * direction.y) + .5 * direction.y - forwardSlope);
    slope += forward * WATER_ROUGHNESS * smoothRamp(30., 500., range);
    vec3 normal = normalize(vec3(-slope.x, 1, -slope.y)), reflected = reflect(direction, normal);
    reflected.y = max(reflected.y, .002);

    vec2 refractedUv = getFragUv() + surface.xy * min(depth, 1.) / range * vec2(.05, .12);
    vec2 causticsPosition = (cameraPosition + min(opaqueRange, 2. * range) * direction).xz * 3.5;
    float caustics = 1.
        + smoothRamp(0., .4, depth)
            * (.55 * evalGaussian(4. * sampleNoise(causticsPosition + .4 * sampleFbm2(causticsPosition, 1))) - .2);
    float fresnel = .025 + .975 * pow(1. - clamp(dot(-direction, normal), 0., 1.), FRESNEL_EXPONENT);
    return WaterSample(
        position, normal, reflected, exp(-2.4 * depth * WATER_EXTINCTION),
        sampleRange(refractedUv) > range ? refractedUv : getFragUv(), range, surface.z, fresnel, caustics
    );
}
