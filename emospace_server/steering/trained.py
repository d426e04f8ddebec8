"""Trained steering, applied through forward hooks to an unmodified diffusers denoiser of any family."""

from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.steering import agm
from emospace_server.steering.experts import DEFAULT_RANK, RoutedExperts
from emospace_server.steering.hooks import (
    manage_hooks,
    require_backward_in_context,
    validate_unfused_projections,
)
from emospace_server.steering.injector import SignalInjector, SteeringSignals, apply_perturbation
from emospace_server.steering.targets import HookHandles, SteeringTargets, get_steering_targets


class TrainedSteering(nn.Module):
    """The trainable steering parameters for one frozen denoiser. It keeps no reference to the denoiser."""

    pad: Tensor

    def __init__(self, denoiser: nn.Module, feature_dim: int, prototype_count: int) -> None:
        super().__init__()
        targets = get_steering_targets(denoiser)
        layers = [layer for _, _, layer in targets.iter_layers()]
        residual_width = max(
            layer.out_features for _, name, layer in targets.iter_layers() if name == targets.layer_names[-1]
        )
        self.injector = SignalInjector(
            feature_dim,
            prototype_count,
            targets.token_width,
            targets.pooled_width,
            len(targets.blocks),
            residual_width,
        )
        self.experts = nn.ModuleList(RoutedExperts(layer.in_features, layer.out_features) for layer in layers)
        self.agm = agm.AffectModulation(feature_dim, len(targets.blocks))
        self.register_buffer("pad", torch.zeros(targets.token_width))

    @classmethod
    def create_for_training(
        cls, reader: Reader, denoiser: Any, pad: Tensor | None = None, rank: int = DEFAULT_RANK
    ) -> "TrainedSteering":
        """Create an untrained module whose tokens start at the pad embedding.

        Zero tokens would change the image and receive very large gradients.

        Args:
            reader: Determines the input dimensions.
            denoiser: The model to steer.
            pad: The text encoder's embedding [width] of the padding token. None means zeros, as for pocket.
            rank: The rank of each expert.
        """
        steering = cls.create_empty(reader, denoiser)
        steering.resize_experts(rank)
        if pad is None:
            pad = torch.zeros(denoiser.config.get("joint_attention_dim", len(steering.pad)))
        with torch.no_grad():
            steering.pad.copy_(
                get_steering_targets(denoiser).project_text(pad.to(denoiser.device, denoiser.dtype))
            )
        return steering

    @classmethod
    def create_empty(cls, reader: Reader, denoiser: nn.Module) -> "TrainedSteering":
        """Create a module to load a checkpoint into, without running `denoiser`, which may be offloaded."""
        sample_emotion = reader.read("awe")
        return cls(denoiser, len(sample_emotion.feature), len(sample_emotion.weights))

    def resize_experts(self, rank: int) -> None:
        """Replace the experts with untrained ones of rank `rank`, unless they already have that rank."""
        for index, experts in enumerate(self.experts):
            assert isinstance(experts, RoutedExperts)
            if experts.rank != rank:
                self.experts[index] = RoutedExperts(experts.in_features, experts.out_features, rank).to(
                    self.pad
                )

    def forward(self, emotions: Sequence[EmotionEmbedding], without: Container[str] = ()) -> SteeringSignals:
        """Compute the signals for a batch of emotions. AGM is skipped if `without` contains "agm"."""
        fields = zip(*((emotion.feature, emotion.weights, emotion.vad) for emotion in emotions), strict=True)
        feature, weights, vad = (torch.stack(field).to(self.pad) for field in fields)
        feature = feature * feature.shape[1] ** 0.5  # rescale from about unit norm to about unit variance
        signals: SteeringSignals = self.injector(feature, weights, vad[:, 0])
        if "agm" in without:
            return signals
        token_scale, pooled_scale, block_scale = self.agm.compute_pathway_scales(vad).split(1, dim=1)
        return SteeringSignals(
            token_scale[..., None] * signals.tokens,
            pooled_scale * signals.pooled,
            (block_scale * self.agm.compute_block_scales(feature, vad))[..., None] * signals.routes,
            signals.perturbation,
        )

    def compute_mood_signals(
        self, emotion: EmotionEmbedding, without: Container[str] = ()
    ) -> SteeringSignals:
        """Compute the signals for one mood, with batch size 1.

        A mix is the weighted sum of its parts' signals, because the nonlinear heads would favor the part with
        the larger weight.
        """
        emotions, fractions = zip(*(emotion.parts or [(emotion, 1.0)]), strict=True)
        weights, part_signals = torch.tensor([fractions]).to(self.pad), self(emotions, without)
        return SteeringSignals(
            *(torch.tensordot(weights, signal, 1) for signal in vars(part_signals).values())
        )

    @contextmanager
    def applied(
        self,
        denoiser: nn.Module,
        signals: SteeringSignals,
        intensity: float | Tensor = 1.0,
        blend: float = 1.0,
        without: Container[str] = (),
    ) -> Iterator[None]:
        """Steer `denoiser` for the duration of the context.

        Args:
            denoiser: The model to hook.
            signals: The output of `forward` or `compute_mood_signals`.
            intensity: A scalar, or a tensor [n] with one value per sample. A scalar 0 registers no hooks.
            blend: Eq. 16's w, the weight of the experts' residual.
            without: Ablations, from "tokens", "pooled", "experts" and "agm".
        """
        if not isinstance(intensity, Tensor) and intensity == 0:
            yield
            return
        # Use a tensor: each new Python scalar would recompile the compiled blocks.
        scale = torch.as_tensor(intensity).to(self.pad).view(-1, 1, 1)
        targets = get_steering_targets(denoiser)
        validate_unfused_projections(targets.blocks)

        def register_hooks() -> HookHandles:
            # an offset from the pad, because LayerNorm would cancel a plain scale
            if "tokens" not in without:
                yield from targets.register_token_hooks(self.pad + scale * signals.tokens)
            if "pooled" not in without:
                yield from targets.register_pooled_hooks(scale[:, 0] * signals.pooled)
            if blend and "experts" not in without:
                yield from self._register_expert_hooks(
                    targets, signals, scale * blend, compensate_loras="agm" not in without
                )

        with manage_hooks(register_hooks()), require_backward_in_context(denoiser):
            yield

    def _register_expert_hooks(
        self, targets: SteeringTargets, signals: SteeringSignals, weight: Tensor, *, compensate_loras: bool
    ) -> HookHandles:
        for experts, (block_index, name, layer) in zip(self.experts, targets.iter_layers(), strict=True):
            is_last_layer = name == targets.layer_names[-1]
            perturbation = (
                signals.perturbation[:, block_index, None, : layer.out_features] if is_last_layer else None
            )
            captured: dict[str, Tensor] = {}
            if compensate_loras:
                yield from agm.register_base_output_hook(layer, captured)
            yield layer.register_forward_hook(
                partial(
                    _add_expert_residual,
                    experts,
                    signals.routes[:, block_index],
                    perturbation,
                    weight,
                    captured,
                )
            )


def _add_expert_residual(
    experts: nn.Module,
    routes: Tensor,
    perturbation: Tensor | None,
    weight: Tensor,
    captured: dict[str, Tensor],
    _: nn.Module,
    inputs: tuple[Tensor],
    output: Tensor,
) -> Tensor:
    """Forward hook that adds the experts' residual by Eqs. 13, 17, 23 and 16, in that order."""
    residual = experts(inputs[0], routes)
    if perturbation is not None:
        residual = apply_perturbation(residual, perturbation)
    if "base" in captured:
        weight = weight * agm.compute_gain(
            agm.compute_sample_norms(residual), agm.compute_sample_norms(output - captured.pop("base"))
        )
    return torch.addcmul(output, residual.to(output.dtype), weight.to(output.dtype))
