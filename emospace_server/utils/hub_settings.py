"""Process-wide settings for the Hugging Face libraries, applied when EmoSpace is imported."""

import os
import sys

TIMEOUT_VARIABLES = ("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT")
# httpcore2 passes timeouts to poll() in 32-bit milliseconds, which overflow above 24 days.
MAX_TIMEOUT_S = 86_400


def configure_hub() -> None:
    """Disable telemetry and remote kernels by default, and cap the Hub's timeouts at MAX_TIMEOUT_S."""
    # With telemetry, the Hub's client goes online even to load a cached model.
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    # Otherwise transformers downloads and runs compiled kernels when a model on a GPU changes mode.
    os.environ.setdefault("USE_HUB_KERNELS", "NO")
    for name in TIMEOUT_VARIABLES:
        value = os.environ.get(name, "").strip()
        if value.isdecimal() and int(value) > MAX_TIMEOUT_S:
            os.environ[name] = str(MAX_TIMEOUT_S)
            # The Hub's client reads its variables once, and a notebook may have imported it already.
            if constants := sys.modules.get("huggingface_hub.constants"):
                setattr(constants, name, MAX_TIMEOUT_S)
