// The light of windows and lamps at night.

uniform sampler2D lampTable; // one row per lamp: its position and radius, then its intensity
uniform int lampCount;

// Returns the irradiance from all lamps. They cast no shadows.
vec3 computeLampLight(vec3 position, vec3 normal, float transmission) {
    vec3 irradiance = vec3(0);
    for (int i = 0; i < lampCount; i++) {
        vec4 lamp = texelFetch(lampTable, ivec2(0, i), 0);
        vec3 toLamp = lamp.xyz - position;
        float squaredDistance = dot(toLamp, toLamp), cosAngle = dot(normal, toLamp) * inversesqrt(squaredDistance);
        irradiance += texelFetch(lampTable, ivec2(1, i), 0).rgb * mix(max(cosAngle, 0.), 1., transmission)
            / (squaredDistance + lamp.w * lamp.w);
    }
    return irradiance;
}

// Returns the color of a room's light: tungsten at `warmth` 1, and fluorescent at 0.
vec3 getRoomColor(float warmth) {
    return warmth > .25
        ? mix(vec3(1, .64, .28), vec3(1, .38, .08), (warmth - .25) / .75)
        : mix(vec3(.5, .75, 1), vec3(1, .64, .28), smoothRamp(0., .25, warmth));
}

// Returns the light of a tower's pane. Neighbors on a story tend to be lit together, and districts differ in color.
vec3 computeTowerWindowLight(vec3 position, float paneHash) {
    vec3 pane = hashCell(ivec3(255. * paneHash + .5, 5, 9)), district = sampleValueNoise(position / vec3(45, 160, 45)),
        story = sampleValueNoise(position / vec3(30, 3.7, 30));
    float litFraction = .3 + .2 * district.x + .38 * story.x;
    return smoothRamp(-.02, .02, litFraction - pane.x) * mix(.18, 1.3, pane.y * pane.y)
        * getRoomColor(clamp(.55 + .55 * district.y + .5 * (pane.z - .5), 0., 1.));
}

// Returns the light of a window of a house, shop or boat.
vec3 computeWindowLight(vec3 position) {
    vec3 room = sampleValueNoise(position / 3.), interior = sampleValueFbm(position * 1.9, 2, .6);
    return getRoomColor(.78 + .22 * room.x) * exp(-.1 + .7 * room.y + .35 * interior.x);
}
