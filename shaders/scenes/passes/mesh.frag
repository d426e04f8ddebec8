// Writes a mesh fragment's albedo, material id and normal to the G-buffer.

in vec4 albedoAndMaterial;
in vec3 worldNormal;
flat in float colorHash;
layout(location = 0) out vec4 fragColor;
layout(location = 1) out vec4 fragNormal;

void main() {
    fragColor = albedoAndMaterial;
    fragNormal = vec4(.5 + .5 * normalize(worldNormal), colorHash);
}
