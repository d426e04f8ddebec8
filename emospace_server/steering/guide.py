"""`Guide`, the interface from a pipeline to steering: trained or untrained, schedules, AGM and ablations."""

from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch

from emospace_server.emotion.normalization import join_phrases
from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.steering import agm
from emospace_server.steering import checkpoint as checkpoints
from emospace_server.steering.hooks import manage_hooks
from emospace_server.steering.prompts import (
    PromptEmbeddings,
    PromptEncoder,
    get_overflow_notes,
    truncate_scenes,
)
from emospace_server.steering.schedules import (
    compute_conditioned_weight,
    compute_generation_weight,
    get_constant_weight,
)
from emospace_server.steering.trained import TrainedSteering
from emospace_server.steering.untrained import PromptDirections, UntrainedSteering
from emospace_server.utils.files import compute_fingerprint
from emospace_server.utils.torch_compat import enable_compile_hook_guards, reset_step_cache


class SteeringContext:
    """The steering state of one job. This base class conditions on the prompt only.

    Attributes:
        notes: Messages for the user about prompt truncation.
        schedule: Maps the noise level σ to Eq. 16's blend weight.
    """

    def __init__(self, denoiser: Any, prompt_embeddings: PromptEmbeddings, notes: tuple[str, ...]) -> None:
        self.denoiser, self.prompt_embeddings, self.notes = denoiser, prompt_embeddings, notes
        self.schedule: Callable[[float], float] = get_constant_weight
        self._cached_blend: float | None = None

    @contextmanager
    def at(self, sigma: float) -> Iterator[PromptEmbeddings]:
        """Steer one conditional denoiser call at noise level `sigma`, and yield its embeddings."""
        blend = self.schedule(sigma)
        with self._enter_step_cache(blend), self._apply_steering(blend) as prompt_embeddings:
            yield prompt_embeddings

    def _apply_steering(self, blend: float) -> AbstractContextManager[PromptEmbeddings]:
        return nullcontext(self.prompt_embeddings)

    def _enter_step_cache(self, blend: float) -> AbstractContextManager[Any]:
        """Return the context of diffusers' step cache, if that is enabled.

        The cache detects changes from the first block only, so it is reset whenever the steering changes.
        """
        if not getattr(self.denoiser, "is_cache_enabled", False):
            return nullcontext()
        if blend != self._cached_blend:
            reset_step_cache(self.denoiser)
        self._cached_blend = blend
        context: AbstractContextManager[Any] = self.denoiser.cache_context("cond")
        return context


class TrainedSteeringContext(SteeringContext):
    """Applies a trained steering checkpoint."""

    def __init__(
        self,
        unsteered: SteeringContext,
        steering: TrainedSteering,
        emotion: EmotionEmbedding,
        intensity: float,
        without: Container[str],
    ) -> None:
        super().__init__(unsteered.denoiser, unsteered.prompt_embeddings, unsteered.notes)
        self.steering, self.intensity, self.without = steering, intensity, without
        self.signals = steering.compute_mood_signals(emotion, without)

    @contextmanager
    def _apply_steering(self, blend: float) -> Iterator[PromptEmbeddings]:
        with self.steering.applied(self.denoiser, self.signals, self.intensity, blend, self.without):
            yield self.prompt_embeddings


class UntrainedSteeringContext(SteeringContext):
    """Applies prompt directions.

    If user LoRAs are loaded, the first call measures them, and Eq. 22's gain scales the intensity of later
    calls.
    """

    def __init__(self, denoiser: Any, directions: PromptDirections, intensity: float) -> None:
        super().__init__(denoiser, directions.start, directions.notes)
        self.directions, self.intensity = directions, intensity
        self._needs_measurement = "agm" not in directions.without

    @contextmanager
    def _apply_steering(self, blend: float) -> Iterator[PromptEmbeddings]:
        handles = self.directions.register_hooks(self.denoiser, self.intensity, blend)
        measurement = self._measure_lora_interference() if self._needs_measurement else nullcontext()
        with manage_hooks(handles), measurement:
            yield self.directions.compute_embeddings(self.denoiser, self.intensity, blend)

    @contextmanager
    def _measure_lora_interference(self) -> Iterator[None]:
        meter = agm.LoraInterferenceMeter(self.denoiser)
        with manage_hooks(meter.register_hooks()):
            yield
        self._needs_measurement = False
        if ratios := list(meter.get_residual_ratios()):
            self.intensity *= float(
                agm.compute_gain(self.directions.compute_relative_norm(), torch.stack(ratios).mean())
            )
            self._cached_blend = None


def format_variant_suffix(paper: bool, without: Iterable[str]) -> str:
    """Return the model id suffix for `--paper` and the ablations in `without`, such as "+paper-agm"."""
    paper_suffix = "+paper" if paper else ""
    return paper_suffix + "".join(f"-{part}" for part in sorted(without))


@dataclass(frozen=True)
class Guide:
    """Creates the steering context of each job for one denoiser."""

    name: str  # model id suffix that lists the non-default settings
    denoiser: Any
    encoder: PromptEncoder
    steering: TrainedSteering | UntrainedSteering
    paper: bool
    without: frozenset[str]

    @classmethod
    def load(
        cls,
        denoiser: Any,
        encoder: PromptEncoder,
        reader: Reader,
        *,
        backbone: str,
        checkpoint: Path | None = None,
        paper: bool = False,
        without: frozenset[str] = frozenset(),
        device: torch.device | str = "cpu",
    ) -> "Guide":
        """Create a guide, which uses trained steering if `checkpoint` is given.

        Args:
            denoiser: The transformer or UNet to steer.
            encoder: Encodes prompts for `denoiser`.
            reader: Provides the emotion space that `checkpoint` must have been trained with.
            backbone: The model id that `checkpoint` must have been trained with.
            checkpoint: A steering checkpoint, or None for untrained steering.
            paper: Use Eq. 14's schedule for text-to-image jobs.
            without: Ablations, from "tokens", "pooled", "experts", "agm" and "training".
            device: The device for the trained weights.
        """
        enable_compile_hook_guards()
        name = format_variant_suffix(paper, without)
        if checkpoint is None or "training" in without:
            return cls(name, denoiser, encoder, UntrainedSteering(encoder), paper, without)
        with torch.random.fork_rng(devices=[]):  # layer initialization would advance the caller's RNG
            steering = TrainedSteering.create_empty(reader, denoiser)
        checkpoints.load_steering(steering, checkpoint, backbone=backbone, space=reader.fingerprint).to(
            device
        )
        steering.experts.to(denoiser.dtype)
        return cls(
            f"+steering:{compute_fingerprint(checkpoint)}{name}", denoiser, encoder, steering, paper, without
        )

    @torch.no_grad()
    def towards(
        self,
        emotion: EmotionEmbedding,
        intensity: float,
        scene: str,
        prompt_suffix: str = "",
        *,
        conditioned: bool = False,
        steered: bool = True,
    ) -> SteeringContext:
        """Return the steering context for one job.

        Args:
            emotion: The target mood.
            intensity: Scale of every pathway. At 0, the denoiser is unmodified.
            scene: The scene prompt.
            prompt_suffix: Mood text from prompt refinement. Its effect also scales with `intensity`.
            conditioned: Whether the job starts from an image, which selects Eq. 15's schedule.
            steered: If False, condition only on the prompt, including the full suffix.
        """
        if not steered or intensity == 0:
            return self._create_prompt_context(scene, prompt_suffix, suffix_weight=0.0 if steered else 1.0)
        context: SteeringContext
        if isinstance(self.steering, UntrainedSteering):
            directions = self.steering.compute_directions(
                emotion, intensity, scene, prompt_suffix, self.without
            )
            context = UntrainedSteeringContext(self.denoiser, directions, intensity)
        else:
            unsteered = self._create_prompt_context(scene, prompt_suffix, suffix_weight=min(intensity, 1))
            context = TrainedSteeringContext(unsteered, self.steering, emotion, intensity, self.without)
        if conditioned or self.paper:
            context.schedule = compute_conditioned_weight if conditioned else compute_generation_weight
        return context

    def _create_prompt_context(self, scene: str, prompt_suffix: str, suffix_weight: float) -> SteeringContext:
        """Interpolate the embeddings from `scene` (`suffix_weight` 0) to `scene` with the suffix (1)."""
        token_limits = self.encoder.token_limits
        prompt_suffix = prompt_suffix if suffix_weight else ""
        suffixes = [token_limit.truncate_to_half(prompt_suffix) for token_limit in token_limits]
        scenes, notes = truncate_scenes(token_limits, scene, suffixes)
        scene_prompt = (scene,) * len(token_limits)
        full_prompt = (
            tuple(join_phrases(truncated, prompt_suffix) for truncated in scenes)
            if prompt_suffix
            else scene_prompt
        )
        notes = notes or get_overflow_notes(token_limits, full_prompt)
        if full_prompt == scene_prompt or suffix_weight == 1:
            return SteeringContext(self.denoiser, self.encoder.encode_prompts([full_prompt]), notes)
        embeddings = self.encoder.encode_prompts([scene_prompt, full_prompt])
        return SteeringContext(
            self.denoiser,
            PromptEmbeddings(*(tensor[:1].lerp(tensor[1:], suffix_weight) for tensor in embeddings)),
            notes,
        )
