// Shadow lookups and aerial perspective, shared by every full-screen pass.

uniform sampler2D sunShadowMap, skyShadowAtlas;
uniform vec3 skyLightDirections[SKY_LIGHT_COUNT];

// Returns 1 if a jittered sample near `position` is lit in tile `tileIndex` of `shadowMap`, else 0.
float sampleShadow(
    sampler2D shadowMap, vec3 position, vec3 normal, vec3 lightDirection, float tileIndex, float tileCount,
    float blurRadius, int seed
) {
    float texelSize = toShadowSpace(position, lightDirection).w / float(textureSize(shadowMap, 0).y);
    vec4 shadowCoord = toShadowSpace(
        position + .8 * texelSize * normal + (hashFragment(seed) - .5) * (1.5 * texelSize + blurRadius), lightDirection
    );
    float blockerDepth = textureLod(shadowMap, vec2((tileIndex + shadowCoord.x) / tileCount, shadowCoord.y), 0.).x;
    return float(
        blockerDepth > shadowCoord.z - (1.2 * texelSize + .6 * blurRadius) / SHADOW_DEPTH_RANGE
        || distance(shadowCoord.xy, vec2(.5)) > .49
    );
}

// Returns the visible fraction of the sun. Shadows soften with the distance to the blocker.
float computeSunVisibility(vec3 position, vec3 normal) {
    vec4 shadowCoord = toShadowSpace(position, sunDirection);
    float blockerDistance = clamp(
        (shadowCoord.z - textureLod(sunShadowMap, shadowCoord.xy, 0.).x) * SHADOW_DEPTH_RANGE, 0., 20.
    ),
        visibility = 0.;
    for (int i = 0; i < 3; i++)
        visibility += sampleShadow(sunShadowMap, position, normal, sunDirection, 0., 1., .02 * blockerDistance, i) / 3.;
    return visibility * textureLod(occlusion, toTerrainUv(position.xz), 0.).x;
}

// Returns the visible fraction of the sky, weighted toward `normal`.
float computeSkyVisibility(vec3 position, vec3 normal) {
    float visibleWeight = 0., totalWeight = 0.;
    for (int i = 0; i < SKY_LIGHT_COUNT; i++) {
        float weight = max(dot(normal, skyLightDirections[i]) + .35, .03);
        visibleWeight += weight
            * sampleShadow(
                skyShadowAtlas, position, normal, skyLightDirections[i], float(i), float(SKY_LIGHT_COUNT), 0., i + 3
            );
        totalWeight += weight;
    }
    return visibleWeight / totalWeight * textureLod(occlusion, toTerrainUv(position.xz), 0.).y;
}

// Returns screen-space ambient occlusion (1 is unoccluded) for detail too small for the shadow maps.
float computeAmbientOcclusion(vec3 position, vec3 normal, float range) {
    float occludedSum = 0., startAngle = TAU * hashFragment(20).x;
    for (int i = 0; i < 6; i++) {
        float angle = .0025 * exp2(.75 * (float(i) + hashFragment(21).x));
        vec2 uv = getFragUv() + angle * azimuthToDirection(startAngle + 2.4 * float(i)) * vec2(.16, .5);
        vec3 toSample = cameraPosition + sampleRange(uv) * fromViewUv(uv) - position;
        occludedSum += max(dot(normalize(toSample), normal) - .15, 0.)
            * smoothRamp(7., 2.5, length(toSample) / (angle * range));
    }
    return max(1. - occludedSum / 3.2, .1);
}

// Returns the fraction of the ambient light that comes from the sky. The rest is bounced.
float computeSkyWeight(float skyVisibility, vec3 normal) { return skyVisibility * (.62 + .38 * normal.y); }

// Returns a leaf's response to the sun, seen along `direction`. Leaves transmit yellow-green light, most when backlit.
vec3 computeLeafDiffuse(float cosSunAngle, vec3 direction) {
    return .8 * vec3(max(cosSunAngle, 0.))
        + vec3(.26, .26, .13) * (1. - .7 * max(cosSunAngle, 0.) + max(dot(direction, sunDirection), 0.));
}

#ifndef SCATTERING
#define SCATTERING vec3(.62, .9, 1.4) // highest for blue: mid ranges turn blue, and far ones pale
#endif
// Blends `color` toward the horizon's color with increasing `range`.
vec3 applyHaze(vec3 color, vec3 direction, float range, float visibility) {
    return mix(
        computeClearSky(normalize(vec3(direction.x, .02, direction.z))), color, exp(-range / visibility * SCATTERING)
    );
}
