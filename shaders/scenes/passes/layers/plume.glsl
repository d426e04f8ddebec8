// Ray-marches the smoke in front of the land, into equirectangular targets that are premultiplied by its opacity.
//
// fragColor holds the albedo (rgb) and the ambient light (a). Lengths are in kilometers.

#include "clouds.glsl"
layout(location = 1) out vec4 fragDirect; // at the three key suns, and the log of the range in meters
layout(location = 2) out vec4 fragEmission; // rgb, and the opacity
uniform vec3 keySunDirections[3];

void main() {
    fragColor = fragDirect = fragEmission = vec4(0);
    vec2 uv = getFilterUv(vec2(0));
    vec3 direction = fromViewUv(uv);
    if (direction.y < .15) return;
    float t = intersectShell(direction, CLOUD_BASE_KM - .05), transmittance = 1.;
    float maxDistance = min(intersectShell(direction, CLOUD_BASE_KM + CLOUD_THICKNESS_KM), sampleRange(uv) / 1000.);
    for (int i = 0; i < 200 && t < maxDistance && transmittance > .004; i++) {
        float emptyDistance = -computeCloudField(t * direction) - .05, stepSize = .016;
        if (emptyDistance > 0.) { t += .7 * emptyDistance + stepSize; continue; }
        vec3 position = (t + hashFragment(0).x * stepSize) * direction, albedo = .6 * computeSmokeAlbedo(position);
        float absorbed = transmittance * (1. - exp(-stepSize * computeCloudDensity(position)));
        vec3 direct, toVent = vec3(VENT_POSITION / 1000., 1.7).xzy - position;
        for (int key = 0; key < 3; key++)
            direct[key] = computeSunTransmission(position, direction, keySunDirections[key]);
        // Tilting the crater's light toward the camera lets it graze the visible billows.
        vec3 ventDirection = normalize(normalize(toVent) - .3 * direction);
        float ventLight = 3. * pow(computeSunTransmission(position, direction, ventDirection), 2.);
        fragColor += absorbed * vec4(albedo, mix(.8, .35, computeCloudOcclusion(position)));
        fragDirect += absorbed * vec4(direct, log(1000. * t));
        fragEmission += absorbed * vec4(albedo * VENT_COLOR * ventLight / (.12 + pow(length(toVent), 3.)), 1);
        transmittance -= absorbed;
        t += stepSize;
    }
}
