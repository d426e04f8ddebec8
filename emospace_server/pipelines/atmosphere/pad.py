"""The descriptor weights that give a point on the pad its atmosphere.

A point's prototype weights cover about twenty descriptors with unrelated weather, such as a red storm and a
moonlit fog. Their mean is nearly the same dull afternoon everywhere, and concentrating them makes the image
jump. So the pad interpolates a grid of descriptors. Each lies near its node, and belongs to the parent
emotion that the prototype weights give there.
"""

import numpy as np
from numpy.typing import NDArray

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.recipe import Point

# Valence increases to the right, and arousal upward. Neighbors must be similar enough in brightness that the
# image changes evenly: `python -m emospace_server.evaluation.continuity` measures that.
PAD_DESCRIPTORS = (
    ("hatred", "turmoil", "thrill", "euphoria"),
    ("self-loathing", "unease", "otherworldliness", "mirth"),
    ("sorrow", "wistfulness", "timelessness", "harmony"),
    ("depression", "apathy", "languor", "relaxation"),
)
NODE_POSITIONS = np.linspace(-1, 1, len(PAD_DESCRIPTORS))
NODE_INDICES = [get_descriptor_indices()[name] for row in PAD_DESCRIPTORS for name in row]


def compute_pad_weights(point: Point) -> NDArray[np.float64]:
    """Return the bilinear weights [256] of the four grid nodes around `point`, in descriptor order."""
    offsets = NODE_POSITIONS - np.array([[-point.arousal], [point.valence]])
    row_weights, column_weights = np.maximum(1 - np.abs(offsets) / (NODE_POSITIONS[1] - NODE_POSITIONS[0]), 0)
    node_weights = np.outer(row_weights, column_weights).ravel()
    return np.asarray(np.bincount(NODE_INDICES, node_weights, len(get_descriptor_indices())), np.float64)
