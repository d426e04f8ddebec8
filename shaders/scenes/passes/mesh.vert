// Projects a mesh instance into the view or, if `lightDirection` is above the horizon, into that light's shadow map.

uniform vec3 lightDirection;
in vec3 vertexPosition, normal, vertexColor, instancePosition, tint;
in float material, scale, yaw, azimuth;
out vec4 albedoAndMaterial;
out vec3 worldNormal;
flat out float colorHash; // identifies a window pane, since each has its own color

void main() {
    vec3 position = instancePosition + scale * vec3(rotate2d(vertexPosition.xz, yaw), vertexPosition.y).xzy;
    albedoAndMaterial = vec4(
        sqrt(vertexColor * mix(vec3(tint.g), tint, material == MATERIAL_LEAF ? 1. : .45)), material
    );
    colorHash = hashCell(floatBitsToInt(vertexColor)).x;
    worldNormal = vec3(rotate2d(normal.xz, yaw), normal.y).xzy;
    vec3 viewCoord = vec3(toViewUv(position - cameraPosition), encodeDepth(distance(position, cameraPosition)));
    // An instance on the seam is drawn twice. Keep all vertices of each copy on the side of its `azimuth`.
    viewCoord.x += round(azimuth / TAU + .5 - viewCoord.x);
    gl_Position = vec4(2. * (lightDirection.y > 0. ? toShadowSpace(position, lightDirection).xyz : viewCoord) - 1., 1);
}
