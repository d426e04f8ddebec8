#version 300 es
precision highp float;

uniform sampler2D image;
uniform vec4 color; // multiplies the image, which has premultiplied alpha
uniform vec2 size; // meters
uniform float radius; // corner radius in meters

in vec2 uv;
out vec4 fragColor;

const float LOD_BIAS = -0.7; // mip levels: text is drawn at about the headset's native resolution

void main()
{
    vec2 cornerOffset = abs(uv - 0.5) * size - 0.5 * size + radius;
    float signedDistance = length(max(cornerOffset, 0.0)) + min(max(cornerOffset.x, cornerOffset.y), 0.0) - radius;
    float coverage = clamp(-signedDistance / max(fwidth(signedDistance), 1e-6), 0.0, 1.0);
    fragColor = texture(image, vec2(uv.x, 1.0 - uv.y), LOD_BIAS) * vec4(color.rgb, 1.0) * color.a * coverage;
}
