"""How evenly the atmosphere model's image changes along each control: intensity, a mix, the pad and a pin.

Run it with: python -m emospace_server.evaluation.continuity [SCENE...]
"""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from itertools import combinations, pairwise
from typing import Annotated

import numpy as np
import typer
from PIL.Image import Image

from emospace_server.atmosphere import PARAMETER_RANGES, Atmosphere, AtmosphereOverrides
from emospace_server.core.geometry import BAND_FOV
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.emotion.mixes import format_mix
from emospace_server.pipelines.atmosphere.compositor import render_view
from emospace_server.pipelines.atmosphere.resolution import resolve_atmosphere
from emospace_server.pipelines.atmosphere.scene_layers import load_scene_landscape
from emospace_server.pipelines.atmosphere.view import View
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.recipe import MAX_INTENSITY, Point, Recipe

STEP_COUNT = 20
FRACTIONS = [index / STEP_COUNT for index in range(STEP_COUNT + 1)]
PAD_OFFSETS = (-1, -0.5, 0, 0.5, 1)  # of the horizontal and the vertical lines
PINNED_PARAMETERS = ("sun_elevation", "cloud_cover", "storm", "fog", "rain", "snow")
PREVIEW = View.from_fov(BAND_FOV, sphere_width=384)  # 256x64 pixels


@dataclass(frozen=True)
class StepRatios:
    """A sweep's largest step, as a fraction of its whole change. A difference is the mean over pixel values.

    Attributes:
        of_path: Relative to the sum of all steps. It is 0.05 if the change is even.
        of_range: Relative to the difference between the two images that differ most.
        of_ends: Relative to the difference between the first and the last image, which can be alike.
    """

    of_path: float
    of_range: float
    of_ends: float


def compute_step_ratios(images: Iterable[Image]) -> StepRatios:
    """Measure the largest difference between consecutive `images`."""
    arrays = [np.asarray(image, np.int16) for image in images]
    differences = {
        (start, end): float(np.abs(arrays[start] - arrays[end]).mean())
        for start, end in combinations(range(len(arrays)), 2)
    }
    steps = [differences[pair] for pair in pairwise(range(len(arrays)))]
    totals = sum(steps), max(differences.values()), differences[0, len(steps)]
    return StepRatios(*(round(max(steps) / total, 3) for total in totals))


def create_intensity_sweep(mood: str) -> list[Recipe]:
    """Return the recipes from intensity 0 to the maximum."""
    return [Recipe(mood=mood, intensity=fraction * MAX_INTENSITY) for fraction in FRACTIONS]


def create_mix_sweep(start: str, end: str) -> list[Recipe]:
    """Return the mixes from all `start` to all `end`."""
    return [Recipe(mood=format_mix([(start, 1 - fraction), (end, fraction)])) for fraction in FRACTIONS]


def create_pad_sweep(start: tuple[float, float], end: tuple[float, float]) -> list[Recipe]:
    """Return the points of the line between two (valence, arousal) pairs."""
    points = np.linspace(start, end, STEP_COUNT + 1).tolist()
    return [Recipe(mood=Point(valence=valence, arousal=arousal)) for valence, arousal in points]


def create_pin_sweep(parameter: str) -> list[Recipe]:
    """Return neutral daylight with `parameter` pinned to each value of its range."""
    values = np.linspace(*PARAMETER_RANGES[parameter], STEP_COUNT + 1).tolist()
    return [Recipe(mood="neutrality", atmosphere=AtmosphereOverrides({parameter: value})) for value in values]


def create_sweeps() -> dict[str, list[Recipe]]:
    """Return each parent's intensity, each mix of two parents, 12 lines across the pad, and six pins."""
    lines = [
        *(((-1, offset), (1, offset)) for offset in PAD_OFFSETS),
        *(((offset, -1), (offset, 1)) for offset in PAD_OFFSETS),
        *(((-1, -sign), (1, sign)) for sign in (1, -1)),
    ]
    return (
        {f"intensity of {parent}": create_intensity_sweep(parent) for parent in PARENTS}
        | {
            f"mix from {start} to {end}": create_mix_sweep(start, end)
            for start, end in combinations(PARENTS, 2)
        }
        | {f"pad from {start} to {end}": create_pad_sweep(start, end) for start, end in lines}
        | {f"pin of {parameter}": create_pin_sweep(parameter) for parameter in PINNED_PARAMETERS}
    )


def render_preview(scene: str, atmosphere: Atmosphere) -> Image:
    """Render a small band of the built-in `scene`, with seed 0."""
    return render_view(load_scene_landscape(scene), PREVIEW, atmosphere, 0)


def measure_sweep(scene: str, recipes: Iterable[Recipe], reader: LazyReader) -> StepRatios:
    """Render the atmosphere of each of `recipes` on `scene`, and measure the largest step."""
    atmospheres = (resolve_atmosphere(recipe, reader).values for recipe in recipes)
    return compute_step_ratios(render_preview(scene, atmosphere) for atmosphere in atmospheres)


def main(scenes: Annotated[list[str] | None, typer.Argument(help="By default, all scenes.")] = None) -> None:
    if unknown_scenes := [scene for scene in scenes or () if scene not in SCENES]:
        raise typer.BadParameter(f"scene must be one of {', '.join(SCENES)}, got {unknown_scenes[0]!r}")
    reader, sweeps = LazyReader(), create_sweeps()
    for scene in scenes or SCENES:
        ratios = {name: measure_sweep(scene, recipes, reader) for name, recipes in sweeps.items()}
        for name in sorted(ratios, key=lambda name: -ratios[name].of_ends):
            print(json.dumps({"scene": scene, "sweep": name} | asdict(ratios[name])))


if __name__ == "__main__":
    typer.run(main)
