// The render targets of the layers' surface passes. All are zero under the sky, so their averages are premultiplied.
//
// fragColor holds the albedo (rgb) and the ambient light (a).

layout(location = 1) out vec4 fragNormal; // the shading normal (xyz), and a multiplier of the direct light (w)
layout(location = 2) out vec4 fragEmission; // rgb, and 1 in a, whose average is the land's coverage
layout(location = 3) out vec4 fragMasks; // snow retention, puddle, water and reflectance
layout(location = 4) out vec2 fragGeometry; // the log of the range, and the reflection's offset in degrees
