"""Photos whose matte is known, and a network that recognizes their classes coarsely, by color."""

import cv2
import numpy as np
from PIL import Image

from emospace_server.core.geometry import SPHERE_FOV, Placement
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.atmosphere.photo.channels import CELL_SIZE, Channel

SIZE = (896, 448)
GROUND_COLOR, WATER_COLOR = (150, 120, 80), (40, 130, 130)
# Regions of the photo, as (rows, columns).
POLE = np.s_[120:224, 300:301]
WALL = np.s_[130:224, 500:600]
TREE = np.s_[150:224, 100:180]
GAP = np.s_[160:164, 130:134]
SHADOW = np.s_[250:290, 640:760]
POST = np.s_[215:232, 560:563]  # in front of the wall
LAKE = np.s_[240:330, 250:450]


def create_pixels(horizon_row=224):
    """Return a blue sky over textured ground."""
    width, height = SIZE
    rows = np.linspace(0, 1, height)[:, None, None]
    pixels = np.broadcast_to((70, 130, 220) + rows * (120, 90, 30), (height, width, 3)).copy()
    noise = np.random.default_rng(0).uniform(0.9, 1.1, (height - horizon_row, width, 1))
    pixels[horizon_row:] = noise * GROUND_COLOR
    return pixels.round().astype(np.uint8)


def create_sphere():
    """Return a sphere with each of the regions above."""
    pixels = create_pixels()
    gap = pixels[GAP].copy()
    pixels[POLE], pixels[WALL], pixels[TREE], pixels[LAKE] = 30, 225, (35, 60, 20), WATER_COLOR
    pixels[GAP], pixels[POST] = gap, (20, 20, 40)
    pixels[SHADOW] = pixels[SHADOW] * (0.42, 0.48, 0.58)
    pixels[180:224, :12] = pixels[180:224, -12:] = (35, 60, 20)  # a bush on the seam
    return Panorama.from_image(Image.fromarray(pixels), Placement(fov=SPHERE_FOV))


def predict_by_color(pixels):
    """Predict cells that are blurred, so that they miss the pole and the gap and round the wall's corners."""
    red, green, blue = np.moveaxis(pixels.astype(int), -1, 0)
    sky, water = (blue > red + 50) & (blue > 190), (green > red + 60) & (blue < 190)
    prediction = np.zeros((*sky.shape, len(Channel)), np.float32)
    prediction[..., Channel.SKY], prediction[..., Channel.WATER] = sky, water
    prediction[..., Channel.GROUND] = (red > green) & (green > blue)
    prediction[..., Channel.FOLIAGE] = (green > red + 15) & (green > blue + 15)
    prediction[..., Channel.STRUCTURE] = (red == green) & (green == blue)
    prediction[..., Channel.LOG_DISTANCE] = 3
    return cv2.GaussianBlur(prediction, (0, 0), 5)[CELL_SIZE // 2 :: CELL_SIZE, CELL_SIZE // 2 :: CELL_SIZE]


def predict_interior(pixels):
    """Predict an interior whose ceiling is partly mistaken for sky, and whose windows are on the left."""
    prediction = np.zeros_like(predict_by_color(pixels))
    prediction[:2, :, Channel.SKY] = prediction[..., Channel.INTERIOR] = 1
    prediction[..., Channel.WINDOW] = np.linspace(1, 0, prediction.shape[1]) > 0.4
    return prediction
