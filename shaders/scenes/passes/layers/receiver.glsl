// Reads the surface that receives sunlight at a sample of the view.

uniform sampler2D albedoBuffer, normalBuffer, surfaceNormal, surfaceGeometry, landCoverage;
uniform vec2 sunPath; // the sunrise's azimuth, and the drift per squared degree of elevation

struct Receiver {
    ivec2 texel;
    vec3 direction, position, normal; // `normal` is the geometric one
    float range, material; // both are 0 for the sky; water has the material of the terrain
};

bool isOpenSky() { return texelFetch(landCoverage, ivec2(gl_FragCoord.xy), 0).x == 0.; }

bool hasMaterial(Receiver receiver, float material) { return abs(receiver.material - material) < .05; }

// Returns the receiver in quadrant `index`, from 0 to 3, of this fragment.
Receiver getReceiver(int index) {
    vec2 size = vec2(textureSize(albedoBuffer, 0)), uv = getFilterUv(.5 * vec2(index % 2, index / 2) - .25);
    ivec2 texel = ivec2(min(vec2(fract(uv.x), max(uv.y, 0.)) * size, size - 1.));
    vec3 direction = fromViewUv((vec2(texel) + .5) / size);
    float logRange = texelFetch(surfaceGeometry, texel, 0).x, range = logRange == 0. ? 0. : exp(logRange);
    vec3 position = cameraPosition + range * direction;
    if (abs(position.y) < 1e-3) return Receiver(texel, direction, position, vec3(0, 1, 0), range, MATERIAL_TERRAIN);
    return Receiver(
        texel, direction, position, 2. * texelFetch(normalBuffer, texel, 0).xyz - 1., range,
        texelFetch(albedoBuffer, texel, 0).a
    );
}

// Returns the radians that are added to the sun's azimuth at `position`. A sun that is in view would only backlight the
// mountains at the center of the panorama, so their light comes from further to the side.
float computeAzimuthOffset(vec3 position) {
    float side = sign(sunPath.y), angleFromSun = side * (radians(sunPath.x) - atan(position.x, position.z + 1e-9));
    return side * radians(45.) * smoothRamp(0., .5, sin(angleFromSun)) * smoothRamp(500., 1600., length(position.xz));
}
