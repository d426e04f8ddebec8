"""Process-wide settings that must precede the import of torch. It does not import torch."""

import logging
import os

from platformdirs import user_cache_path

# With torchao installed, these warn on every import about features that EmoSpace does not use.
TORCHAO_IMPORT_LOGGERS = ("diffusers.quantizers.torchao.torchao_quantizer", "torch.utils._pytree")


def configure_torch() -> None:
    """Keep compiled code in the user's cache, which outlasts a restart, and silence torchao's import."""
    os.environ.setdefault("TORCHINDUCTOR_CACHE_DIR", str(user_cache_path("emospace") / "inductor"))
    for name in TORCHAO_IMPORT_LOGGERS:
        logging.getLogger(name).setLevel(logging.ERROR)
