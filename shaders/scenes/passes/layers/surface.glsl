// Writes the layers of the opaque G-buffer samples.

#include "layers/targets.glsl"
#include "layers/emission.glsl"
uniform sampler2D albedoBuffer, normalBuffer, materialAlbedo, materialNormal, materialEmission;
uniform float puddleScale;

vec4 readSample(sampler2D source) { return texelFetch(source, ivec2(gl_FragCoord.xy), 0); }
bool hasMaterial(float material) { return abs(readSample(albedoBuffer).a - material) < .05; }

// Returns the snow retention (x) and the puddle depth (y). Both are lower under cover.
vec2 computeWeatherMasks(vec3 position, vec3 geometricNormal, Surface surface, float range, float skyVisibility) {
    float upwardness = mix(geometricNormal.y, surface.normal.y, .5),
        openness = smoothRamp(.1, .75, skyVisibility),
        patchNoise = sampleFbm(position.xz / 2.3, 4, .55) * smoothRamp(200., 40., range);
    if (hasMaterial(MATERIAL_LEAF)) return vec2(.85 * smoothRamp(-.25, .8, upwardness) * openness, 0);
    float snow = smoothRamp(.35, .95, upwardness) * openness * (.88 - .12 * patchNoise),
        hardness = smoothRamp(1.25, .95, surface.albedo.g / (surface.albedo.r + 1e-4)), // vegetation is green
        hollow = smoothRamp(.975, .997, geometricNormal.y) * smoothRamp(-.1, .75, patchNoise);
    return vec2(snow, puddleScale * hardness * openness * (.4 * smoothRamp(.6, .95, upwardness) + .6 * hollow));
}

void main() {
    vec4 normalAndHash = readSample(normalBuffer);
    if (hasMaterial(0.)) discard;
    float range = sampleRange(getFragUv());
    vec3 position = cameraPosition + range * fromViewUv(getFragUv()),
        geometricNormal = normalize(2. * normalAndHash.xyz - 1.);
    Surface surface = Surface(readSample(materialAlbedo).rgb, readSample(materialNormal).xyz);

    float ambientOcclusion = computeAmbientOcclusion(position, geometricNormal, range),
        skyVisibility = computeSkyVisibility(position, geometricNormal),
        skyWeight = computeSkyWeight(skyVisibility, surface.normal);
    // The terrain's depth is inexact below the camera, where the heightmap has no data.
    if (hasMaterial(MATERIAL_TERRAIN))
        ambientOcclusion = mix(ambientOcclusion, 1., smoothRamp(2., 1.2, length(position.xz) / TERRAIN_MIN_DISTANCE));
    if (hasMaterial(MATERIAL_LEAF)) ambientOcclusion = sqrt(ambientOcclusion);
    // BOUNCE_COLOR includes bounced sunlight, which the layers count as direct light.
    float bounce = .6 * getLuminance(BOUNCE_COLOR) / getLuminance(SKY_COLOR) * (.5 + .5 * skyVisibility),
        ambient = mix(bounce, 1., skyWeight) * ambientOcclusion,
        directScale = mix(ambientOcclusion, 1., .6);
    vec2 weatherMasks = computeWeatherMasks(position, geometricNormal, surface, range, skyVisibility);

    vec3 emission = surface.albedo * directScale
        * computeLampLight(position, surface.normal, hasMaterial(MATERIAL_LEAF) ? .4 : .06);
#ifdef HAS_EMISSION
    emission += readSample(materialEmission).rgb
        + surface.albedo * ambientOcclusion * computeNightGlow(position, surface.normal);
    weatherMasks *= smoothRamp(.03, .005, emission.r);
#endif
    if (hasMaterial(MATERIAL_GLASS)) {
        emission = .1 * emission
            + (
                readSample(albedoBuffer).a > .5 * (MATERIAL_GLASS + MATERIAL_TOWER_GLASS)
                    ? computeTowerWindowLight(position, normalAndHash.w)
                    : computeWindowLight(position)
            );
        // Glass mirrors the sky, which is nearly a diffuse surface with much ambient light and little direct light.
        ambient = mix(.55, 1., smoothRamp(10., 110., position.y + 50. * sampleValueNoise(position / 23.).x));
        directScale = .3;
    }
    if (hasMaterial(MATERIAL_LAMP)) {
        emission = MAX_EMISSION * surface.albedo;
        surface.albedo = mix(vec3(.03), vec3(.5, .48, .42), step(.15, surface.albedo.b)); // embers, or frosted glass
        weatherMasks = vec2(0);
    }
    // Light is gray in the layers, so the albedo takes the color of bounced and transmitted light.
    surface.albedo *= mix(vec3(1), BOUNCE_COLOR / getLuminance(BOUNCE_COLOR), .4 * (1. - skyWeight));
    if (hasMaterial(MATERIAL_LEAF)) surface.albedo *= vec3(1.03, 1.03, .92);

    fragColor = vec4(surface.albedo, ambient);
    fragNormal = vec4(surface.normal, directScale);
    fragEmission = vec4(min(emission, MAX_EMISSION), 1);
    fragMasks = vec4(weatherMasks, 0, 0);
    fragGeometry = vec2(log(range), 0);
}
