// Composites water at y = 0 over the shaded view, with refraction, reflection and foam.

#include "water_surface.glsl"
uniform sampler2D opaqueColor;

void main() {
    vec3 direction = fromViewUv(getFragUv());
    WaterSample water = sampleWater(direction);
    vec3 position = water.position, bedColor = textureLod(opaqueColor, water.bedUv, 0.).rgb * water.caustics;
    vec3 irradiance = SUN_COLOR * computeSunVisibility(position, vec3(0, 1, 0))
            * max(dot(water.normal, sunDirection), 0.)
        + SKY_COLOR;
    vec3 refractedColor = mix(
        WATER_COLOR * mix(irradiance, vec3(2.2), .3), bedColor * (1. + 1.2 * dot(water.normal.xz, sunDirection.xz)),
        water.transmittance
    );
    vec3 hitOffset = position + traceReflection(position, water.reflected) * water.reflected - cameraPosition;
    vec3 reflectedColor = mix(
        min(textureLod(opaqueColor, toViewUv(hitOffset), 0.).rgb, 1.5), .08 + computeClearSky(water.reflected),
        REFLECTION_BLUR
    );
    vec3 color = mix(
        applyHaze(refractedColor, direction, .4 * water.range, VISIBILITY), .9 * reflectedColor, water.fresnel
    );
    color = mix(color, applyHaze(FOAM_COLOR * irradiance, direction, water.range, VISIBILITY), water.foam);
    fragColor = vec4(mix(color, computeClearSky(direction), .75 * (1. - exp(-water.range / VISIBILITY))), 1);
}
