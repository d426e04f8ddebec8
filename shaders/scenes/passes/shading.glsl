// Deferred shading of the opaque G-buffer samples whose material id is MATERIAL, with haze.

#include "materials.glsl"

// Returns a window's reflection: the sky and, at low heights, procedural buildings across the street.
vec3 computeGlassReflection(vec3 position, vec3 direction, vec3 normal) {
    vec3 reflected = reflect(direction, normalize(normal + .012 * sampleValueNoise(position / 2.))),
        hitPosition = position + 130. * reflected;
    vec3 randomValues = hashCell(ivec3(floor(hitPosition.xz / 27.), 0));
    vec3 buildingColor = vec3(.2, .2, .21) * exp(randomValues.y - .5 + .5 * sampleValueNoise(hitPosition / 3.).x);
    vec3 skyColor = textureLod(
        sky, toViewUv(vec3(reflected.x, abs(reflected.y), reflected.z)) * vec2(1, 2) - vec2(0, 1), 0.
    ).rgb;
    return hitPosition.y < 25. + 130. * randomValues.x * randomValues.x ? buildingColor : min(skyColor, 1.2);
}

void main() {
    vec4 albedoAndMaterial = textureLod(albedoBuffer, getFragUv(), 0.);
    if (abs(albedoAndMaterial.a - MATERIAL) > .05) discard;
    vec3 direction = fromViewUv(getFragUv()),
        geometricNormal = normalize(2. * textureLod(normalBuffer, getFragUv(), 0.).xyz - 1.);
    float range = sampleRange(getFragUv());
    vec3 position = cameraPosition + range * direction;
    Surface surface = computeMaterialSurface(position, geometricNormal, albedoAndMaterial.rgb * albedoAndMaterial.rgb);

    float cosSunAngle = dot(surface.normal, sunDirection),
        ambientOcclusion = computeAmbientOcclusion(position, geometricNormal, range),
        skyVisibility = computeSkyVisibility(position, geometricNormal);
    vec3 direct = vec3(max(cosSunAngle, 0.));
    if (MATERIAL == MATERIAL_LEAF) {
        direct = computeLeafDiffuse(cosSunAngle, direction);
        // Leaves have a weak specular highlight.
        direct += .03 * pow(max(dot(surface.normal, normalize(sunDirection - direction)), 0.), 14.)
            / (surface.albedo + .02);
        ambientOcclusion = sqrt(ambientOcclusion);
    }
    float skyWeight = computeSkyWeight(skyVisibility, surface.normal);
    vec3 ambient = SKY_COLOR * skyWeight + BOUNCE_COLOR * (1. - skyWeight) * (.5 + .5 * skyVisibility);
    vec3 color = surface.albedo
        * (
            SUN_COLOR * direct * computeSunVisibility(position, geometricNormal) * mix(ambientOcclusion, 1., .6)
            + ambient * ambientOcclusion
        );
    if (MATERIAL == MATERIAL_GLASS)
        color = .16 * color + computeGlassReflection(position, direction, geometricNormal)
            * mix(surface.albedo, vec3(.8), pow(1. + dot(direction, geometricNormal), 5.));
#ifdef HAS_EMISSION
    color += computeEmission(position, surface, MATERIAL == MATERIAL_TERRAIN);
#endif
    fragColor = vec4(applyHaze(color, direction, range, VISIBILITY), 1);
}
