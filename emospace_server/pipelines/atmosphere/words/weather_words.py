"""The words that a model without an atmosphere cannot show."""

from functools import lru_cache

from emospace_server.pipelines.atmosphere.moods import TINT_NAMES
from emospace_server.pipelines.atmosphere.words.reading import TEXT_CACHE_SIZE, read_mood_text, read_text
from emospace_server.pipelines.scene_library import get_listed_scene

GRADING_NAMES = {"exposure", "contrast", "saturation", *TINT_NAMES}


@lru_cache(TEXT_CACHE_SIZE)
def find_weather_words(scene: str, mood: str) -> tuple[str, ...]:
    """Return the listed words of time and weather in `scene` and `mood`, without the text encoder."""
    scene = "" if get_listed_scene(scene) else scene  # "a blizzard" only selects the tundra
    readings = [read_text(scene, is_scene=True, use_encoder=False), *read_mood_text(mood, use_encoder=False)]
    mentions = [mention for reading in readings for mention in reading.mentions]
    return tuple(dict.fromkeys(item.text for item in mentions if item.values.keys() - GRADING_NAMES))
