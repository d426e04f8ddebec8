"""Helpers that create study directories with small synthetic images and no model."""

import zlib

import numpy as np
from PIL import Image

from emospace_server.study.design import PROTOCOL_FILENAME, read_design
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.preparation.items import STIMULUS_LIST_FILENAME, get_conditions, read_items

RANKING_METHODS = ("emospace", "flux2-ipr", "flux-ipr", "sdxl-ipr", "emogen", "emoticrafter")
SHORT_PROTOCOL_CHANGES = {
    "trials = 20": "trials = 2",
    "break_every = 10": "break_every = 1",
    'set = "design"': 'set = "design"\ntrials = 1',
    'set = "singles"': 'set = "singles"\ntrials = 2',
    'set = "ranking"': 'set = "ranking"\ntrials = 2',
}
NO_DELAY_PROTOCOL_CHANGES = {"least_view = 3.0": "least_view = 0.0", "fade = 0.4": "fade = 0.0"}
SHORT_INDUCTION_CHANGES = NO_DELAY_PROTOCOL_CHANGES | {
    'set = "places"': 'trials = 3\nset = "places"',
    "duration = 60": "duration = 0.2",
    "fixation = 2, view = 30, rest = 5": "fixation = 0.1, view = 0.5, rest = 0.1",
}


def replace_in_file(path, changes):
    """Apply the `changes` (new text by old text) to a file. Each old text must occur."""
    text = path.read_text(encoding="utf-8")
    for old, new in changes.items():
        assert old in text, old
        text = text.replace(old, new)
    path.write_text(text, encoding="utf-8")


def create_test_image(name, size=(128, 32)):
    """Create a smooth color gradient that is seeded by `name`."""
    colors = np.random.default_rng(zlib.crc32(name.encode())).integers(0, 256, (2, 8, 3), dtype=np.uint8)
    return Image.fromarray(colors).resize(size, Image.Resampling.BICUBIC)


def create_draft_study(
    directory, *, short=False, no_delays=False, with_ranking=False, changes=None, size=(128, 32)
):
    """Create a study that is ready to freeze, and return its directory.

    Args:
        directory: The study directory to create.
        short: Use only one or two trials per block.
        no_delays: Set the minimum viewing time and the fade to 0.
        with_ranking: Add the items and images of the ranking block.
        changes: Text replacements for the template protocol.
        size: The size of each panorama in pixels.
    """
    initialize_study(directory)
    replace_in_file(
        directory / PROTOCOL_FILENAME,
        (SHORT_PROTOCOL_CHANGES if short else {})
        | (NO_DELAY_PROTOCOL_CHANGES if no_delays else {})
        | (changes or {}),
    )
    if with_ranking:
        with (directory / STIMULUS_LIST_FILENAME).open("a", encoding="utf-8") as file:
            file.writelines(
                f"set-{number:02},ranking,a valley {number},wonder,awe,positive,,\n"
                for number in range(1, 27)
            )
    write_test_images(directory, size)
    return directory


def write_test_images(directory, size=(128, 32)):
    """Write a distinct image for each item and condition of the study in `directory`."""
    design = read_design(directory)
    for item in read_items(directory, design):
        is_ranking_item = item.set == "ranking"
        for condition in RANKING_METHODS if is_ranking_item else get_conditions(directory, design, item.set):
            path = item.get_image_path(directory, condition)
            path.parent.mkdir(parents=True, exist_ok=True)
            create_test_image(
                f"{item.id}/{condition}", (size[0] // 2,) * 2 if is_ranking_item else size
            ).save(path)


def create_induction_study(
    directory, *, short=False, changes=None, language="en", size=(128, 32), stimuli=None
):
    """Freeze the induction template with test images, and return the `Study`.

    Args:
        directory: The study directory to create.
        short: Use three trials, phases of a fraction of a second, and no other delays.
        changes: Text replacements for the template protocol, applied after those of `short`.
        language: The template's language.
        size: The size of each panorama in pixels.
        stimuli: The text of stimuli.csv, if it is not the template's.
    """
    initialize_study(directory, "induction", language)
    if stimuli:
        (directory / STIMULUS_LIST_FILENAME).write_text(stimuli, encoding="utf-8")
    replace_in_file(directory / PROTOCOL_FILENAME, SHORT_INDUCTION_CHANGES if short else {})
    replace_in_file(directory / PROTOCOL_FILENAME, changes or {})
    write_test_images(directory, size)
    return freeze_study(directory)


def create_frozen_study(
    directory, *, short=False, no_delays=False, with_ranking=False, changes=None, size=(128, 32)
):
    """Create a study as `create_draft_study` does, freeze it, and return the `Study`."""
    create_draft_study(
        directory, short=short, no_delays=no_delays, with_ranking=with_ranking, changes=changes, size=size
    )
    return freeze_study(directory)
