"""Render the docs' sheet of the twelve scenes, each in different weather.

Usage: `python -m tests.pipelines.atmosphere.weather_sheet`
"""

from PIL import Image

import emospace
from tests.servers import REPO_ROOT

TILE_SIZE = (800, 200)
MOODS_BY_SCENE = {
    "lake": "calm, at dawn with mist", "coast": "a thunderstorm and a rough sea", "dunes": "golden hour",
    "forest": "thick fog", "canyon": "a red sunset", "meadow": "a double rainbow",
    "tundra": "northern lights", "volcano": "a starry night", "city": "rain at dusk", "ruins": "heavy snow",
    "swamp": "moonlit, with fireflies and mist", "island": "sunny, at noon",
}  # fmt: skip

if __name__ == "__main__":
    model, (width, height) = emospace.load("atmosphere"), TILE_SIZE
    sheet = Image.new("RGB", (2 * width, len(MOODS_BY_SCENE) // 2 * height))
    for index, (scene, mood) in enumerate(MOODS_BY_SCENE.items()):
        tile = model.generate(scene, mood).image.resize(TILE_SIZE, Image.Resampling.LANCZOS)
        sheet.paste(tile, (index % 2 * width, index // 2 * height))
    sheet.save(REPO_ROOT / "docs" / "images" / "weather.webp", quality=88, method=6)
