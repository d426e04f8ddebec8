// Bakes the scene's final terrain height into a terrain map.

uniform vec2 skylineGap = vec2(0); // the azimuth in degrees at which distant terrain is lowered, and by what fraction

void main() {
    vec2 position = fromTerrainUv(getFragUv());
    float gapWeight = evalGaussian((360. * getFragUv().x - 180. - skylineGap.x) / 11.)
        * smoothRamp(900., 3000., length(position));
    fragColor = vec4(computeHeight(position) * (1. - skylineGap.y * gapWeight));
}
