"""Assembles, compiles and runs the GLSL passes of one scene."""

import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import moderngl
import numpy as np

from .erosion import EROSION_MIN_DISTANCE
from .geometry import FloatArray
from .scattering import TERRAIN_LOG_RANGE, TERRAIN_MIN_DISTANCE

SHADER_DIRECTORY = Path(__file__).parent
SKY_LIGHT_COUNT = 7  # directional lights that approximate the sky's shadows
ROWS_PER_DRAW = 128  # short draw calls avoid the GPU watchdog timeout of desktop systems
SHARED_DEFINES = {
    "TERRAIN_MIN_DISTANCE": TERRAIN_MIN_DISTANCE,
    "TERRAIN_LOG_RANGE": TERRAIN_LOG_RANGE,
    "EROSION_MIN_DISTANCE": EROSION_MIN_DISTANCE,
    "SKY_LIGHT_COUNT": SKY_LIGHT_COUNT,
}
FULLSCREEN_VERTEX_SHADER = """#version 330
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }"""

TextureSize = tuple[int, int]


def create_gl_context() -> moderngl.Context:
    """Create a standalone OpenGL 3.3 context. On Linux it uses EGL, which needs no display."""
    options: dict[str, Any] = {"backend": "egl"} if sys.platform == "linux" else {}
    return moderngl.create_context(330, standalone=True, **options)


def read_shader_file(file_name: str) -> str:
    """Return the text of `file_name`, with each `#include "NAME"` replaced by the text of passes/NAME."""
    source = (SHADER_DIRECTORY / file_name).read_text(encoding="utf-8")
    return re.sub(r'#include "(.+)"', lambda match: read_shader_file(f"passes/{match[1]}"), source)


def assemble_shader_source(*file_names: str, **defines: object) -> str:
    """Concatenate the version directive, the macros, common.glsl and `file_names` into one shader."""
    define_lines = [f"#define {name} {value}" for name, value in (SHARED_DEFINES | defines).items()]
    sources = [read_shader_file(file_name) for file_name in ("common.glsl", *file_names)]
    return "\n".join(["#version 330", *define_lines, *sources])


def read_texture(texture: moderngl.Texture) -> FloatArray:
    """Return the contents of `texture` as an array (height, width, channels)."""
    return np.frombuffer(texture.read(), texture.dtype).reshape(texture.height, texture.width, -1)


class PassRunner:
    """Compiles and runs one scene's passes.

    Attributes:
        uniforms: Textures and values by name. Each is bound to the uniform of that name in every program.
    """

    def __init__(self, context: moderngl.Context, scene_name: str) -> None:
        self.context, self.scene_name = context, scene_name
        self.uniforms: dict[str, Any] = {}
        self.programs: dict[str, moderngl.Program] = {}  # by fragment shader source

    def create_texture(
        self, name: str, size: TextureSize, channel_count: int = 4, dtype: str = "f4"
    ) -> moderngl.Texture:
        """Create a texture of `size` (width, height) that wraps only in x, as the uniform `name`."""
        texture = self.uniforms[name] = self.context.texture(size, channel_count, dtype=dtype)
        texture.repeat_y = False
        return texture

    def upload_texture(self, name: str, array: FloatArray) -> None:
        """Upload `array`, (H, W) or (H, W, C), as the float32 texture uniform `name`."""
        height, width, channel_count = np.atleast_3d(array).shape
        self.create_texture(name, (width, height), channel_count).write(np.ascontiguousarray(array, "f4"))

    def clear_depth_texture(
        self, name: str, size: TextureSize, color_textures: Sequence[moderngl.Texture] = ()
    ) -> moderngl.Framebuffer:
        """Create an unfiltered depth texture as uniform `name`, and return its cleared, bound framebuffer."""
        if name in self.uniforms:
            self.uniforms[name].release()
        texture = self.uniforms[name] = self.context.depth_texture(size)
        texture.compare_func, texture.repeat_y = "", False
        texture.filter = moderngl.NEAREST, moderngl.NEAREST
        framebuffer = self.context.framebuffer(color_textures, texture)
        framebuffer.use()
        framebuffer.clear()
        return framebuffer

    @contextmanager
    def enable_depth_test(self) -> Iterator[None]:
        """Enable the depth test within a `with` block."""
        self.context.enable(moderngl.DEPTH_TEST)
        yield
        self.context.disable(moderngl.DEPTH_TEST)

    def bind_uniforms(self, program: moderngl.Program, **extra_uniforms: object) -> None:
        """Set each uniform that `program` uses from `self.uniforms` and `extra_uniforms`."""
        active_uniforms = {
            name: value for name, value in (self.uniforms | extra_uniforms).items() if name in set(program)
        }
        for texture_unit, (name, value) in enumerate(active_uniforms.items()):
            if isinstance(value, moderngl.Texture | moderngl.Texture3D):
                value.use(texture_unit)
                program[name] = texture_unit
            else:
                program[name] = value

    def compile_pass(self, pass_name: str, **defines: object) -> moderngl.Program:
        """Compile passes/`pass_name`.glsl with the scene's GLSL and the macros in `defines`."""
        file_names = (
            f"definitions/{self.scene_name}.glsl",
            "passes/fullscreen.glsl",
            "passes/lighting.glsl",
            f"passes/{pass_name}.glsl",
        )
        if (source := assemble_shader_source(*file_names, **defines)) not in self.programs:
            self.programs[source] = self.context.program(FULLSCREEN_VERTEX_SHADER, source)
        return self.programs[source]

    def run_pass(
        self, pass_name: str, target: moderngl.Texture | moderngl.Framebuffer, **defines: object
    ) -> None:
        """Draw a full-screen pass into `target`, ROWS_PER_DRAW rows at a time."""
        program = self.compile_pass(pass_name, **defines)
        framebuffer = self.context.framebuffer(target) if isinstance(target, moderngl.Texture) else target
        framebuffer.use()
        self.bind_uniforms(program, targetSize=framebuffer.size)
        triangle = self.context.vertex_array(program, [])
        for row in range(0, framebuffer.height, ROWS_PER_DRAW):
            framebuffer.scissor = 0, row, framebuffer.width, ROWS_PER_DRAW
            triangle.render(vertices=3)
            self.context.finish()
        framebuffer.scissor = 0, 0, *framebuffer.size

    def bake_texture(
        self, pass_name: str, size: TextureSize, channel_count: int, dtype: str = "f4"
    ) -> moderngl.Texture:
        """Run a pass into a new texture, and register that texture as uniform `pass_name`."""
        texture = self.create_texture(pass_name, size, channel_count, dtype)
        self.context.framebuffer(texture).clear(1, 1, 0)
        self.run_pass(pass_name, texture)
        return texture
