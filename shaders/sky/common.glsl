// Shared by every sky pass. The sun rises at azimuth 0, and lengths are in kilometers unless a name says otherwise.

uniform sampler3D worleyNoise;
uniform sampler2D fields;
uniform vec2 elevationRange; // degrees, of the first and last rows of the target
uniform float amount; // the atmosphere parameter that this level is baked for
const float FIELDS_WIDTH_KM = 140.;

layout(location = 1) out vec4 fragExtra;

vec3 getViewDirection() {
    float elevation = radians(mix(elevationRange.x, elevationRange.y, getFragUv().y));
    return vec3(cos(elevation) * azimuthToDirection((getFragUv().x - .5) * TAU), sin(elevation)).xzy;
}

// Returns billow noise, about -.5 to .35, whose largest cells are `period` / 6 wide.
float sampleBillows(vec3 position, float period) {
    return textureLod(worleyNoise, NOISE_ROTATION * position / period, 0.).x;
}

// Returns the four fields of fields.glsl, which repeat beyond their width.
vec4 sampleFields(vec2 position) { return textureLod(fields, position / FIELDS_WIDTH_KM + .5, 0.); }
