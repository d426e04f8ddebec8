"""Renders built-in scenes to WebP files. Usage: `python -m shaders.scenes.render lake`."""

import argparse
import io
from bisect import bisect
from functools import cache
from pathlib import Path

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from .gbuffer import SceneGeometry, bake_terrain, render_gbuffer, render_sun_shadow_map
from .geometry import FloatArray, angles_to_direction
from .pass_runner import PassRunner, create_gl_context
from .registry import SCENES

SCENE_ASSETS_DIRECTORY = Path(__file__).parents[2] / "emospace_server" / "assets" / "scenes"


@cache
def generate_worley_noise(grid_size: int) -> FloatArray:
    """Return a flat, tileable volume (grid_size³,) of three octaves of inverted, zero-mean Worley noise."""
    rng = np.random.default_rng(0)
    grid = np.indices((grid_size,) * 3).reshape(3, -1).T / grid_size
    field = sum(
        weight * (KDTree(rng.random((frequency**3, 3)), boxsize=1).query(grid)[0] * frequency) ** 2
        for frequency, weight in ((6, 0.55), (13, 0.3), (27, 0.14))
    )
    return np.asarray(np.mean(field) - field, "f4")


def upload_worley_noise(runner: PassRunner, width: int) -> None:
    """Upload the clouds' noise volume for a panorama `width` pixels wide."""
    grid_size = int(np.clip(width // 32, 16, 112))
    runner.uniforms["worleyNoise"] = runner.context.texture3d(
        (grid_size,) * 3, 1, generate_worley_noise(grid_size), dtype="f4"
    )


def bake_sky(runner: PassRunner, width: int) -> None:
    """Bake the weather map and the sky texture for a panorama `width` pixels wide."""
    upload_worley_noise(runner, width)
    runner.bake_texture("weather", (width // 2, width // 2), 1)
    runner.bake_texture("sky", (width, width // 5), 4, "f2")


def render_scene(scene_name: str, width: int, supersampling: float) -> Image.Image:
    """Render a scene as an equirectangular RGB image.

    Args:
        scene_name: A key of `SCENES`.
        width: Image width in pixels. The height is half of it.
        supersampling: Near the horizon, each pixel averages the square of this many rays.
    """
    scene = SCENES[scene_name]
    with create_gl_context() as context:
        runner = PassRunner(context, scene_name)
        runner.uniforms["sunDirection"] = angles_to_direction(*scene.sun_angles)
        geometry = SceneGeometry(runner, scene, bake_terrain(runner, scene, width), width)
        bake_sky(runner, width)
        render_sun_shadow_map(runner, geometry, 2 * width, width)
        size = render_gbuffer(runner, geometry, width, supersampling)
        opaque_color = runner.create_texture("opaqueColor", size, 4, "f2")
        runner.run_pass("background", opaque_color)
        for material in geometry.materials:
            runner.run_pass("shading", opaque_color, MATERIAL=material)
        scene_color = runner.create_texture("sceneColor", size, 4, "f2")
        scene_color.write(opaque_color.read())
        runner.run_pass("water", scene_color)
        output = runner.bake_texture("tonemap", (width, width // 2), 4, "f1")
        return Image.frombytes("RGBA", output.size, output.read()).convert("RGB")


def encode_webp(image: Image.Image, max_kilobytes: int) -> bytes:
    """Encode `image` as WebP at the highest quality that fits in `max_kilobytes`."""

    def encode_at_quality(quality: int) -> bytes:
        image.save(file := io.BytesIO(), "WEBP", quality=quality, method=5)
        return file.getvalue()

    return encode_at_quality(
        bisect(range(96), 1000 * max_kilobytes, key=lambda quality: len(encode_at_quality(quality))) - 1
    )


def parse_scene_options(description: str, output_directory: Path, supersampling: float) -> argparse.Namespace:
    """Parse the command line, with `output_directory` and `supersampling` as defaults."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("scenes", nargs="+", choices=SCENES)
    parser.add_argument("--width", type=int, default=4096, choices=[256, 512, 1024, 2048, 3072, 4096])
    parser.add_argument("--samples", type=float, default=supersampling, choices=[1, 1.5, 2, 2.5, 3])
    parser.add_argument(
        "--folder", dest="output_directory", metavar="FOLDER", type=Path, default=output_directory
    )
    return parser.parse_args()


def main() -> None:
    """Render the scenes named on the command line, and print each output path."""
    options = parse_scene_options(__doc__, SCENE_ASSETS_DIRECTORY, 2.5)
    options.output_directory.mkdir(parents=True, exist_ok=True)
    for scene_name in options.scenes:
        path = options.output_directory / f"{scene_name}.webp"
        image = render_scene(scene_name, options.width, options.samples)
        path.write_bytes(encode_webp(image, SCENES[scene_name].max_kilobytes))
        print(path)


if __name__ == "__main__":
    main()
