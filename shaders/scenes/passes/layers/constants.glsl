// Writes the scene's constants that the compositor needs.

#include "water_surface.glsl"

void main() { fragColor = vec4(VISIBILITY, EXPOSURE, REFLECTION_BLUR, 0); }
