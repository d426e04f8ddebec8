"""Draws soft line segments on the sphere, so that stars, drops and bolts are sharp and undistorted."""

import math

import numpy as np
from numpy.typing import ArrayLike

from emospace_server.panorama.directions import to_directions
from emospace_server.pipelines.atmosphere.kernel.compilation import compile_entry_point
from emospace_server.pipelines.atmosphere.view import FloatArray, Plane, View

MIN_RADIUS_PIXELS = 0.95  # a thinner stroke is drawn this wide and fainter, which antialiases it


def draw_strokes(
    view: View, starts: FloatArray, ends: FloatArray, radius: ArrayLike, opacity: ArrayLike
) -> Plane:
    """Return a plane (height, width) with the maximum over all strokes of their opacity.

    Args:
        view: The pixel grid.
        starts: Unit vectors (n, 3).
        ends: Unit vectors (n, 3). A stroke whose end is its start is a dot.
        radius: For each stroke, the degrees from its axis at which it has faded out.
        opacity: For each stroke, from 0 to 1.
    """
    drawn_radius = np.maximum(radius, MIN_RADIUS_PIXELS / view.pixels_per_degree)
    styles = np.empty((len(starts), 2), np.float32)
    styles[:, 0], styles[:, 1] = np.radians(drawn_radius), 255 * np.asarray(opacity) * radius / drawn_radius
    plane = np.zeros((view.height, view.width), np.uint8)
    columns, rows = to_directions(view.azimuths, 0), to_directions(0, view.elevations)
    _rasterize_strokes(plane, starts, ends, styles, columns, rows, view.left, view.top, view.sphere_width)
    return plane


@compile_entry_point
def _rasterize_strokes(
    plane: Plane,
    starts: FloatArray,
    ends: FloatArray,
    styles: FloatArray,
    columns: FloatArray,
    rows: FloatArray,
    left: int,
    top: int,
    sphere_width: int,
) -> None:
    scale = sphere_width / (2 * math.pi)
    for index in range(len(starts)):
        radius, opacity = styles[index, 0], styles[index, 1]
        x, y, z = starts[index, 0], starts[index, 1], starts[index, 2]
        dx, dy, dz = ends[index, 0] - x, ends[index, 1] - y, ends[index, 2] - z
        inverse_length = 1 / (dx * dx + dy * dy + dz * dz + 1e-12)
        highest, lowest = math.asin(max(y, y + dy)) + radius, math.asin(min(y, y + dy)) - radius
        azimuth = math.atan2(x, z)
        turn = (math.atan2(x + dx, z + dz) - azimuth + math.pi) % (2 * math.pi) - math.pi
        margin = 1.6 * radius / max(math.cos(max(highest, -lowest)), 1e-6)
        first_column = int(scale * (azimuth + min(turn, 0) - margin + 3 * math.pi)) - left
        column_count = min(int(scale * (abs(turn) + 2 * margin)) + 2, sphere_width)
        first_row = max(int(scale * (math.pi / 2 - highest)) - top, 0)
        end_row = min(int(scale * (math.pi / 2 - lowest)) + 1 - top, plane.shape[0])
        for step in range(column_count if first_row < end_row else 0):
            column = (first_column + step) % sphere_width
            for row in range(first_row, end_row if column < plane.shape[1] else 0):
                px, py = columns[column, 0] * rows[row, 2] - x, rows[row, 1] - y
                pz = columns[column, 2] * rows[row, 2] - z
                along = min(max((px * dx + py * dy + pz * dz) * inverse_length, 0), 1)
                squared = (px - along * dx) ** 2 + (py - along * dy) ** 2 + (pz - along * dz) ** 2
                if squared < radius * radius:
                    value = int(opacity * (1 - squared / (radius * radius)) ** 2)
                    plane[row, column] = max(plane[row, column], min(value, 255))
