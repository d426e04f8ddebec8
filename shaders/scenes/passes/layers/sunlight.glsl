// Measures the shadows of plants, rocks and structures for one sun of the sweep. Each value is a sum over four samples:
//   x  the number of samples that are land
//   y  the number that are in shadow
//   z  the part of the sun's path to `nextSunDirection` for which they stay in shadow
// or, if MEASURES_LIGHT is 1:
//   y  the direct light without shadows
//   z  the direct light with shadows

#include "layers/receiver.glsl"
uniform vec3 nextSunDirection;

// Returns the distance along the sun's direction from `position` to the surface that is nearest to the sun.
float sampleBlockerDistance(vec3 position) {
    vec4 shadowCoord = toShadowSpace(position, sunDirection);
    float blockerDepth = textureLod(sunShadowMap, shadowCoord.xy, 0.).x;
    return blockerDepth == 1. || distance(shadowCoord.xy, vec2(.5)) > .49
        ? -SHADOW_DEPTH_RANGE
        : (shadowCoord.z - blockerDepth) * SHADOW_DEPTH_RANGE;
}

float computeDirectLight(Receiver receiver) {
    vec4 shading = texelFetch(surfaceNormal, receiver.texel, 0);
    vec3 toSun = vec3(rotate2d(sunDirection.xz, computeAzimuthOffset(receiver.position)), sunDirection.y).xzy;
    float cosSunAngle = dot(shading.xyz, toSun),
        highlight = max(dot(shading.xyz, normalize(toSun - receiver.direction)), 0.),
        light = smoothMax(cosSunAngle, 0., .16); // relief smaller than a pixel catches grazing light
    if (hasMaterial(receiver, MATERIAL_LEAF))
        light = computeLeafDiffuse(cosSunAngle, receiver.direction).g + .25 * pow(highlight, 14.);
    if (hasMaterial(receiver, MATERIAL_GLASS)) light += 3. * pow(highlight, 12.) * step(0., cosSunAngle);
    return shading.w * light;
}

// Returns the sunlight that the surroundings reflect onto walls and slopes.
float computeBouncedLight(Receiver receiver) {
    vec4 shading = texelFetch(surfaceNormal, receiver.texel, 0);
    // Faces that are nearly lit get the most, which keeps the form of a backlit building.
    float facing = 1. - .75 * abs(dot(shading.xyz, sunDirection));
    return hasMaterial(receiver, MATERIAL_LEAF)
        ? 0.
        : .42 * getLuminance(BOUNCE_COLOR) * facing * pow(shading.w, 3.) * min(1. - shading.y, 1.2);
}

void main() {
    if (isOpenSky()) discard;
    fragColor = vec4(0);
    for (int i = 0; i < 4; i++) {
        Receiver receiver = getReceiver(i);
        if (receiver.range == 0.) continue;
        float texelSize = toShadowSpace(receiver.position, sunDirection).w / float(textureSize(sunShadowMap, 0).y);
        // At a low sun, distant surfaces project to the fine center of the map, where their depth is the least exact.
        float bias = 1.1 * texelSize + receiver.range * mix(.0008, .0035, smoothRamp(.5, .1, sunDirection.y));
        vec3 position = receiver.position + bias * receiver.normal + texelSize * (hashFragment(i) - .5);
        float blockerDistance = sampleBlockerDistance(position), shadow = step(bias, blockerDistance);
#if MEASURES_LIGHT
        float light = computeDirectLight(receiver);
        fragColor.xyz += vec3(1, vec2(light, light * (1. - shadow)) + computeBouncedLight(receiver));
#else
        // A wall that faces away from the sun counts as reached, so that it keeps its bounced light.
        if (!hasMaterial(receiver, MATERIAL_LEAF) && dot(receiver.normal, sunDirection) < -.1) shadow = 0.;
        // Move the ray's end across the blocker as the sun would, to find where between two suns it leaves the blocker.
        vec3 path = blockerDistance * (nextSunDirection - sunDirection);
        float fraction = (float(i) + hashFragment(4).x) / 4.,
            duration = shadow * step(.5 * blockerDistance, sampleBlockerDistance(position + fraction * path));
        fragColor.xyz += vec3(1, shadow, duration);
#endif
    }
}
