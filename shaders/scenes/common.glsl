// Shared by every shader: noise, procedural materials, coordinate mappings and the clear sky.
//
// Units are meters unless a name says otherwise. y is up, and +z is the panorama's center column. A `vec2 position`
// is (x, z), and `range` is a distance from the camera.
//
// Each scene defines these constants:
//   VISIBILITY         extinction distance of the haze
//   EXPOSURE           multiplier applied before tone mapping
//   CLOUD_COVER        bias of the weather map; higher gives more clouds
//   WEATHER_OFFSET_KM  offset into the cloud noise
//   BOUNCE_COLOR       indirect light from the surroundings
//   WATER_COLOR        albedo of deep water
//   WATER_EXTINCTION   RGB attenuation with water depth
//   WATER_ROUGHNESS    slope of waves smaller than a pixel
//   FRESNEL_EXPONENT   exponent of the water's Fresnel term; higher reflects less

const float PI = 3.14159265, TAU = 2. * PI;
const float MATERIAL_PAINT = .125, MATERIAL_LEAF = .25, MATERIAL_GLASS = .375, MATERIAL_BARK = .5, MATERIAL_ROCK = .75,
    MATERIAL_LAMP = .875, MATERIAL_TERRAIN = 1.;
const float MATERIAL_TOWER_GLASS = .4; // shaded as MATERIAL_GLASS, but only some panes are lit at night
const vec3 SUN_COLOR = vec3(2.55, 2.36, 2.05), SKY_COLOR = vec3(.46, .58, .8);

uniform vec3 cameraPosition, sunDirection;
uniform vec2 targetSize; // of the render target, in pixels
uniform sampler2D erosionMap, heightmap, horizonMap, occlusion, weather, sky, depthBuffer;

struct Surface { vec3 albedo, normal; };

// Like smoothstep, but `from` may be greater than `to`, which gives a falling ramp.
float smoothRamp(float from, float to, float x) {
    float t = clamp((x - from) / (to - from), 0., 1.);
    return t * t * (3. - 2. * t);
}

float getLuminance(vec3 color) { return dot(color, vec3(.2126, .7152, .0722)); }

float evalGaussian(float x) { return exp(-x * x); }

float smoothMax(float a, float b, float smoothness) {
    return .5 * (a + b + sqrt((a - b) * (a - b) + smoothness * smoothness));
}

vec2 azimuthToDirection(float azimuth) { return vec2(sin(azimuth), cos(azimuth)); }
vec2 rotate2d(vec2 position, float angle) { return mat2(cos(angle), -sin(angle), sin(angle), cos(angle)) * position; }

// Returns a Gaussian hill of height 1, centered at `azimuthDegrees` and `range`.
float evalHill(vec2 position, float azimuthDegrees, float range, float radius) {
    return evalGaussian(distance(position, range * azimuthToDirection(radians(azimuthDegrees))) / radius);
}

// Returns the signed distance to a circle centered at `azimuthDegrees` and `range`, positive inside.
float evalDisk(vec2 position, float azimuthDegrees, float range, float radius) {
    return radius - distance(position, range * azimuthToDirection(radians(azimuthDegrees)));
}

// Returns three pseudorandom values in [0, 1].
vec3 hashCell(ivec3 cell) {
    uint hash = uint(cell.x) * 0x8da6b343u + uint(cell.y) * 0xd8163841u + uint(cell.z) * 0xcb1ab31fu;
    hash = (hash ^ hash >> 15) * 0x2c1b3c6du;
    hash = (hash ^ hash >> 13) * 0x297a2d39u;
    return vec3(ivec3(uvec3(hash >> 22, hash >> 12, hash >> 2) & 1023u)) / 1023.;
}

float dotGradient(ivec2 cell, vec2 offset) { return dot(hashCell(ivec3(cell, 7)).xy - .5, offset); }

// Returns gradient noise in about [-1, 1].
float sampleNoise(vec2 position) {
    ivec2 cell = ivec2(floor(position));
    vec2 fraction = fract(position), fade = fraction * fraction * fraction * (fraction * (6. * fraction - 15.) + 10.);
    return 3.6
        * mix(
            mix(dotGradient(cell, fraction), dotGradient(cell + ivec2(1, 0), fraction - vec2(1, 0)), fade.x),
            mix(dotGradient(cell + ivec2(0, 1), fraction - vec2(0, 1)), dotGradient(cell + 1, fraction - 1.), fade.x),
            fade.y
        );
}

vec2 toNextOctave(vec2 position) { return mat2(1.62, 1.21, -1.21, 1.62) * position + 17.3; }

// Returns fractional Brownian motion: gradient noise whose amplitude is multiplied by `gain` at each octave.
float sampleFbm(vec2 position, int octaveCount, float gain) {
    float sum = 0., weight = 1.;
    for (int i = 0; i < octaveCount; i++, position = toNextOctave(position), weight *= gain)
        sum += weight * sampleNoise(position);
    return sum;
}

float sampleFbm(vec2 position, int octaveCount) { return sampleFbm(position, octaveCount, .5); }

// Returns two independent fBm values, for domain warping and slopes.
vec2 sampleFbm2(vec2 position, int octaveCount) {
    return vec2(sampleFbm(position + 3.7, octaveCount), sampleFbm(position - 41.2, octaveCount));
}

float sampleRidgedFbm(vec2 position, int octaveCount) {
    float sum = 0., weight = 1.;
    for (int i = 0; i < octaveCount; i++, position = toNextOctave(position), weight *= .52)
        sum += weight * (.3 - abs(sampleNoise(position)));
    return sum;
}

vec3 interpolateHashX(ivec3 cell, float fade) { return mix(hashCell(cell), hashCell(cell + ivec3(1, 0, 0)), fade); }

// Returns three independent channels of 3D value noise, each in [-1, 1].
vec3 sampleValueNoise(vec3 position) {
    ivec3 cell = ivec3(floor(position));
    vec3 fraction = fract(position), fade = fraction * fraction * (3. - 2. * fraction);
    return 2.
        * mix(
            mix(interpolateHashX(cell, fade.x), interpolateHashX(cell + ivec3(0, 1, 0), fade.x), fade.y),
            mix(
                interpolateHashX(cell + ivec3(0, 0, 1), fade.x), interpolateHashX(cell + ivec3(0, 1, 1), fade.x), fade.y
            ),
            fade.z
        )
        - 1.;
}

const mat3 NOISE_ROTATION = mat3(.36, .48, -.8, -.8, .6, 0., .48, .64, .6);

vec3 sampleValueFbm(vec3 position, int octaveCount, float gain) {
    vec3 sum = vec3(0);
    float weight = 1.;
    for (int i = 0; i < octaveCount; i++, position = 2.3 * NOISE_ROTATION * position, weight *= gain)
        sum += weight * sampleValueNoise(position);
    return sum;
}

// Returns three random values in [-1, 1] for the Voronoi cell at `position` (xyz), and the distance to its border (w).
vec4 sampleVoronoi3d(vec3 position) {
    ivec3 firstCell = ivec3(floor(position - .5)), nearestCell = firstCell;
    float nearestDistance = 9., secondDistance = 9.;
    for (int i = 0; i < 8; i++) {
        ivec3 cell = firstCell + (ivec3(i, i >> 1, i >> 2) & 1);
        float cellDistance = distance(position, vec3(cell) + .15 + .7 * hashCell(cell));
        secondDistance = min(secondDistance, max(nearestDistance, cellDistance));
        if (cellDistance < nearestDistance) { nearestDistance = cellDistance; nearestCell = cell; }
    }
    return vec4(2. * hashCell(nearestCell + 91) - 1., secondDistance - nearestDistance);
}

// The 2D form of sampleVoronoi3d, for fields, ice floes and flagstones.
vec4 sampleVoronoi2d(vec2 position) {
    ivec2 nearestCell = ivec2(0);
    float nearestDistance = 9., secondDistance = 9.;
    for (int i = 0; i < 9; i++) {
        ivec2 cell = ivec2(floor(position)) + ivec2(i % 3, i / 3) - 1;
        float cellDistance = distance(position, vec2(cell) + .1 + .8 * hashCell(ivec3(cell, 3)).xy);
        secondDistance = min(secondDistance, max(nearestDistance, cellDistance));
        if (cellDistance < nearestDistance) { nearestDistance = cellDistance; nearestCell = cell; }
    }
    return vec4(2. * hashCell(ivec3(nearestCell, 91)) - 1., secondDistance - nearestDistance);
}

// Returns rock whose largest blocks are `scale` meters wide. A `verticalStretch` above 1 gives columns, and one below 1
// gives strata.
Surface computeFracturedRock(vec3 position, vec3 normal, vec3 color, float scale, float verticalStretch) {
    vec3 warped = position / scale * vec3(1, 1. / verticalStretch, 1),
        coarseNoise = sampleValueFbm(1.3 * warped, 3, .72),
        detailNoise = sampleValueFbm(13. * warped, 3, .9);
    warped += .17 * coarseNoise + .02 * detailNoise;
    float weight = 1.;
    for (int i = 0; i < 3; i++, warped = 2.9 * warped + 5.3, weight *= .75) {
        vec4 voronoi = sampleVoronoi3d(warped);
        normal += .42 * weight * voronoi.xyz;
        color *= (1. + .16 * weight * voronoi.x)
            * (1. - .55 * weight * smoothRamp(.07, 0., voronoi.w) * smoothRamp(-.3, .6, coarseNoise.z));
    }
    color *= exp(.2 * coarseNoise.y + .2 * detailNoise.y + vec3(.05, 0, -.07) * coarseNoise.x);
    return Surface(color, normalize(normal + .2 * coarseNoise + .22 * detailNoise));
}

// Returns loose stones or leaf litter about `scale` meters wide, with grit between them.
Surface computeGravel(vec3 position, vec3 normal, vec3 color, float scale) {
    Surface surface = Surface(color * (.62 + .3 * sampleNoise(position.xz * 9. / scale)), normal);
    vec2 gridPosition = position.xz * 2.6 / scale;
    for (int i = 0; i < 5; i++, gridPosition = .77 * rotate2d(gridPosition, 1.)) {
        vec3 randomValues = hashCell(ivec3(floor(gridPosition), i));
        vec2 offset = (fract(gridPosition) - .35 - .3 * randomValues.xy) / (.2 + .2 * randomValues.yz);
        surface.albedo *= mix(.6, 1., smoothRamp(.9, 1.35, length(offset)));
        offset = rotate2d(offset, -float(i));
        if (length(offset) < 1.)
            surface = Surface(
                color * exp(randomValues.z - .5 + vec3(.2, 0, -.2) * (randomValues.x - .5)),
                normalize(normal + .7 * vec3(offset, 0).xzy)
            );
    }
    return surface;
}

// Returns the depth, from 0 to 1, of a line of footprints along `position.y`.
float computeFootprintDepth(vec2 position) {
    float stepIndex = floor(position.y / .62);
    vec2 offset = vec2(position.x + .11 * (mod(stepIndex, 2.) * 2. - 1.), position.y - .62 * (stepIndex + .5))
        + .06 * hashCell(ivec3(stepIndex)).xy - .03;
    return smoothRamp(1.25, .6, length(offset / vec2(.085, .18)) + .2 * sampleNoise(position * 14.));
}

Surface blendSurfaces(Surface a, Surface b, float weight) {
    return Surface(mix(a.albedo, b.albedo, weight), normalize(mix(a.normal, b.normal, weight)));
}

// The terrain maps are indexed by azimuth and log distance, so a texel has the same angular size at any range.
vec2 toLogPolar(vec2 position, float minDistance, float logRange) {
    return vec2(
        atan(position.x, position.y + 1e-9) / TAU + .5, log(max(length(position), minDistance) / minDistance) / logRange
    );
}

vec2 fromLogPolar(vec2 uv, float minDistance, float logRange) {
    return minDistance * exp(uv.y * logRange) * azimuthToDirection((uv.x - .5) * TAU);
}

vec2 toTerrainUv(vec2 position) { return toLogPolar(position, TERRAIN_MIN_DISTANCE, TERRAIN_LOG_RANGE); }
vec2 fromTerrainUv(vec2 uv) { return fromLogPolar(uv, TERRAIN_MIN_DISTANCE, TERRAIN_LOG_RANGE); }
float sampleHeight(vec2 position) { return textureLod(heightmap, toTerrainUv(position), 0.).x; }

// Returns the normal by central differences, with a step of `relativeStep` times the range.
vec3 computeTerrainNormal(vec2 position, float relativeStep) {
    // The heightmap has no data within TERRAIN_MIN_DISTANCE, so there the difference spans that gap.
    vec2 offset = vec2(
        length(position) < 1.1 * TERRAIN_MIN_DISTANCE ? .3 : max(relativeStep * length(position), .01), 0
    );
    return normalize(
        vec3(
            sampleHeight(position - offset) - sampleHeight(position + offset), 2. * offset.x,
            sampleHeight(position - offset.yx) - sampleHeight(position + offset.yx)
        )
    );
}

// Returns the eroded height (x) and the logarithm of the drainage area (y).
vec2 sampleErosion(vec2 position) {
    position += .004 * length(position) * sampleFbm2(position / 90., 2);
    return textureLod(erosionMap, toLogPolar(position, EROSION_MIN_DISTANCE, TAU), 0.).xy
        * vec2(smoothRamp(1., 2., length(position) / EROSION_MIN_DISTANCE), 1);
}

// The view buffers are panoramas whose rows are denser near the horizon, where viewers mostly look.
const float HORIZON_WARP = .95;
float toViewRow(float elevation) { return .5 + .5 * atan(HORIZON_WARP * elevation) / atan(HORIZON_WARP * PI / 2.); }

vec2 toViewUv(vec3 direction) {
    return vec2(atan(direction.x, direction.z + 1e-9) / TAU + .5, toViewRow(atan(direction.y, length(direction.xz))));
}

vec3 fromViewUv(vec2 uv) {
    float elevation = tan((2. * uv.y - 1.) * atan(HORIZON_WARP * PI / 2.)) / HORIZON_WARP;
    return vec3(cos(elevation) * azimuthToDirection((uv.x - .5) * TAU), sin(elevation)).xzy;
}

float encodeDepth(float range) { return log(range / .1) / 15.; }
float decodeDepth(float depth) { return .1 * exp(15. * depth); }
float sampleRange(vec2 uv) { return decodeDepth(textureLod(depthBuffer, uv, 0.).x); }
const float SKY_DISTANCE = 3e5; // ranges beyond this are sky

// Shadow maps are warped logarithmically, for more resolution near the camera.
const float SHADOW_LINEAR_RADIUS = 5., SHADOW_LOG_RANGE = 6.9, SHADOW_DEPTH_RANGE = 12000.;

// Returns the shadow map's uv (xy) and depth (z), and the meters per unit of uv (w).
vec4 toShadowSpace(vec3 position, vec3 lightDirection) {
    vec3 tangent = normalize(cross(lightDirection, vec3(0, 0, 1))), offset = position - cameraPosition;
    vec2 projected = vec2(dot(offset, tangent), dot(offset, cross(lightDirection, tangent)));
    float radius = length(projected) + 1e-6;
    return vec4(
        .5 + .5 * projected / radius * log(1. + radius / SHADOW_LINEAR_RADIUS) / SHADOW_LOG_RANGE,
        .5 - dot(offset, lightDirection) / SHADOW_DEPTH_RANGE, 2. * SHADOW_LOG_RANGE * (radius + SHADOW_LINEAR_RADIUS)
    );
}

vec3 computeClearSky(vec3 direction) {
    float sinElevation = max(direction.y, 0.), cosSunAngle = dot(direction, sunDirection);
    vec3 color = mix(vec3(.10, .215, .5), vec3(.66, .76, .87), exp(-sinElevation * vec3(4.6, 3.8, 2.9)));
    return color * (1. + .12 * cosSunAngle) + vec3(.24, .25, .22) * exp(5. * (cosSunAngle - 1.));
}

const float CLOUD_BASE_KM = 1.9, WEATHER_WIDTH_KM = 150.;
float sampleCloudCover(vec2 positionKm) { return textureLod(weather, positionKm / WEATHER_WIDTH_KM + .5, 0.).x; }
