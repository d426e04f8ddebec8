"""Assembling a `DiffusionPipeline` from the model options."""

from contextlib import suppress
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from safetensors import SafetensorError, safe_open

from emospace_server.backbones import hub, loading
from emospace_server.backbones.acceleration import place_backbone
from emospace_server.backbones.base import Backbone
from emospace_server.backbones.few_step import FewStepPreset, detect_model_preset
from emospace_server.backbones.flux import CONTROL_GUIDANCE_SCALE, FluxBackbone
from emospace_server.backbones.lora import LoadedLoras, load_loras
from emospace_server.backbones.lora_spec import LoraSpec
from emospace_server.backbones.memory import DeviceInfo, translate_oom_errors
from emospace_server.backbones.registry import PRETRAINED_MODELS
from emospace_server.backbones.sampling_settings import (
    SamplingSettings,
    apply_options,
    apply_preset,
    validate_band_size,
)
from emospace_server.core.config import RenderConfig
from emospace_server.emotion.reader import Reader
from emospace_server.errors import InputError
from emospace_server.panorama.decoding import read_image_file
from emospace_server.panorama.projection import Panorama
from emospace_server.pipelines.diffusion.generator import PanoramaGenerator
from emospace_server.pipelines.diffusion.pipeline import DiffusionPipeline
from emospace_server.pipelines.diffusion.sampler import DiffusionSampler
from emospace_server.pipelines.sources import Coverage, Previewer, SourceImage, SourceImageCache
from emospace_server.steering.guide import Guide
from emospace_server.utils.files import compute_digest

EXTRAPOLATION_NOTICE = "With --fast it forecasts about half of its steps, which changes the picture"
UNVERIFIED_STEERING_NOTICE = "The steering was trained on {}; a GGUF file cannot be checked against that"
# From DiT360's inference script.
DIT360_TRIGGER_SENTENCE, DIT360_GUIDANCE_SCALE = "This is a panorama.", 2.8


def load_diffusion_pipeline(
    config: RenderConfig, reader: Reader, sources: SourceImageCache, previewer: Previewer
) -> DiffusionPipeline:
    """Load the backbone, LoRAs, control image and steering that `config` names.

    The control image and LoRA files are validated first, because loading the backbone may start a download.
    """
    control_data = read_image_file(config.control)[0] if config.control else None
    control = (
        SourceImage.from_loader(cache(partial(Panorama.from_bytes, control_data)), "")
        if control_data
        else None
    )
    validate_band_size(config.size)
    preset = _detect_preset(config)
    loaded = loading.load_with_offload_plan(config.model, DeviceInfo.detect(), config.exact or config.paper)
    backbone = loaded.backbone
    pretrained = PRETRAINED_MODELS[backbone.kind]
    loras = load_loras(backbone.pipe, config.loras)
    if loras.has_control and not control:
        raise InputError("a control LoRA needs its depth or edge image; give it with --control")
    if control and not (loras.has_control or backbone.supports_reference_images):
        raise InputError(
            f"--control needs klein, or FLUX.1 with a control LoRA in --lora; got {backbone.kind}"
        )
    _set_lora_guidance(backbone, loras)
    default_settings = SamplingSettings.from_backbone(backbone)
    if preset:
        apply_preset(backbone, preset)
    apply_options(backbone, config)
    settings = SamplingSettings.from_backbone(backbone)
    steering_backbone_name = _get_steering_backbone_name(loaded, config.steering)
    with translate_oom_errors():
        acceleration = place_backbone(backbone, loaded.offload_plan, fast=config.fast, exact=config.exact)
        guide = Guide.load(
            backbone.denoiser,
            backbone,
            reader,
            backbone=steering_backbone_name,
            checkpoint=config.steering,
            paper=config.paper,
            without=config.without,
            device=backbone.device,
        )
    # The forecast's computed steps are chosen for the model's own step count.
    can_extrapolate = pretrained.allows_extrapolation and settings.steps == default_settings.steps
    sampler = DiffusionSampler(backbone, extrapolates=config.fast and can_extrapolate)

    model_id = backbone.name + loaded.id_suffix + loras.name
    title = backbone.kind if config.model == backbone.kind else f"{backbone.kind} from {config.model}"
    sentences = [f"{title}, {acceleration.plan}", *loaded.notes, *acceleration.notices]
    if control_data:
        model_id += f"+control:{compute_digest(control_data)[:16]}"
    if config.space:
        model_id += f"+space:{reader.fingerprint}"
    if settings != default_settings:
        model_id += settings.format_id_suffix(default_settings)
        reason = f"By its name, {preset.name} is distilled for few steps. " if preset else ""
        sentences.append(f"{reason}It runs with {settings}")
    if acceleration.plan.fp8:
        model_id += "+fp8"
    if acceleration.uses_float8:
        model_id += "+fp8mm"
    if sampler.extrapolates:
        model_id += "+forecast"
        sentences.append(EXTRAPOLATION_NOTICE)
    if steering_backbone_name != backbone.name:
        sentences.append(UNVERIFIED_STEERING_NOTICE.format(steering_backbone_name))
    if pretrained.license_notice:
        sentences.append(pretrained.license_notice)
    sentences += [note.rstrip(".") for note in loras.notes]
    min_coverage = Coverage.BAND if loras.projection == "flat" else Coverage.SPHERE
    generator = PanoramaGenerator(sampler, guide, reader, control, min_coverage)
    if loras.projection == "dit360":
        generator = _configure_dit360(generator)
    return DiffusionPipeline(
        generator, previewer, sources, model_id + guide.name, ". ".join(sentences), acceleration
    )


def _detect_preset(config: RenderConfig) -> FewStepPreset | None:
    """Validate the LoRA files, and return the preset of the first few-step LoRA, or else of the model."""
    specs = [LoraSpec.parse(lora_spec) for lora_spec in config.loras]
    for spec in specs:
        spec.read_weights()
    model_preset = detect_model_preset(hub.get_display_name(config.model))
    return next(filter(None, (spec.detect_preset() for spec in specs)), model_preset)


def _set_lora_guidance(backbone: Backbone, loras: LoadedLoras) -> None:
    """Set the embedded guidance that a control LoRA or DiT360 is published with."""
    if isinstance(backbone, FluxBackbone):
        if loras.has_control:
            backbone.embedded_guidance = CONTROL_GUIDANCE_SCALE
        elif loras.projection == "dit360":
            backbone.embedded_guidance = DIT360_GUIDANCE_SCALE


def _get_steering_backbone_name(loaded: loading.LoadedModel, checkpoint: Path | None) -> str:
    """Return the backbone name that `checkpoint` must record.

    GGUF quantization changes the fingerprint, so a GGUF denoiser accepts any checkpoint of its kind.
    """
    if checkpoint and loaded.is_gguf:
        with (
            suppress(OSError, SafetensorError),
            safe_open(checkpoint, "pt") as file,
        ):  # `Guide.load` reports it
            name: str = (file.metadata() or {}).get("backbone", "")
            if name.startswith(f"{loaded.backbone.kind}:"):
                return name
    return loaded.backbone.name


def _configure_dit360(generator: PanoramaGenerator) -> PanoramaGenerator:
    """Use the prefix and token wrapping that the DiT360 LoRA is published with."""
    backbone = generator.sampler.backbone
    if not isinstance(backbone, FluxBackbone):
        raise InputError(
            f"DiT360 is a FLUX.1 LoRA, but the model is {backbone.kind}; add :sphere after --lora"
        )
    sampler = replace(generator.sampler, predict_wrapped=backbone.predict_wrapped)
    return replace(generator, sampler=sampler, trigger_sentence=DIT360_TRIGGER_SENTENCE)
