"""The network that maps an emotion to the signals of the three pathways (Eqs. 9-13 and 17)."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn

TOKEN_COUNT, EXPERT_COUNT = 4, 2  # one expert each for positive and negative valence
HIDDEN_DIM = 512
MAX_TOKEN_OFFSET = 1.5
POOLED_SCALE = 0.5
TOKEN_PERTURBATION_SCALE, RESIDUAL_PERTURBATION_SCALE = 3.0, 0.5
PERTURBATION_CAP = 0.2  # fraction of the perturbed signal's RMS
VALENCE_ROUTING_PRIOR = torch.tensor([1.0, -1.0])  # initial routing logits per unit of valence


@dataclass(frozen=True)
class SteeringSignals:
    """The steering inputs for a batch of emotions, at intensity 1."""

    tokens: Tensor  # [n, TOKEN_COUNT, token_width], offset from the pad embedding
    pooled: Tensor  # [n, pooled_width]
    routes: Tensor  # [n, block_count, EXPERT_COUNT]
    perturbation: Tensor  # [n, block_count, residual_width], before capping


def apply_perturbation(signal: Tensor, perturbation: Tensor) -> Tensor:
    """Eq. 17: add `perturbation` to `signal` [n, tokens, width], capped by each sample's RMS."""

    def compute_rms(values: Tensor) -> Tensor:
        return (values.float().square().mean((-2, -1), keepdim=True) + 1e-12).sqrt()

    scale = (PERTURBATION_CAP * compute_rms(signal) / compute_rms(perturbation)).clamp(max=1)
    return signal + (scale * perturbation).to(signal.dtype)


def _create_head(feature_dim: int, output_dim: int, hidden_dim: int = HIDDEN_DIM) -> nn.Sequential:
    """Create an MLP with a zero output layer, so that training starts from the unsteered backbone."""
    output_layer = nn.Linear(hidden_dim, output_dim)
    nn.init.zeros_(output_layer.weight)
    nn.init.zeros_(output_layer.bias)
    return nn.Sequential(nn.Linear(feature_dim, hidden_dim), nn.SiLU(), output_layer)


class SignalInjector(nn.Module):
    """Computes `SteeringSignals` from emotion features."""

    def __init__(
        self,
        feature_dim: int,
        prototype_count: int,
        token_width: int,
        pooled_width: int,
        block_count: int,
        residual_width: int,
    ) -> None:
        """`residual_width` is the largest output width among the perturbed layers."""
        super().__init__()
        self.to_tokens = _create_head(feature_dim, TOKEN_COUNT * token_width)
        self.token_gate = nn.Linear(feature_dim, TOKEN_COUNT * token_width)
        self.to_pooled = _create_head(feature_dim, pooled_width)
        self.to_routes = _create_head(feature_dim, block_count * (2 * EXPERT_COUNT + 1), hidden_dim=64)
        self.token_perturbations = nn.Parameter(torch.zeros(prototype_count, TOKEN_COUNT, token_width))
        self.residual_perturbations = nn.Parameter(torch.zeros(prototype_count, block_count, residual_width))

    def forward(self, feature: Tensor, weights: Tensor, valence: Tensor) -> SteeringSignals:
        """Compute the signals for a batch of emotions.

        Args:
            feature: f_fused [n, feature_dim], scaled to unit variance.
            weights: Prototype weights [n, prototype_count].
            valence: [n] in [-1, 1].
        """
        return SteeringSignals(
            tokens=self.compute_tokens(feature, weights),
            pooled=POOLED_SCALE * self.to_pooled(feature),  # Eq. 10
            routes=self.compute_routes(feature, valence),
            perturbation=RESIDUAL_PERTURBATION_SCALE
            * torch.tensordot(weights, self.residual_perturbations, 1),
        )

    def compute_tokens(self, feature: Tensor, weights: Tensor) -> Tensor:
        """Eqs. 9 and 17: return token offsets [n, TOKEN_COUNT, token_width].

        Perturbations are blended by prototype weight, so the result is continuous in the mood.
        """
        gated = (self.token_gate(feature).sigmoid() * self.to_tokens(feature)).unflatten(1, (TOKEN_COUNT, -1))
        perturbation = TOKEN_PERTURBATION_SCALE * torch.tensordot(weights, self.token_perturbations, 1)
        return apply_perturbation(gated, perturbation).clamp(-MAX_TOKEN_OFFSET, MAX_TOKEN_OFFSET)

    def compute_routes(self, feature: Tensor, valence: Tensor) -> Tensor:
        """Eqs. 11-13: return expert weights times the block scale, [n, block_count, EXPERT_COUNT]."""
        per_block = self.to_routes(feature).unflatten(1, (-1, 2 * EXPERT_COUNT + 1))
        logits, shift, scale = per_block.split([EXPERT_COUNT, EXPERT_COUNT, 1], dim=-1)
        prior = valence[:, None, None] * VALENCE_ROUTING_PRIOR.to(valence)
        routed: Tensor = (logits + prior + 0.1 * shift.tanh()).softmax(-1) * (1 + 0.1 * scale.tanh())
        return routed
