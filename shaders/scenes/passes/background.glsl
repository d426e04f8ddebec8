// Fills the view with the sky texture, which covers the upper hemisphere.

void main() { fragColor = textureLod(sky, vec2(getFragUv().x, 2. * getFragUv().y - 1.), 0.); }
