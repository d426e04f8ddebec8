"""Contact sheet layouts: the recipe and caption of each cell, and the column count."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, get_args

from emospace_server.emotion.descriptors import PARENTS
from emospace_server.errors import InputError
from emospace_server.recipe import MAX_INTENSITY, Point, Recipe

SheetAxis = Literal["emotions", "intensities", "plane"]
DEFAULT_INTENSITY_STEPS = 4
DEFAULT_PLANE_STEPS = 5  # per axis
MAX_STEPS = 16
MAX_CELLS = 256
ROW_WIDTH = 2048  # pixels
MIN_CELL_WIDTH = 512  # pixels


@dataclass(frozen=True)
class SheetLayout:
    cells: list[tuple[Recipe, str]]  # (recipe, caption), in row-major order
    column_count: int

    @property
    def cell_width(self) -> int:
        """The width of one cell, in pixels."""
        return max(ROW_WIDTH // max(self.column_count, 2), MIN_CELL_WIDTH)


def compute_sheet_layout(
    base_recipe: Recipe, over: SheetAxis, emotions: Sequence[str], steps: int | None
) -> SheetLayout:
    """Validate the sheet's options and compute its cells.

    Args:
        base_recipe: The recipe whose mood or intensity each cell varies.
        over: The quantity that varies across the sheet.
        emotions: The moods to show. If empty, "emotions" uses the eight parent emotions.
        steps: The number of intensities, or of points per plane axis; None for the default.
    """
    if over not in get_args(SheetAxis):
        raise InputError(f"over must be one of {', '.join(get_args(SheetAxis))}, got {over!r:.40}")
    if steps is not None and not 2 <= steps <= MAX_STEPS:
        raise InputError(f"steps must be from 2 to {MAX_STEPS}, got {steps}")
    if steps and over == "emotions":
        raise InputError(f"steps applies only when over is 'intensities' or 'plane', got over={over!r}")
    cell_count = len(emotions) * ((steps or DEFAULT_INTENSITY_STEPS) if over == "intensities" else 1)
    if cell_count > MAX_CELLS:
        raise InputError(f"a sheet can have at most {MAX_CELLS} cells, got {cell_count}; use fewer emotions")
    if over == "emotions":
        cells = [(base_recipe.with_changes(mood=mood), mood) for mood in emotions or PARENTS]
        return SheetLayout(cells, 4 if base_recipe.full_sphere or len(cells) > 12 else 2)
    if over == "intensities":
        if not emotions:
            raise InputError("over='intensities' needs at least one emotion")
        cells = [
            (base_recipe.with_changes(mood=mood, intensity=intensity), f"{mood}, at {intensity:g}")
            for intensity in _compute_linear_steps(0, MAX_INTENSITY, steps or DEFAULT_INTENSITY_STEPS)
            for mood in emotions
        ]
        return SheetLayout(cells, len(emotions) if len(emotions) > 1 else 2)
    if emotions:
        raise InputError(f"over='plane' takes no emotions, got {len(emotions)}")
    coordinates = _compute_linear_steps(-1, 1, steps or DEFAULT_PLANE_STEPS)
    cells = [
        (
            base_recipe.with_changes(mood=Point(valence=valence, arousal=arousal)),
            f"valence {valence:g}, arousal {arousal:g}".replace("-", "−"),
        )
        for arousal in reversed(coordinates)
        for valence in coordinates
    ]
    return SheetLayout(cells, len(coordinates))


def _compute_linear_steps(minimum: float, maximum: float, steps: int) -> list[float]:
    """Return `steps` evenly spaced values, including both ends, rounded to two decimals."""
    return [round(minimum + (maximum - minimum) * step / (steps - 1), 2) for step in range(steps)]
