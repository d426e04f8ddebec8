#version 300 es
// A quad in world space: a panel, a highlight, a cursor or a pointer ray.

uniform mat4 matrix;

layout(location = 0) in vec2 corner;
out vec2 uv; // from (0, 0) at the top left to (1, 1)

void main()
{
    uv = corner;
    gl_Position = matrix * vec4(corner, 0.0, 1.0);
}
