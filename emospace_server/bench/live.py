"""The `live` row: from a sculpt message to its frame received, against an unoptimized in-process render."""

import io
from dataclasses import replace

import cv2
import numpy as np
from PIL import Image

from emospace_server.authoring.state import DEFAULT_RECIPE
from emospace_server.bench.server_process import run_server_process, sample_pad_point
from emospace_server.bench.timing import BenchmarkResult, time_interleaved
from emospace_server.core.config import RenderConfig
from emospace_server.core.geometry import BAND_FOV
from emospace_server.emotion.reader import Reader
from emospace_server.panorama.encoding import to_jpeg
from emospace_server.pipelines.relight.estimator import LightingEstimator
from emospace_server.pipelines.relight.pipeline import relight_view
from emospace_server.pipelines.sources import SourceImageCache

BASELINE_SIGMAS = (1.0, 0.96, 0.92, 0.8, 0.68, 0.55, 0.0)  # a final's four steps, and two more


def measure_live_frame(round_count: int = 100) -> BenchmarkResult:
    """Measure the row. The baseline also caches its source image and uses the optimized transfer."""
    served_jpegs: dict[int, bytes] = {}
    baseline_jpegs: dict[int, bytes] = {}
    with run_server_process("pocket") as server:
        estimator = replace(
            LightingEstimator.load(RenderConfig("pocket"), Reader.load()), sigmas=BASELINE_SIGMAS
        )
        source = SourceImageCache(lambda _: b"").get(DEFAULT_RECIPE)
        with server.connect_author() as client:

            def request_frame(round_index: int) -> None:
                served_jpegs[round_index] = client.sculpt(sample_pad_point(round_index)).image

            def render_baseline(round_index: int) -> None:
                recipe = DEFAULT_RECIPE.with_changes(mood=sample_pad_point(round_index))
                *_, lighting = estimator.estimate_steps(source.small_log_rgb, recipe)
                baseline_jpegs[round_index] = to_jpeg(
                    relight_view(source, source.band, BAND_FOV, lighting, recipe)
                )

            times = time_interleaved(request_frame, render_baseline, round_count, warmup_rounds=2)
    min_psnr = min(
        cv2.PSNR(_decode_jpeg(jpeg), _decode_jpeg(baseline_jpegs[index]))
        for index, jpeg in served_jpegs.items()
    )
    return BenchmarkResult(*times, "ms", {"least_psnr_db": round(min_psnr, 1)})


def _decode_jpeg(jpeg: bytes) -> np.ndarray:
    with Image.open(io.BytesIO(jpeg)) as image:
        return np.asarray(image)
