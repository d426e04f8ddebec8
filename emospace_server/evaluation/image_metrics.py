"""Image metrics for relighting: color difference, edge correlation and clipping."""

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image
from skimage import color

BLACK_CLIP_LEVEL, WHITE_CLIP_LEVEL = 5, 250  # 8-bit levels


def convert_to_lab(image: Image, reduction: int = 4) -> NDArray[np.float32]:
    """Downscale `image` by the factor `reduction` and return it in CIELAB, [h, w, 3]."""
    return np.asarray(color.rgb2lab(np.asarray(image.reduce(reduction), np.float32) / 255))


def compute_color_difference(first: NDArray[np.float32], second: NDArray[np.float32]) -> float:
    """Return the mean CIEDE2000 difference between two CIELAB images [h, w, 3]."""
    return float(color.deltaE_ciede2000(first, second).mean())


def compute_edge_correlation(source: Image, result: Image) -> float:
    """Return Pearson's r between the Sobel gradient magnitudes of two equally sized images."""
    return float(np.corrcoef(_compute_gradient_magnitude(source), _compute_gradient_magnitude(result))[0, 1])


def _compute_gradient_magnitude(image: Image) -> NDArray[np.float32]:
    gray = np.asarray(image.convert("L"))
    gradient_x, gradient_y = (
        cv2.Sobel(gray, cv2.CV_32F, x_order, 1 - x_order, borderType=cv2.BORDER_REFLECT) for x_order in (1, 0)
    )
    return np.asarray(cv2.magnitude(gradient_x, gradient_y), np.float32).ravel()


def compute_newly_clipped_fraction(source: Image, result: Image) -> float:
    """Return the fraction of pixels clipped only in `result`: black (all channels) or white (any channel)."""
    before, after = (np.max([*map(np.asarray, image.split())], axis=0) for image in (source, result))
    new_black = (after <= BLACK_CLIP_LEVEL) & (before > BLACK_CLIP_LEVEL)
    new_white = (after >= WHITE_CLIP_LEVEL) & (before < WHITE_CLIP_LEVEL)
    return float((new_black | new_white).mean())
