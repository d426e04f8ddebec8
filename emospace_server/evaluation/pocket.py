"""Measurements for docs/pocket.md: python -m emospace_server.evaluation.pocket PANORAMAS [--rated FOLDER]."""

import json
import sys
from contextlib import redirect_stdout
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import combinations, pairwise
from pathlib import Path
from statistics import fmean, median
from tempfile import TemporaryDirectory
from typing import Any

import typer
from PIL.Image import Image

from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import render_final_frame
from emospace_server.emotion.descriptors import PARENTS, get_descriptors
from emospace_server.engine.factory import create_local_renderer
from emospace_server.engine.local import LocalRenderer
from emospace_server.evaluation.image_metrics import (
    compute_color_difference,
    compute_edge_correlation,
    compute_newly_clipped_fraction,
    convert_to_lab,
)
from emospace_server.evaluation.judge import ResNetEncoder, ValenceJudge
from emospace_server.evaluation.views import FeatureExtractor
from emospace_server.pipelines.relight.pipeline import RelightPipeline
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.recipe import Recipe
from emospace_server.steering.trained import TrainedSteering
from emospace_server.utils.files import compute_digest


@lru_cache(64)  # 3 MB per band; several measurements use the same bands
def _render_band(renderer: LocalRenderer, recipe: Recipe) -> Image:
    return render_final_frame(renderer, recipe).image


@dataclass(frozen=True)
class PocketScene:
    """A scene that can be rendered under different moods."""

    renderer: LocalRenderer
    recipe: Recipe

    def render_mood(self, mood: str, intensity: float = 1.0) -> Image:
        """Return the final band for `mood` at `intensity`."""
        return _render_band(self.renderer, self.recipe.with_changes(mood=mood, intensity=intensity))

    def compute_pairwise_differences(self, moods: list[str]) -> list[float]:
        """Return the ΔE00 between the bands of each pair of `moods`."""
        return [
            compute_color_difference(*pair)
            for pair in combinations([convert_to_lab(self.render_mood(mood)) for mood in moods], 2)
        ]


def measure_parents(scene: PocketScene) -> dict[str, float]:
    """Return the worst color difference, edge correlation and clipping over the eight parents."""
    source, images = scene.render_mood("awe", 0), [scene.render_mood(parent) for parent in PARENTS]
    return {
        "least ΔE00": min(
            compute_color_difference(*pair) for pair in combinations(map(convert_to_lab, images), 2)
        ),
        "least edge correlation": min(compute_edge_correlation(source, image) for image in images),
        "most newly clipped": max(compute_newly_clipped_fraction(source, image) for image in images),
    }


def measure_siblings(scene: PocketScene, stride: int) -> dict[str, float]:
    """Return the median ΔE00 between each parent's descriptors, using every `stride`-th descriptor."""
    siblings = {
        parent: [descriptor.name for descriptor in get_descriptors() if descriptor.parent == parent][
            1::stride
        ]
        for parent in PARENTS
    }
    return {parent: median(scene.compute_pairwise_differences(names)) for parent, names in siblings.items()}


def measure_steering_contribution(scene: PocketScene) -> float:
    """Return the fraction of the ΔE00 between parents that is lost when the steering weights are zeroed."""
    pipeline = scene.renderer.pipeline
    assert isinstance(pipeline, RelightPipeline)
    guide = pipeline.estimator.guide
    zeroed = deepcopy(guide.steering)
    assert isinstance(zeroed, TrainedSteering)
    for parameter in zeroed.parameters():
        parameter.zero_()
    estimator = replace(pipeline.estimator, guide=replace(guide, steering=zeroed))
    unsteered = replace(
        scene, renderer=replace(scene.renderer, pipeline=replace(pipeline, estimator=estimator))
    )
    return 1 - fmean(unsteered.compute_pairwise_differences(list(PARENTS))) / fmean(
        scene.compute_pairwise_differences(list(PARENTS))
    )


def measure_intensity_steps(scene: PocketScene, mood: str) -> list[float]:
    """Return the ΔE00 of each 0.25 step of intensity from 0 to 1."""
    return [
        compute_color_difference(*pair)
        for pair in pairwise(convert_to_lab(scene.render_mood(mood, step / 4)) for step in range(5))
    ]


def measure_valence_gaps(scene: PocketScene, judge: ValenceJudge) -> tuple[float, float]:
    """Return the predicted valence of contentment minus that of fear, and minus that of sadness."""
    contentment, fear, sadness = (
        judge.predict_valence(scene.render_mood(mood)) for mood in ("contentment", "fear", "sadness")
    )
    return contentment - fear, contentment - sadness


def load_scenes(panorama_directory: Path, model: str = "pocket") -> dict[str, PocketScene]:
    """Return a scene for each file in `panorama_directory`, keyed by file stem."""
    files = {path.stem: path.read_bytes() for path in sorted(panorama_directory.glob("[!.]*"))}
    renderer = create_local_renderer(
        RenderConfig(model), {compute_digest(data): data for data in files.values()}.__getitem__
    )
    return {
        name: PocketScene(renderer, Recipe(mood="awe", image=compute_digest(data)))
        for name, data in files.items()
    }


def measure_valence(photos: list[PocketScene], judge: ValenceJudge, heading_count: int) -> dict[str, float]:
    """Measure the valence gaps of `photos` and the first four built-in scenes, none used in training."""
    original_scenes = [entry for entry in SCENES.values() if entry.get("library", 1) == 1]
    built_in = [
        PocketScene(photos[0].renderer, Recipe(mood="awe", scene=scene["title"])) for scene in original_scenes
    ]
    views = [
        replace(scene, recipe=scene.recipe.with_changes(seed=seed))
        for scene in photos + built_in
        for seed in range(heading_count)
    ]
    gaps = [measure_valence_gaps(view, judge) for view in views]
    return {
        "views": len(gaps),
        "judge's r with people": judge.correlation,
        "contentment above both": fmean(min(gap) > 0 for gap in gaps),
        "mean gap to fear": fmean(gap[0] for gap in gaps),
        "mean gap to sadness": fmean(gap[1] for gap in gaps),
    }


def main(panoramas: Path, rated: Path | None = None, model: str = "pocket") -> None:
    scenes = load_scenes(panoramas, model)
    results: dict[str, Any] = {}
    for name, scene in scenes.items():
        steps = [step for parent in PARENTS for step in measure_intensity_steps(scene, parent)]
        results[name] = measure_parents(scene) | {
            "least sibling median ΔE00": min(measure_siblings(scene, stride=4).values()),
            "steering's share": measure_steering_contribution(scene),
            "ΔE00 of a quarter of intensity": [min(steps), max(steps)],
        }
    if rated:
        with TemporaryDirectory() as cache, redirect_stdout(sys.stderr):
            judge = ValenceJudge(rated, FeatureExtractor(ResNetEncoder(), Path(cache)))
        results["valence"] = measure_valence(list(scenes.values()), judge, heading_count=4)
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
