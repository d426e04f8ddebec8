"""Bakes the textures of emospace_server/pipelines/atmosphere/textures.py."""

import io
from collections.abc import Iterable
from pathlib import Path

import cv2
import moderngl
import numpy as np
from PIL import Image

from emospace_server.pipelines.atmosphere.textures import SKY_TEXTURES, SkyTexture
from emospace_server.pipelines.atmosphere.view import Plane
from shaders.scenes.pass_runner import (
    FULLSCREEN_VERTEX_SHADER,
    PassRunner,
    assemble_shader_source,
    create_gl_context,
    read_texture,
)
from shaders.scenes.render import generate_worley_noise

AVIF_QUALITY = 72
NOISE_SIZE, FIELDS_SIZE = 96, 2048
JITTER_FILTER = np.array(
    [0.15, 0.7, 0.15]
)  # removes the noise of jittered ray marching, which compresses badly


class SkyPassRunner(PassRunner):
    """Runs the passes of this directory, which use the scenes' noise functions."""

    def __init__(self, context: moderngl.Context) -> None:
        super().__init__(context, "")
        self.uniforms["worleyNoise"] = context.texture3d(
            (NOISE_SIZE,) * 3, 1, generate_worley_noise(NOISE_SIZE), dtype="f4"
        )
        self.bake_texture("fields", (FIELDS_SIZE,) * 2, 4).repeat_y = True

    def compile_pass(self, pass_name: str, **defines: object) -> moderngl.Program:
        """Compile the files that `pass_name` lists, separated by spaces."""
        file_names = [f"../sky/{name}.glsl" for name in ("common", *pass_name.split())]
        source = assemble_shader_source("passes/fullscreen.glsl", *file_names, **defines)
        return self.context.program(FULLSCREEN_VERTEX_SHADER, source)

    def render_planes(self, texture: SkyTexture, width: int) -> Plane:
        """Render `texture` as (plane_count, height, width)."""
        size = width, round(width * (texture.top - texture.bottom) / 360)
        targets = [self.context.texture(size, 4, dtype="f4") for _ in range(2)]
        self.uniforms |= {"elevationRange": (texture.top, texture.bottom), "amount": texture.amount}
        is_cloud = texture.amount > 0
        self.run_pass(
            f"shell {texture.kind} clouds" if is_cloud else texture.kind, self.context.framebuffer(targets)
        )
        values = np.concatenate([read_texture(target) for target in targets], -1)[..., : texture.plane_count]
        for target in targets:
            target.release()
        wrapped = np.pad(np.moveaxis(values, -1, 0), ((0, 0), (0, 0), (1, 1)), "wrap")
        planes = np.stack(
            [cv2.sepFilter2D(plane.copy(), -1, JITTER_FILTER, JITTER_FILTER) for plane in wrapped]
        )
        return np.asarray((255 * planes[..., 1:-1].clip(0, 1)).round(), np.uint8)


def encode_planes(planes: Plane, quality: int) -> bytes:
    """Encode `planes` as one grayscale AVIF image, stacked from top to bottom."""
    Image.fromarray(np.vstack(list(planes))).save(file := io.BytesIO(), "AVIF", quality=quality, speed=7)
    return file.getvalue()


def bake_sky_assets(output_directory: Path, textures: Iterable[SkyTexture] = SKY_TEXTURES) -> None:
    """Write both files of each of `textures`, and print their paths."""
    output_directory.mkdir(parents=True, exist_ok=True)
    with create_gl_context() as context:
        runner = SkyPassRunner(context)
        for texture in textures:
            for zone in (texture, texture.horizon_zone):
                path = output_directory / zone.file_name
                path.write_bytes(encode_planes(runner.render_planes(zone, zone.width), AVIF_QUALITY))
                print(path)
