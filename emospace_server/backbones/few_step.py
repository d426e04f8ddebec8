"""Recognition of step-distilled models and LoRAs by their names. Their weights do not identify them."""

import re
from dataclasses import dataclass

from emospace_server.errors import ModelError

MAX_DISTILLED_STEPS = 16
METHOD_PATTERN = re.compile(r"turbo|lightning|hyper(?![a-z])|hyper(sd|flux)|dmd2", re.I)
STEP_COUNT_PATTERN = re.compile(r"(?<!\d)([1-9]\d?)[\W_]?step", re.I)
# The releases whose names have no step count.
SDXL_TURBO_PATTERN = re.compile(r"(?<![a-z])sd[\W_]?xl[\W_]?turbo", re.I)
FLUX_TURBO_PATTERN = re.compile(r"flux[\W_]?1?[\W_]?turbo", re.I)
HYPER_FLUX_PATTERN = re.compile(r"hyper[\W_]?flux[\W_]?1[\W_]?dev[\W_]?\d+steps[\W_]?lora", re.I)
HYPER_FLUX_LORA_SCALE = 0.125  # from its model card
HYPER_ONE_STEP_UNET_PATTERN = re.compile(r"hyper[\W_]?sdxl[\W_]?1step[\W_]?unet", re.I)


@dataclass(frozen=True)
class FewStepPreset:
    """The default sampling settings of a step-distilled model or LoRA."""

    name: str  # the name that it was recognized by
    steps: int
    guidance_scale: float | None = 1.0  # classifier-free; None keeps the family's
    band_size: tuple[int, int] | None = None
    predicts_sample: bool = False  # whether the UNet outputs the clean latent instead of the noise


def detect_lora_preset(name: str) -> FewStepPreset | None:
    """Return the preset for a LoRA's `name`. A word such as "lightning" is not enough: it can be a style."""
    match = STEP_COUNT_PATTERN.search(name)
    if match and METHOD_PATTERN.search(name) and int(match[1]) <= MAX_DISTILLED_STEPS:
        keeps_guidance = re.search(r"steps[\W_]cfg", name, re.I)  # as in Hyper-SDXL-8steps-CFG-lora
        return FewStepPreset(name, int(match[1]), None if keeps_guidance else 1.0)
    if FLUX_TURBO_PATTERN.search(name):
        return FewStepPreset(name, 8)
    return FewStepPreset(name, 4) if SDXL_TURBO_PATTERN.search(name) else None


def detect_model_preset(name: str) -> FewStepPreset | None:
    """Return the preset for the `name` of a model's file, directory or repository."""
    if HYPER_ONE_STEP_UNET_PATTERN.search(name):
        raise ModelError(
            f"{name} is Hyper-SDXL's one-step UNet, which needs a scheduler of its own; "
            "use --model sdxl with a Hyper-SDXL LoRA"
        )
    if re.search(r"lightning[\W_]1step.*x0", name, re.I):
        return FewStepPreset(name, 1, predicts_sample=True)
    if SDXL_TURBO_PATTERN.search(name):  # it is trained at 512×512, which has as many pixels
        return FewStepPreset(name, 4, band_size=(1024, 256))
    if preset := detect_lora_preset(name):
        return preset
    # A fine-tune that has a distillation LoRA merged in, usually below its full scale.
    return FewStepPreset(name, 8, 2.0) if METHOD_PATTERN.search(name) else None


def get_default_lora_scale(name: str) -> float:
    """Return the scale of the LoRA `name` when `--lora` gives none."""
    return HYPER_FLUX_LORA_SCALE if HYPER_FLUX_PATTERN.search(name) else 1.0
