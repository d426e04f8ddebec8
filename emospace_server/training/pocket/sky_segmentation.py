"""Sky segmentation without labels."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from PIL import Image
from torch import Tensor
from transformers import AutoModel

from emospace_server.emotion.encoders import load_pretrained
from emospace_server.emotion.image_encoder import IMAGE_ENCODER, normalize_images
from emospace_server.panorama.color import compute_luminance, image_to_log_rgb
from emospace_server.pipelines.relight import transfer
from emospace_server.training.loop import create_cpu_autocast

PATCH_ROWS, PATCH_COLUMNS, PATCH_SIZE = 14, 28, 14
RIDGE_PENALTY = 0.3  # high, so that the probe learns sky and not just smoothness


@torch.no_grad()
def segment_skies(photos: Sequence[Image.Image]) -> Tensor:
    """Return soft sky masks [n, 1, h, w] in [0, 1] for photos of equal size.

    Smooth, bright patches near the top are pseudo-labeled as sky, and rough or low patches as land. A linear
    probe on DINOv2 features is fitted to these labels, and a guided filter aligns its output with the edges.
    """
    log_rgb = torch.stack([image_to_log_rgb(photo) for photo in photos])
    log_luminance = compute_luminance(log_rgb)
    roughness = F.adaptive_avg_pool2d(
        (log_luminance - transfer.blur_planes(log_luminance, 1)).abs(), (PATCH_ROWS, PATCH_COLUMNS)
    )
    brightness = F.adaptive_avg_pool2d(
        log_luminance - log_luminance.mean((2, 3), keepdim=True), (PATCH_ROWS, PATCH_COLUMNS)
    )
    row_position = torch.linspace(0, 1, PATCH_ROWS)[:, None]
    is_sky = ((row_position < 0.5) & (roughness < 0.025) & (brightness > 0)).flatten()
    is_land = (
        (row_position > 0.75) | ((row_position > 0.25) & (roughness > 0.08) & (brightness < 0))
    ).flatten()

    features = _extract_patch_features(photos).flatten(0, 1)
    labeled_features, targets = features[is_sky | is_land], is_sky[is_sky | is_land].float() - 0.5
    probe = torch.linalg.solve(
        labeled_features.T @ labeled_features
        + RIDGE_PENALTY * len(labeled_features) * torch.eye(labeled_features.shape[1]),
        labeled_features.T @ targets,
    )
    coarse = (features @ probe).view(-1, 1, PATCH_ROWS, PATCH_COLUMNS)
    masks = torch.sigmoid(16 * F.interpolate(coarse + 0.08, log_rgb.shape[2:], mode="bilinear"))
    for _ in range(2):
        fitted = [
            transfer.apply_affine_maps(transfer.fit_guided_filter(guide, mask, 4, 0.01), guide)
            for guide, mask in zip(log_rgb, masks, strict=True)
        ]
        masks = (2 * torch.stack(fitted) - 0.5).clamp(0, 1)
    return masks


def _extract_patch_features(photos: Sequence[Image.Image]) -> Tensor:
    encoder = load_pretrained(AutoModel, IMAGE_ENCODER).eval()
    pixels = normalize_images(photos, (PATCH_COLUMNS * PATCH_SIZE, PATCH_ROWS * PATCH_SIZE))
    with create_cpu_autocast():
        batches = [encoder(batch).last_hidden_state[:, 1:] for batch in pixels.split(8)]
    return F.pad(torch.cat(batches).float(), (0, 1), value=10.0)
