"""EmoSpace: say how a place should feel, and watch its panorama change."""

from pathlib import Path

from emospace_server.utils.hub_settings import configure_hub
from emospace_server.utils.torch_settings import configure_torch

configure_hub()
configure_torch()

ASSETS = Path(__file__).parent / "assets"
