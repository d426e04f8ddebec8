"""Rebuilds every baked asset of the atmosphere model. Usage: `python -m shaders.bake`."""

import argparse

from emospace_server.pipelines.atmosphere.scene_layers import SCENE_LAYERS_DIRECTORY
from emospace_server.pipelines.atmosphere.textures import SKY_DIRECTORY
from shaders.scenes.bake import bake_scene_assets
from shaders.sky.bake import bake_sky_assets


def main() -> None:
    """Bake the sky, the scenes or both, and print each path."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=["sky", "scenes"])
    part = parser.parse_args().only
    if part != "scenes":
        bake_sky_assets(SKY_DIRECTORY)
    if part != "sky":
        bake_scene_assets(SCENE_LAYERS_DIRECTORY)


if __name__ == "__main__":
    main()
