// Evaluates the procedural surface of the G-buffer samples whose material id is MATERIAL. fragColor is its albedo.
//
// Lighting is a separate pass, since LLVM 15 can take minutes to compile a shader that does both.

#include "materials.glsl"
layout(location = 1) out vec4 fragNormal;
layout(location = 2) out vec4 fragEmission;

void main() {
    vec4 albedoAndMaterial = textureLod(albedoBuffer, getFragUv(), 0.);
    if (abs(albedoAndMaterial.a - MATERIAL) > .05) discard;
    vec3 position = cameraPosition + sampleRange(getFragUv()) * fromViewUv(getFragUv()),
        geometricNormal = normalize(2. * textureLod(normalBuffer, getFragUv(), 0.).xyz - 1.);
    Surface surface = computeMaterialSurface(position, geometricNormal, albedoAndMaterial.rgb * albedoAndMaterial.rgb);
    fragColor = vec4(surface.albedo, 0);
    fragNormal = vec4(surface.normal, 0);
    fragEmission = vec4(0);
#ifdef HAS_EMISSION
    fragEmission.rgb = computeEmission(position, surface, MATERIAL == MATERIAL_TERRAIN);
#endif
}
