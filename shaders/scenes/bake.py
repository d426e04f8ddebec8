"""Bakes built-in scenes into the `atmosphere` model's layers. Usage: `python -m shaders.scenes.bake lake`."""

from collections.abc import Iterable
from pathlib import Path

from emospace_server.pipelines.atmosphere.scene_layers import SCENE_LAYERS_DIRECTORY

from .layer_encoding import write_scene_archive
from .layer_rendering import render_layers
from .registry import SCENES
from .render import parse_scene_options

DEFAULT_SUPERSAMPLING = 2.0


def bake_scene_assets(
    output_directory: Path,
    scene_names: Iterable[str] = SCENES,
    width: int = 4096,
    supersampling: float = DEFAULT_SUPERSAMPLING,
) -> None:
    """Write NAME.zip to `output_directory` for each of `scene_names`, and print each path."""
    output_directory.mkdir(parents=True, exist_ok=True)
    for scene_name in scene_names:
        path = output_directory / f"{scene_name}.zip"
        write_scene_archive(path, render_layers(scene_name, width, supersampling))
        print(path)


def main() -> None:
    """Bake the scenes named on the command line."""
    options = parse_scene_options(__doc__, SCENE_LAYERS_DIRECTORY, DEFAULT_SUPERSAMPLING)
    bake_scene_assets(options.output_directory, options.scenes, options.width, options.samples)


if __name__ == "__main__":
    main()
