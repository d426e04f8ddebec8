// Writes the layers of the water, over those of its bed.

#include "water_surface.glsl"
#include "layers/targets.glsl"
#include "layers/emission.glsl"
uniform sampler2D bedColor, bedNormal;

// Returns the elevation in degrees at which the camera sees what `water` reflects.
float computeReflectedElevation(WaterSample water) {
    float far = traceReflection(water.position, water.reflected), near = far / REFLECTION_STEP;
    for (int i = 0; i < 4 && far < MAX_REFLECTION_DISTANCE; i++) {
        float middle = .5 * (near + far);
        if (isBehindSurface(water.position, water.reflected, middle)) far = middle;
        else near = middle;
    }
    return degrees(asin(normalize(water.position + far * water.reflected - cameraPosition).y));
}

void main() {
    vec3 direction = fromViewUv(getFragUv());
    WaterSample water = sampleWater(direction);
    vec4 bed = textureLod(bedColor, water.bedUv, 0.), bedShading = textureLod(bedNormal, water.bedUv, 0.);
    vec3 position = water.position,
        refractedAlbedo = mix(WATER_COLOR, bed.rgb, water.transmittance) * (1. - water.fresnel),
        albedo = mix(refractedAlbedo, FOAM_COLOR, water.foam);
    float bedFraction = getLuminance(bed.rgb * water.transmittance) * (1. - water.fresnel) * (1. - water.foam)
        / (getLuminance(albedo) + 1e-5);

    fragColor = vec4(albedo, mix(1., bed.a, bedFraction));
    fragNormal = vec4(
        normalize(mix(water.normal, bedShading.xyz, .7 * bedFraction)),
        mix(1., bedShading.w * water.caustics, bedFraction)
    );
    fragEmission = vec4(albedo * computeLampLight(position, water.normal, .06), 1);
    fragMasks = vec4(0, 0, 1, .9 * water.fresnel) * (1. - water.foam);
    fragGeometry = vec2(log(water.range), computeReflectedElevation(water) + degrees(asin(direction.y)));
}
