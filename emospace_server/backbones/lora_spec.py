"""A `--lora` argument: its file, its scale, and the projection that the LoRA was trained on."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, get_args

from safetensors import SafetensorError, safe_open
from torch import Tensor

from emospace_server.backbones.few_step import FewStepPreset, detect_lora_preset, get_default_lora_scale
from emospace_server.errors import InputError, ModelError

# "sphere" is a 2:1 equirectangular panorama; "dit360" is one that also needs DiT360's sampling settings.
LoraProjection = Literal["flat", "sphere", "dit360"]

PROJECTION_PATTERNS: dict[LoraProjection, re.Pattern[str]] = {
    "dit360": re.compile(r"dit[\W_]?360(?!\d)", re.I),
    "sphere": re.compile(
        r"equirect|(view|pano\w*)[\W_]?360(?!\d)|(?<!\d)360[\W_]*(redmond|pano|deg|view|°)", re.I
    ),
}
TITLE_METADATA_KEYS = ("modelspec.title", "modelspec.trigger_phrase", "ss_output_name")
# The defaults of peft and diffusers.
GENERIC_FILE_STEMS = ("adapter_model", "pytorch_lora_weights", "diffusion_pytorch_model")


@dataclass(frozen=True)
class LoraSpec:
    """A parsed `--lora` argument."""

    path: Path
    scale: float = 1.0
    projection: LoraProjection | None = None  # None infers it from the names

    @classmethod
    def parse(cls, spec: str) -> "LoraSpec":
        """Parse FILE[:SCALE][:sphere|:dit360|:flat]. A drive's colon, as in C:\\loras, is part of FILE."""
        prefix, _, suffix = spec.rpartition(":")
        projection = next(
            (name for name in get_args(LoraProjection) if prefix and name == suffix.lower()), None
        )
        spec = prefix if projection else spec
        prefix, _, suffix = spec.rpartition(":")
        if not prefix or re.search(r"[\\/]|\.safetensors$", suffix, re.IGNORECASE):
            path = Path(spec).expanduser()
            return cls(path, get_default_lora_scale(path.name), projection)
        try:
            scale = float(suffix.replace(",", "."))
        except ValueError:
            scale = math.nan
        if not math.isfinite(scale):
            raise InputError(
                f"LoRA scale must be a finite number, as in style.safetensors:0.8; got {suffix!r}"
            )
        return cls(Path(prefix).expanduser(), scale, projection)

    def read_weights(self) -> tuple[dict[str, Tensor], dict[str, str]]:
        """Return the file's tensors and header metadata, or raise ModelError if it is unreadable."""
        if self.path.suffix != ".safetensors":  # diffusers would unpickle a file with any other suffix
            raise ModelError(f"the LoRA {self.path} must be a file whose name ends in .safetensors")
        try:
            with safe_open(self.path, "pt") as file:
                return {name: file.get_tensor(name) for name in file.keys()}, file.metadata() or {}  # noqa: SIM118
        except (OSError, SafetensorError):
            reason = "is not a complete safetensors file" if self.path.exists() else "does not exist"
            raise ModelError(f"the LoRA {self.path} {reason}") from None

    @property
    def source_name(self) -> str:
        """The name of the file's repository if it is in the Hub's cache, and otherwise of its directory."""
        return next((part for part in self.path.parts if part.startswith("models--")), self.path.parent.name)

    def detect_preset(self) -> FewStepPreset | None:
        """Return the sampling settings of a step-distillation LoRA. At scale 0 it has no effect."""
        name = self.source_name if self.path.stem in GENERIC_FILE_STEMS else self.path.name
        return detect_lora_preset(name) if self.scale else None

    def detect_projection(self, metadata: dict[str, str]) -> tuple[LoraProjection, tuple[str, ...]]:
        """Return the projection, and a note if it was assumed from the file's names and header `metadata`."""
        if self.projection:
            return self.projection, ()
        file_name, titles = self.path.name, [metadata[key] for key in TITLE_METADATA_KEYS if key in metadata]
        for projection, pattern in PROJECTION_PATTERNS.items():
            if pattern.search(" ".join([self.source_name, file_name, *titles])):
                note = (
                    f"By its name, {file_name} draws whole 2:1 panoramas; if it does not, add :flat after it."
                )
                return projection, (note,)
        if self.path.stem in GENERIC_FILE_STEMS and not titles:
            return "flat", (
                f"{file_name} is run as a flat LoRA; for a panorama LoRA, add :sphere or :dit360.",
            )
        return "flat", ()
