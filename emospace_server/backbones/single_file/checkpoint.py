"""Assembling a pipeline from a weights file, its siblings and the family's Hub repository."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from logging import getLogger
from pathlib import Path
from typing import Any

import diffusers
import torch
import transformers
from accelerate import init_empty_weights

from emospace_server.backbones import hub
from emospace_server.backbones.registry import (
    BACKBONE_SPECS,
    BYTES_PER_GB,
    MODEL_INDEX_FILE,
    WEIGHTS_FILE_SUFFIXES,
    WeightSizes,
)
from emospace_server.backbones.single_file.component import StoredComponent
from emospace_server.backbones.single_file.detection import DetectedModel, detect_model
from emospace_server.backbones.single_file.formats import WeightsFile
from emospace_server.backbones.single_file.layouts import COMPONENT_LAYOUTS, ComponentLayout
from emospace_server.errors import ModelError
from emospace_server.utils.files import compute_digest

DENOISER_DIRECTORIES = ("checkpoints", "diffusion_models", "unet")  # of a ComfyUI models directory


@dataclass(frozen=True)
class SingleFileCheckpoint:
    """The sources of a pipeline's components. Only headers and configuration files have been read."""

    path: Path
    detected: DetectedModel
    stored: dict[str, StoredComponent]  # by the component's name in the pipeline; the denoiser is first
    missing_bytes: dict[str, int]  # the 16-bit size of each component that comes from the Hub

    @classmethod
    def open(cls, path: Path) -> "SingleFileCheckpoint":
        """Identify the model in `path` and locate its components. It may download a few MB of configuration.

        Raises:
            ModelError: The file is unsupported, or the configuration is unavailable.
        """
        file = WeightsFile.open(path)
        detected = detect_model(file)
        layouts = COMPONENT_LAYOUTS[detected.family]
        purpose = f"{path.name} needs its family's configuration and tokenizers"
        patterns = _list_configuration_patterns(detected.family)
        directory = hub.find_cached_files(detected.repo, patterns) or hub.download_files(
            detected.repo, patterns, purpose
        )
        stored, missing_bytes = {}, {}
        for index, (name, layout) in enumerate(layouts.items()):
            model = _create_empty_model(directory, name, {} if index else detected.denoiser_config)
            if component := _find_component(file, layout, model):
                stored[name] = component
            else:
                missing_bytes[name] = 2 * model.num_parameters()
        return cls(path, detected, stored, missing_bytes)

    @property
    def denoiser(self) -> StoredComponent:
        """The transformer or UNet."""
        return next(iter(self.stored.values()))

    @property
    def weights(self) -> WeightSizes:
        """The components' sizes in memory, where quantized weights stay quantized."""
        sizes = self.missing_bytes | {name: component.loaded_bytes for name, component in self.stored.items()}
        encoder_bytes = sum(size for name, size in sizes.items() if name.startswith("text_encoder"))
        return WeightSizes(
            self.denoiser.loaded_bytes / BYTES_PER_GB,
            encoder_bytes / BYTES_PER_GB,
            sizes["vae"] / BYTES_PER_GB,
            None if self.denoiser.is_quantized else BACKBONE_SPECS[self.detected.family].fp8_fraction,
        )

    def describe_sources(self) -> str:
        """Return a sentence that names the source of each component outside `path`, or ""."""
        layouts = COMPONENT_LAYOUTS[self.detected.family]
        sources = {name: part.path.name for name, part in self.stored.items() if part.path != self.path}
        sources |= dict.fromkeys(self.missing_bytes, self.detected.repo)
        return ", ".join(f"{layouts[name].label} from {source}" for name, source in sources.items())

    def load_pipeline(self, pipeline_class: Any, dtype: torch.dtype) -> tuple[Any, str]:
        """Download any missing components, and load the pipeline into main memory. Call it once.

        Returns:
            The pipeline, and a fingerprint of the weights and settings that came from files.
        """
        variant = BACKBONE_SPECS[self.detected.family].weight_variant if self.missing_bytes else None
        directory = self._download_missing_components(variant)
        digests = b"".join(component.load(dtype) for component in self.stored.values())
        pipe = pipeline_class.from_pretrained(
            directory,
            dtype=dtype,
            variant=variant,
            use_safetensors=True,
            **{name: component.model for name, component in self.stored.items()},
            **self.detected.pipeline_config,
        )
        pipe.scheduler = pipe.scheduler.from_config(pipe.scheduler.config, **self.detected.scheduler_config)
        settings = json.dumps([self.detected.scheduler_config, self.detected.pipeline_config])
        return pipe, compute_digest(digests + settings.encode())[:16]

    def _download_missing_components(self, variant: str | None) -> Path:
        repo, family = self.detected.repo, self.detected.family
        # This also matches the index of a sharded model, NAME.safetensors.index.json.
        weights_pattern = f"*.{variant}.safetensors" if variant else "*.safetensors*"
        patterns = _list_configuration_patterns(family)
        patterns += [f"{name}/{weights_pattern}" for name in self.missing_bytes]
        if directory := hub.find_cached_files(repo, patterns):
            return directory
        labels = " and ".join(COMPONENT_LAYOUTS[family][name].label for name in self.missing_bytes)
        purpose = f"{self.path.name} needs {labels}, which {_get_models_directory(self.path)} does not have"
        size_gb = sum(self.missing_bytes.values()) / BYTES_PER_GB
        getLogger("emospace").warning("%s. Downloading %.1f GB from %s.", purpose, size_gb, repo)
        return hub.download_files(repo, patterns, purpose)


def _list_configuration_patterns(family: str) -> list[str]:
    """Return the patterns of every file of a pipeline's repository that loading needs, except the weights."""
    patterns = [MODEL_INDEX_FILE, "scheduler/*"]
    for name in COMPONENT_LAYOUTS[family]:
        patterns.append(f"{name}/config.json")
        if name.startswith("text_encoder"):
            patterns.append(f"{name.replace('text_encoder', 'tokenizer')}/*")
    return patterns


def _create_empty_model(directory: Path, name: str, overrides: dict[str, Any]) -> Any:
    """Create the component `name` of the pipeline in `directory`, with its parameters on the meta device."""
    library, class_name = json.loads((directory / MODEL_INDEX_FILE).read_bytes())[name]
    with init_empty_weights():
        if library == "transformers":
            model_class = getattr(transformers, class_name)
            return model_class(model_class.config_class.from_pretrained(directory / name))
        model_class = getattr(diffusers, class_name)
        return model_class.from_config(model_class.load_config(directory / name), **overrides)


def _find_component(file: WeightsFile, layout: ComponentLayout, model: Any) -> StoredComponent | None:
    """Return the component from `file`, or else from the largest sibling file that fits `model`."""
    for prefix in layout.prefixes:
        if file.select_tensors(prefix):
            return StoredComponent.from_file(file, prefix, layout, model)
    errors = []
    for path in _list_siblings(file.path, layout):
        try:
            return StoredComponent.from_file(WeightsFile.open(path), "", layout, model)
        except (ModelError, OSError) as error:
            errors.append(error)
    for cause in errors:
        getLogger("emospace").warning("Not used: %s.", cause)
    return None


def _list_siblings(path: Path, layout: ComponentLayout) -> Iterator[Path]:
    """Yield the files named like the component: those beside `path`, then those in its own directories."""
    subdirectories = _get_models_directory(path).iterdir()
    directories = [directory for directory in subdirectories if directory.name.lower() in layout.directories]
    for paths in (
        path.parent.iterdir(),
        (file for directory in directories for file in directory.rglob("*")),
    ):
        candidates = [
            file
            for file in paths
            if file.suffix.lower() in WEIGHTS_FILE_SUFFIXES
            and re.search(layout.file_pattern, file.stem, re.IGNORECASE)
            and not file.name.startswith(".")  # macOS adds ._ files on some drives
            and file != path
            and file.is_file()
        ]
        yield from sorted(candidates, key=lambda file: (-file.stat().st_size, file))


def _get_models_directory(path: Path) -> Path:
    """Return the ComfyUI models directory that holds `path`, or else its own directory."""
    parents = (parent.parent for parent in path.parents if parent.name.lower() in DENOISER_DIRECTORIES)
    return next(parents, path.parent)
