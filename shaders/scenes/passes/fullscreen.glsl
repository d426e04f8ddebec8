// Declarations shared by every full-screen pass.

layout(location = 0) out vec4 fragColor;

vec2 getFragUv() { return gl_FragCoord.xy / targetSize; }

// Returns three pseudorandom values in [0, 1] for this fragment and `seed`.
vec3 hashFragment(int seed) { return hashCell(ivec3(gl_FragCoord.xy, seed)); }

// Returns the offset in pixels of tap `index`, from 0 to 8, of the filter that averages the view's samples.
vec2 getFilterTap(int index) { return .3 * vec2(float(index - 4) / 3., float(index % 3 - 1)); }

// Returns the view's uv at `offset` pixels from this fragment of an equirectangular target, whose first row is the top.
vec2 getFilterUv(vec2 offset) {
    // Near the poles a pixel covers a smaller solid angle, so a wider filter loses little and compresses better.
    float filterWidth = 1. + 5. * smoothRamp(.17, .45, abs(getFragUv().y - .5));
    vec2 uv = (gl_FragCoord.xy + offset * vec2(filterWidth, sqrt(filterWidth))) / targetSize;
    return vec2(uv.x, toViewRow((.5 - uv.y) * PI));
}
