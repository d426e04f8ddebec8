"""Tests of the atmosphere judge's scoring, with an encoder that reads an image's color."""

from types import SimpleNamespace

import pytest
import torch
import typer
from PIL import Image

from emospace_server.evaluation import atmosphere


class ColorJudge:
    def __call__(self, prompts):
        return self.encode_images([Image.new("RGB", (1, 1), prompt) for prompt in prompts])

    def encode_images(self, images):
        return torch.tensor([image.getpixel((0, 0)) for image in images]) / 255


class ColorRenderer:
    """Renders a mood as the color of that name, except that the scene "night" is always blue."""

    def render(self, recipe):
        color = "blue" if recipe.scene == "night" else recipe.mood
        yield SimpleNamespace(is_last=True, image=Image.new("RGB", (1, 1), color))


def test_scores_are_indexed_by_view_request_and_prompt():
    prompts = {"red": "#ff0000", "blue": "#0000ff"}
    views = [("day", 0), ("day", 1), ("night", 0)]
    scores = atmosphere.compute_scores(ColorJudge(), ColorRenderer(), views, prompts)
    assert atmosphere.summarize_scores(scores, list(prompts)) == {
        "accuracy": 0.833,
        "image_count": 6,
        "confusion": {"red": {"red": 2, "blue": 1}, "blue": {"blue": 3}},
    }


def test_unknown_scene_is_rejected():
    with pytest.raises(typer.BadParameter, match=r"one of lake, .* got 'moon'"):
        atmosphere.main(["lake", "moon"])
