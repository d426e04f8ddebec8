"""The prototype space (Eqs. 1-6).

Shapes use n inputs, m = 8 parents, s = 32 prototypes per parent, K = 256 prototypes, feature width d and
image feature width d_v. The paper's f, v and t are `features`, `image_features` and `text_features`.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, one_hot

from emospace_server.emotion.adapter import LowRankLinear
from emospace_server.emotion.descriptors import DESCRIPTORS_PER_PARENT, PARENTS

PROTOTYPE_COUNT = len(PARENTS) * DESCRIPTORS_PER_PARENT
RANK = 64  # dense heads for Eq. 3 would be 75M parameters at d = 384
HIDDEN_DIM = 256  # of Eq. 1's classifier, as in the paper, and of ψ
INITIAL_TEMPERATURE = 0.07  # initial value of both learned temperatures


class AttentionOutput(NamedTuple):
    """The outputs of Eqs. 5 and 6."""

    feature: Tensor  # f_fused [n, d]
    prototype: Tensor  # p_emo [n, d]
    weights: Tensor  # [n, K]: a parent's probability times the attention within it
    parents: Tensor  # [n, m]


def group_by_parent(values: Tensor, dim: int = -1) -> Tensor:
    """Unflatten dimension `dim` from K to (m, s)."""
    return torch.unflatten(values, dim, (len(PARENTS), DESCRIPTORS_PER_PARENT))


def _create_linear(weight: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], weight.shape[0], bias=False)
    layer.weight = nn.Parameter(weight)
    return layer


class PrototypeHead(nn.Module):
    """Maps [n, d] to [n, K, d] with a low-rank map scaled by each prototype's code."""

    def __init__(self, width: int, *, zero_init: bool = False) -> None:
        super().__init__()
        self.map = LowRankLinear(width, width, RANK, zero_init=zero_init)
        self.codes = nn.Parameter(torch.randn(PROTOTYPE_COUNT, RANK))

    def forward(self, features: Tensor) -> Tensor:
        return self.map.up.forward(self.map.down(features)[:, None] * self.codes)


class EmotionSpace(nn.Module):
    """The learned prototypes and the layers that attend over them. Attribute names are checkpoint keys."""

    def __init__(self, width: int, image_width: int) -> None:
        super().__init__()
        self.image_width = image_width
        self.prototypes = nn.Parameter(torch.randn(PROTOTYPE_COUNT, width))
        self.classifier = nn.Sequential(
            nn.Linear(image_width, HIDDEN_DIM, bias=False),
            nn.GELU(),
            nn.Linear(HIDDEN_DIM, len(PARENTS), bias=False),
        )
        self.fusion = _create_linear(torch.cat([torch.eye(width, image_width), torch.eye(width)], dim=1))
        self.fusion_gate = _create_linear(torch.zeros(width, image_width + width))
        self.psi = nn.Sequential(
            nn.Linear(width, HIDDEN_DIM), nn.GELU(), _create_linear(torch.zeros(width, HIDDEN_DIM))
        )
        self.offset, self.offset_gate = PrototypeHead(width, zero_init=True), PrototypeHead(width)
        self.adjacency = nn.Parameter(torch.zeros(PROTOTYPE_COUNT, PROTOTYPE_COUNT))
        self.message, self.message_gate = LowRankLinear(width, width, RANK), LowRankLinear(width, width, RANK)
        self.query, self.key, self.value = (_create_linear(torch.eye(width)) for _ in range(3))
        self.attention_gate = _create_linear(torch.zeros(width, width))
        # [between parents, within a parent]
        self.log_temperatures = nn.Parameter(torch.full((2,), math.log(INITIAL_TEMPERATURE)))
        self.shade = _create_linear(torch.zeros(3, width))

    @property
    def bank(self) -> Tensor:
        """The base prototypes, as unit vectors [K, d]."""
        return normalize(self.prototypes, dim=-1)

    def classify_image(self, image_features: Tensor) -> Tensor:
        """Eq. 1: map image features [n, d_v] to parent logits [n, m]."""
        logits: Tensor = self.classifier(image_features)
        return logits

    def fuse_features(self, image_features: Tensor, text_features: Tensor) -> Tensor:
        """Eq. 2: fuse image features [n, d_v] and text features [n, d] into unit vectors f [n, d]."""
        concatenated = torch.cat([image_features, text_features], dim=-1)
        return normalize(self.fusion_gate(concatenated).sigmoid() * self.fusion(concatenated), dim=-1)

    def project_text(self, text_features: Tensor) -> Tensor:
        """ψ: map text features [n, d] to unit vectors f [n, d], without an image."""
        return normalize(text_features + self.psi(text_features), dim=-1)

    def adapt_prototypes(self, features: Tensor) -> Tensor:
        """Eq. 3: return one adapted prototype bank per input, [n, K, d], for `features` [n, d]."""
        return torch.addcmul(self.bank, self.offset_gate(features).sigmoid(), self.offset(features))

    def propagate_messages(self, bank: Tensor) -> Tensor:
        """Eq. 4: pass messages between the prototypes of `bank` [n, K, d].

        The adjacency matrix is applied between the two low-rank factors, where it is cheapest.
        """
        message, gate = (
            layer.up(self.adjacency @ layer.down(bank)) for layer in (self.message, self.message_gate)
        )
        return torch.addcmul(bank, gate.sigmoid(), message)

    def compute_parent_logits(self, features: Tensor) -> Tensor:
        """Return logits [n, m]: scaled cosines between `features` [n, d] and the base centroids."""
        return normalize(features, dim=-1) @ compute_centroids(self.bank).T / self.log_temperatures[0].exp()

    def compute_attention(self, features: Tensor, bank: Tensor) -> Tensor:
        """Return Eq. 5's per-parent weights [n, m, s] for `features` [n, d] and `bank` [n or 1, K, d].

        W_k is applied to the query instead of the keys, which takes one product instead of K.
        """
        query = normalize(self.query(features) @ self.key.weight, dim=-1)
        cosines = torch.einsum("nd,nkd->nk", query, bank) / bank.norm(dim=-1)
        return group_by_parent(cosines.float() / self.log_temperatures[1].exp()).softmax(-1)

    def attend_prototypes(self, features: Tensor, bank: Tensor, *, hard: bool = False) -> AttentionOutput:
        """Apply Eqs. 5 and 6.

        Args:
            features: [n, d].
            bank: Prototypes [n or 1, K, d].
            hard: Keep only the most probable parent, as in the paper.
        """
        parents = self.compute_parent_logits(features).float().softmax(-1)
        if hard:
            parents = one_hot(parents.argmax(-1), len(PARENTS)).float()
        weights = (parents[..., None] * self.compute_attention(features, bank)).flatten(1)
        prototype = torch.einsum("nk,nkd->nd", weights, bank)
        return AttentionOutput(
            self.attention_gate(features).sigmoid() * self.value(prototype) + features,
            prototype,
            weights,
            parents,
        )

    def forward(self, features: Tensor, *, hard: bool = False, static: bool = False) -> AttentionOutput:
        """Apply Eqs. 3-6 to `features` [n, d].

        `static` skips Eqs. 3 and 4; see `attend_prototypes` for `hard`.
        """
        bank = (
            self.bank.expand(len(features), -1, -1)
            if static
            else self.propagate_messages(self.adapt_prototypes(features))
        )
        return self.attend_prototypes(features, bank, hard=hard)

    def compute_vad(self, features: Tensor, weights: Tensor, descriptor_vad: Tensor) -> Tensor:
        """Return valence, arousal and dominance [n, 3].

        The result is `weights` [n, K] times `descriptor_vad` [K, 3], plus a linear term in `features` [n, d]
        that models degree words such as "slightly" and "very".
        """
        return weights @ descriptor_vad + self.shade.forward(features)


def compute_centroids(bank: Tensor) -> Tensor:
    """Return the normalized mean [m, d] of each parent's prototypes in `bank` [K, d]."""
    return normalize(group_by_parent(bank, 0).mean(1), dim=-1)
