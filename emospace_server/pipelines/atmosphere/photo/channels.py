"""The outputs of the photo network."""

from enum import IntEnum

PATCH_SIZE = 14  # pixels; DINOv2's
CELL_SIZE = 7  # pixels; the head predicts 2×2 cells for each patch
CELLS_PER_SIDE = PATCH_SIZE // CELL_SIZE


class Channel(IntEnum):
    """The last axis of a prediction. Every channel but LOG_DISTANCE is a probability."""

    SKY = 0
    WATER = 1
    GROUND = 2  # roughly level, dry ground
    INTERIOR = 3
    FOLIAGE = 4  # trees and bushes
    STRUCTURE = 5  # buildings and other artificial objects, with their windows
    WINDOW = 6
    LOG_DISTANCE = 7  # the natural logarithm of meters
