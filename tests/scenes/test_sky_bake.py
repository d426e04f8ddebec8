import io

import numpy as np
import pytest
from PIL import Image

from emospace_server.core.geometry import SPHERE_FOV
from emospace_server.pipelines.atmosphere.textures import SKY_DIRECTORY, SKY_TEXTURES, sample_texture
from emospace_server.pipelines.atmosphere.view import View
from shaders.scenes.pass_runner import create_gl_context
from shaders.sky.bake import AVIF_QUALITY, SkyPassRunner, encode_planes


def test_bundled_files_are_the_listed_textures_and_all_assets_fit_in_40_mb():
    expected = {zone.file_name for texture in SKY_TEXTURES for zone in (texture, texture.horizon_zone)}
    assert {path.name for path in SKY_DIRECTORY.iterdir()} == expected
    assert sum(path.stat().st_size for path in SKY_DIRECTORY.parent.rglob("*") if path.is_file()) < 40e6


@pytest.mark.usefixtures("opengl")
def test_small_bake_of_each_kind_matches_its_bundled_texture():
    with create_gl_context() as context:
        runner = SkyPassRunner(context)
        for texture in {texture.kind: texture for texture in SKY_TEXTURES}.values():
            baked = np.asarray(
                Image.open(io.BytesIO(encode_planes(runner.render_planes(texture, 128), AVIF_QUALITY)))
            )
            rows = slice(round((90 - texture.top) * 128 / 360), round((90 - texture.bottom) * 128 / 360))
            bundled = np.vstack(list(sample_texture(texture, View.from_fov(SPHERE_FOV, 128))[:, rows]))
            assert np.corrcoef(baked.ravel(), bundled.ravel())[0, 1] > 0.8, texture.kind
