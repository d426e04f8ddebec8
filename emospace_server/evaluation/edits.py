"""The accuracy of relative edits on a held-out, model-labelled set.

Print it with: python -m emospace_server.evaluation.edits [EDITS_CSV]
"""

from pathlib import Path
from typing import Annotated

import typer

from emospace_server import ASSETS
from emospace_server.emotion.lazy_reader import LazyReader
from emospace_server.errors import InputError
from emospace_server.pipelines.atmosphere.resolution import resolve_atmosphere
from emospace_server.pipelines.edits.editor import RecipeEditor, parse_edit
from emospace_server.recipe import Recipe
from emospace_server.utils.csv import CsvRow, read_table

TEST_EDITS_PATH = ASSETS / "reading" / "test_edits.csv"


def evaluate_edits(reader: LazyReader, path: Path = TEST_EDITS_PATH) -> dict[str, bool]:
    """Return, by each edit's text, whether every quantity that its row expects moves in that direction."""
    rows = read_table(path, ["text", "mood", "atmosphere", "expected"])
    return {row["text"]: _is_correct(row, reader) for row in rows}


def _is_correct(row: CsvRow, reader: LazyReader) -> bool:
    recipe = Recipe.model_validate({"mood": row["mood"], "atmosphere": row.cells["atmosphere"]})
    try:
        edit = RecipeEditor(reader).apply_steps(recipe, parse_edit(row["text"]), renders_atmosphere=True)
    except InputError:
        return False
    before, after = (_measure_recipe(each, reader) for each in (recipe, recipe.remix(**edit.changes)))
    return all(
        (after[item[:-1]] - before[item[:-1]]) * int(f"{item[-1]}1") > 0 for item in row["expected"].split()
    )


def _measure_recipe(recipe: Recipe, reader: LazyReader) -> dict[str, float]:
    """Return the numeric parameters, the intensity, valence, arousal, and the light's red minus its blue."""
    atmosphere, mood = resolve_atmosphere(recipe, reader).values, reader.summarize_mood(recipe.mood)
    red, _, blue = bytes.fromhex(atmosphere.light_tint[1:])
    return {name: value for name, value in atmosphere if not isinstance(value, str)} | {
        "intensity": recipe.intensity,
        "valence": mood.valence,
        "arousal": mood.arousal,
        "warmth": red - blue,
    }


def main(path: Annotated[Path, typer.Argument()] = TEST_EDITS_PATH) -> None:
    results = evaluate_edits(LazyReader(), path)
    print(f"{sum(results.values())} of {len(results)} correct")
    print("Incorrect:", "; ".join(text for text, is_correct in results.items() if not is_correct) or "none")


if __name__ == "__main__":
    typer.run(main)
