"""Builds a gallery of any size. `python -m tests.authoring.crowds` benchmarks its page queries."""

import statistics
import time
from functools import partial

from PIL import Image

from emospace_server import ASSETS
from emospace_server.authoring.gallery import _encode_thumbnail
from emospace_server.core.geometry import BAND_FOV
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.recipe import Recipe
from emospace_server.storage.authoring_store import Take
from tests.authoring.simulated_author import create_temporary_gallery
from tests.fakes import summarize_mood


def populate_gallery(gallery, take_count, thumbnail=b"jpeg"):
    """Insert `take_count` takes. Only the oldest are starred or binned: the worst case for a scan."""
    moods = {mood: summarize_mood(mood) for mood in PARENTS}

    def build_row(index):
        mood = PARENTS[index % 8]
        recipe = Recipe(scene="a mountain lake" if index > 50 else "the oldest lake", mood=mood, seed=index)
        take = Take(job="j", picture=f"{index:064}", recipe=recipe, mood=moods[mood], notes=(), fov=BAND_FOV)
        return (
            take.picture,
            "2027-01-05T12:00:00+00:00",
            take.model_dump_json(),
            index < 60,
            index < 25,
            thumbnail,
        )

    with gallery.store.open_transaction() as db:
        db.executemany(
            "INSERT INTO gallery VALUES (NULL, ?, ?, ?, ?, ?, ?)", map(build_row, range(take_count))
        )
    return gallery


def measure_median_ms(function):
    def measure_once():
        start = time.process_time()
        function()
        return 1000 * (time.process_time() - start)

    return statistics.median(measure_once() for _ in range(201))


if __name__ == "__main__":
    thumbnail_jpeg = _encode_thumbnail(Image.open(ASSETS / "scenes" / "forest.webp").convert("RGB"))
    queries = {
        "first page": (),
        "last page": ("all", "", 50),
        "starred": ("starred",),
        "search": ("all", "lake"),
    }
    for take_count in (100, 10_000):
        get_page = partial(
            populate_gallery(create_temporary_gallery(), take_count, thumbnail_jpeg).get_page, 24
        )
        print(
            take_count,
            *(
                f"{name} {measure_median_ms(partial(get_page, *query)):.2f} ms"
                for name, query in queries.items()
            ),
            sep=", ",
        )
