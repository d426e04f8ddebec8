"""Accuracy of the atmosphere model's word reading on model-labelled phrases.

python -m emospace_server.evaluation.words [PHRASES_CSV]

A row's `expected` lists concepts, separated by ";". A "/" separates acceptable alternatives. If its `field`
is "place", `expected` is the name of a built-in scene.
"""

import json
from collections import defaultdict
from pathlib import Path
from typing import Annotated, Any

import typer

from emospace_server import ASSETS
from emospace_server.atmosphere import Atmosphere
from emospace_server.pipelines.atmosphere.resolution import adjust_atmosphere, select_scene
from emospace_server.pipelines.atmosphere.words.reading import read_text
from emospace_server.recipe import Recipe
from emospace_server.utils.csv import read_table

HELD_OUT_PATH = ASSETS / "atmosphere" / "words_test.csv"


def predict_labels(field: str, text: str) -> set[str]:
    """Return the concepts of `text` as a recipe's `field`, and "unsupported" if part of it is reported."""
    if field == "place":
        return {select_scene(Recipe(scene=text, mood="awe"))[0]}
    summary = adjust_atmosphere(Atmosphere(), Recipe.model_validate({"mood": "awe", field: text}))
    concepts = {mention.concept for mention in read_text(text, is_scene=field == "scene").mentions}
    return concepts | {"unsupported"} if summary.unsupported else concepts


def evaluate_phrases(path: Path) -> dict[str, Any]:
    """Return each group's counts, and the labels of each phrase that has a missing or an extra one."""
    results = defaultdict[str, dict[str, Any]](lambda: {"count": 0, "correct": 0, "errors": {}})
    for row in read_table(path, ["group", "field", "text", "expected"]):
        expected = [set(item.split("/")) for item in row.cells["expected"].split(";") if item]
        predicted, result = predict_labels(row["field"], row["text"]), results[row["group"]]
        result["count"] += 1
        if all(labels & predicted for labels in expected) and predicted <= set().union(*expected):
            result["correct"] += 1
        else:
            result["errors"][row["text"]] = sorted(predicted)
    return results


def main(path: Annotated[Path, typer.Argument()] = HELD_OUT_PATH) -> None:
    print(json.dumps(evaluate_phrases(path), indent=2))


if __name__ == "__main__":
    typer.run(main)
