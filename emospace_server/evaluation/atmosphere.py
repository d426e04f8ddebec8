"""Whether SigLIP recognizes the weather and the emotion that a model was asked for.

Run it with: python -m emospace_server.evaluation.atmosphere [SCENE...] [--model NAME] [--seed-count N]

SigLIP shares no weights with EmoSpace. Its prompts were fixed before any image was judged; changing them
makes results incomparable.
"""

import json
from collections import Counter
from collections.abc import Sequence
from itertools import product
from typing import Annotated, Any

import numpy as np
import torch
import typer
from numpy.typing import NDArray

from emospace_server.core.config import RenderConfig
from emospace_server.core.renderer import Renderer, render_final_frame
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.image_text_encoders import ImageTextEncoder, SiglipEncoder
from emospace_server.engine.factory import create_local_renderer
from emospace_server.evaluation.metrics import center_scores
from emospace_server.evaluation.protocol import EMOTION_PROMPT_TEMPLATE
from emospace_server.evaluation.views import crop_square_views
from emospace_server.pipelines.scene_library import SCENES
from emospace_server.recipe import Recipe
from emospace_server.utils.progress import create_progress_bar

# moods.csv is never tuned on these scenes.
HELD_OUT_SCENES = ("canyon", "meadow", "tundra", "volcano", "swamp", "island")

# Each key is the mood that is rendered, and its value is the judge's prompt for that class.
WEATHER_PROMPTS = {
    "a clear sunny day": "a photo of a landscape on a clear sunny day",
    "thick fog": "a photo of a landscape in thick fog",
    "heavy rain": "a photo of a landscape in heavy rain",
    "falling snow": "a photo of a landscape in falling snow",
    "a thunderstorm": "a photo of a landscape in a thunderstorm",
    "a starry night": "a photo of a landscape on a starry night",
}
EMOTION_PROMPTS = {parent: EMOTION_PROMPT_TEMPLATE.format(parent) for parent in PARENTS}

Scores = NDArray[np.float32]
"""[view, requested class, judged class]. A view is one scene with one seed."""


def compute_scores(
    judge: ImageTextEncoder, renderer: Renderer, views: Sequence[tuple[str, int]], prompts: dict[str, str]
) -> Scores:
    """Render each (scene, seed) of `views` in each mood of `prompts`, and score it against every prompt."""
    recipes = [Recipe(scene=scene, seed=seed, mood=mood) for scene, seed in views for mood in prompts]
    with create_progress_bar(transient=True) as progress:
        features = [
            judge.encode_images(crop_square_views(render_final_frame(renderer, recipe).image)).mean(0)
            for recipe in progress.track(recipes, description="Judging")
        ]
    scores = torch.stack(features) @ judge(list(prompts.values())).T
    return scores.numpy().reshape(len(views), len(prompts), len(prompts))


def summarize_scores(scores: Scores, class_names: Sequence[str]) -> dict[str, Any]:
    """Return the accuracy, and for each requested class how often it was judged to be each class."""
    predictions = scores.argmax(-1)
    return {
        "accuracy": round(float((predictions == np.arange(len(class_names))).mean()), 3),
        "image_count": predictions.size,
        "confusion": {
            name: dict(Counter(class_names[index] for index in column).most_common())
            for name, column in zip(class_names, predictions.T, strict=True)
        },
    }


def main(
    scenes: Annotated[list[str] | None, typer.Argument(help="By default, the held-out scenes.")] = None,
    model: str = "atmosphere",
    seed_count: Annotated[int, typer.Option(min=1, help="Each seed is another heading and sky.")] = 1,
) -> None:
    scenes = scenes or list(HELD_OUT_SCENES)
    if unknown_scenes := [scene for scene in scenes if scene not in SCENES]:
        raise typer.BadParameter(f"scene must be one of {', '.join(SCENES)}, got {unknown_scenes[0]!r}")
    renderer, judge = create_local_renderer(RenderConfig(model), {"": b""}.__getitem__), SiglipEncoder()
    views = list(product(scenes, range(seed_count)))
    weather, emotion = (
        compute_scores(judge, renderer, views, prompts) for prompts in (WEATHER_PROMPTS, EMOTION_PROMPTS)
    )
    results = {
        "model": renderer.info.model_id,
        "scenes": scenes,
        "weather": summarize_scores(weather, list(WEATHER_PROMPTS)),
        "emotion": summarize_scores(emotion, PARENTS),
        "emotion_within_scene": summarize_scores(center_scores(emotion), PARENTS),
    }
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
