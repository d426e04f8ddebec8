"""Cubemaps in one image: the arrangements of their six faces, and how well the faces' edges match."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from emospace_server.errors import InputError

Vector = tuple[int, int, int]

# Each face's (center, right, up) vectors as seen from inside, in Unity's axes: x right, y up, z ahead.
FACE_AXES: dict[str, tuple[Vector, Vector, Vector]] = {
    "px": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "nx": ((-1, 0, 0), (0, 0, 1), (0, 1, 0)),
    "py": ((0, 1, 0), (1, 0, 0), (0, 0, -1)),
    "ny": ((0, -1, 0), (1, 0, 0), (0, 0, 1)),
    "pz": ((0, 0, 1), (1, 0, 0), (0, 1, 0)),
    "nz": ((0, 0, -1), (-1, 0, 0), (0, 1, 0)),
}
ADJACENT_FACES = [(a, b) for a, b in combinations(FACE_AXES, 2) if a[1] != b[1]]  # the twelve edges
THUMBNAIL_FACE_SIZE = 48  # pixels
REFERENCE_DEPTH = 12  # pixels from a thumbnail's edge to the line that the edge's error is compared with
MAX_MISMATCH = 0.52
MAX_UNUSED_CELL_DEVIATION = 20  # 8-bit levels; enough for a caption


@dataclass(frozen=True)
class FaceArrangement:
    """The positions of the faces in a grid of square cells.

    Attributes:
        grid: The rows, separated by "/", of face names. "--" is an unused cell.
        quarter_turns: The counterclockwise rotations that make "py", "ny" and "nz" match `FACE_AXES`.
    """

    grid: str
    quarter_turns: tuple[int, int, int] = (0, 0, 0)

    @property
    def shape(self) -> tuple[int, int]:
        """The number of (columns, rows)."""
        rows = self.grid.split("/")
        return len(rows[0].split()), len(rows)

    def split_cells(self, image: Image.Image) -> Iterator[tuple[str, NDArray[np.uint8]]]:
        """Yield each cell's name and pixels."""
        column_count, row_count = self.shape
        size = max(1, round(image.width / column_count))
        pixels = np.asarray(image.resize((column_count * size, row_count * size), Image.Resampling.LANCZOS))
        for index, name in enumerate(self.grid.replace("/", " ").split()):
            row, column = divmod(index, column_count)
            yield name, pixels[row * size : (row + 1) * size, column * size : (column + 1) * size]

    def extract_faces(self, image: Image.Image) -> dict[str, NDArray[np.uint8]]:
        """Return the pixels of each face, in the order and orientation of `FACE_AXES`."""
        cells = dict(self.split_cells(image))
        turns = dict(zip(("py", "ny", "nz"), self.quarter_turns, strict=True))
        return {name: np.rot90(cells[name], turns.get(name, 0)) for name in FACE_AXES}


# Among arrangements of one shape that match equally well, the first is selected.
ARRANGEMENTS = (
    FaceArrangement("-- py -- -- / nx pz px nz / -- ny -- --"),
    FaceArrangement("-- -- py -- / nz nx pz px / -- -- ny --"),
    FaceArrangement("-- py -- / nx pz px / -- ny -- / -- nz --", (0, 0, 2)),
    FaceArrangement("-- py -- / nx pz px / -- ny -- / -- nz --"),
    FaceArrangement("px nx py ny pz nz"),
    FaceArrangement("px nx py ny nz pz"),
    FaceArrangement("pz px nz nx py ny"),
    FaceArrangement("px / nx / py / ny / pz / nz"),
    FaceArrangement("px / nx / py / ny / nz / pz"),
    FaceArrangement("pz / px / nz / nx / py / ny"),
    FaceArrangement("px nx py / ny pz nz"),
    FaceArrangement("nx nz px / ny py pz"),
    FaceArrangement("pz px nz / nx py ny"),
)


def is_cubemap(image: Image.Image) -> bool:
    """Return whether the faces' edges match in some arrangement, whose unused cells are plain."""
    if not _select_arrangements(image.size):
        return False
    arrangement, mismatch = find_arrangement(image)
    return mismatch <= MAX_MISMATCH and all(
        cell.std() < MAX_UNUSED_CELL_DEVIATION
        for name, cell in arrangement.split_cells(_create_thumbnail(image, arrangement).convert("L"))
        if name == "--"
    )


def validate_cubemap_size(size: tuple[int, int]) -> None:
    """Raise `InputError` if no arrangement has the aspect ratio of `size`."""
    if not _select_arrangements(size):
        raise InputError(
            "projection cubemap needs a cross (4:3 or 3:4), a strip (6:1 or 1:6) or a grid (3:2), "
            f"got a {size[0]}×{size[1]} image; choose another projection"
        )


def find_arrangement(image: Image.Image) -> tuple[FaceArrangement, float]:
    """Return the arrangement whose edges match best, for an image that passes `validate_cubemap_size`.

    Tools disagree on the rotation of the top and bottom faces, so each rotation is tried.

    Returns:
        The arrangement and its mismatch: the difference across the edges, relative to the smaller of their
        differences from the faces' interiors and from their own reverses. It is well below 1 for a cubemap.
    """
    candidates = _select_arrangements(image.size)
    thumbnail, results = _create_thumbnail(image, candidates[0]), []
    for arrangement in candidates:
        faces = arrangement.extract_faces(thumbnail)
        top_turns, bottom_turns = (
            min(range(4), key=lambda turns: _compute_mismatch(faces | {name: np.rot90(faces[name], turns)}))
            for name in ("py", "ny")
        )
        rotated = replace(arrangement, quarter_turns=(top_turns, bottom_turns, arrangement.quarter_turns[2]))
        results.append((rotated, _compute_mismatch(rotated.extract_faces(thumbnail))))
    return min(results, key=lambda result: result[1])


def _select_arrangements(size: tuple[int, int]) -> list[FaceArrangement]:
    return [
        arrangement
        for arrangement in ARRANGEMENTS
        if math.isclose(size[0] / arrangement.shape[0], size[1] / arrangement.shape[1], rel_tol=0.002)
    ]


def _create_thumbnail(image: Image.Image, arrangement: FaceArrangement) -> Image.Image:
    column_count, row_count = arrangement.shape
    size = (column_count * THUMBNAIL_FACE_SIZE, row_count * THUMBNAIL_FACE_SIZE)
    return image.resize(size, Image.Resampling.BOX)


def _compute_mismatch(faces: dict[str, NDArray[np.uint8]]) -> float:
    edges, interiors = (
        np.array(
            [
                [faces[name][_compute_line_indices(name, pair, depth)] for name in pair]
                for pair in ADJACENT_FACES
            ],
            np.float32,
        )
        for depth in (0, REFERENCE_DEPTH)
    )
    reference = min(np.abs(edges - interiors).mean(), np.abs(edges[:, 0] - edges[:, 1, ::-1]).mean())
    # One 8-bit level is added to both sides, so that plain edges are not a match.
    return float((np.abs(edges[:, 0] - edges[:, 1]).mean() + 1) / (reference + 1))


@cache
def _compute_line_indices(name: str, pair: tuple[str, str], depth: int) -> tuple[NDArray[np.intp], ...]:
    """Return the (rows, columns) in face `name` of the line `depth` pixels from the edge between `pair`."""
    first_center, second_center = (np.array(FACE_AXES[face][0]) for face in pair)
    half_size = (THUMBNAIL_FACE_SIZE - 1) / 2
    along_edge = np.outer(np.arange(THUMBNAIL_FACE_SIZE) - half_size, np.cross(first_center, second_center))
    points = (first_center + second_center) * (half_size - depth) + along_edge
    _, right, up = FACE_AXES[name]
    return (half_size - points @ up).astype(np.intp), (half_size + points @ right).astype(np.intp)
