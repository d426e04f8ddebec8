"""The loss of Eq. 7. The paper gives the names and weights of its six terms; the formulas are EmoSpace's.

Shapes: n examples, K prototypes, d embedding dimensions.
"""

import torch
from torch import Tensor
from torch.nn.functional import cosine_similarity, normalize, relu

from emospace_server.emotion.space import (
    INITIAL_TEMPERATURE,
    AttentionOutput,
    EmotionSpace,
    compute_centroids,
    group_by_parent,
)
from emospace_server.training.space.examples import EmotionTarget

LOSS_WEIGHTS = {"main": 1.0, "con": 0.5, "div": 0.1, "dist": 0.1, "intra": 0.5, "inter": 0.3}
MIN_PROTOTYPE_DISTANCE = 0.8  # between unit prototypes; equals a cosine of 0.68
MAX_SIBLING_COSINE = 0.5  # within a group
MAX_CENTROID_COSINE = 0.1  # between groups
VAD_LOSS_WEIGHT = 12.0  # scales a squared error of about 0.05 to the magnitude of the cross-entropies
LOG_EPSILON = 1e-30  # smaller than any probability that the temperatures allow


def compute_cross_entropy(probabilities: Tensor, target: Tensor) -> Tensor:
    """Return the mean cross-entropy over the rows of `target` [n, classes] that are not all zero."""
    return -(target * (probabilities + LOG_EPSILON).log()).sum() / target.sum().clamp_min(1)


def compute_main_loss(attended: AttentionOutput, target: EmotionTarget) -> Tensor:
    """Return L_main: cross-entropy of the parent (by centroid) and, where labeled, the descriptor (Eq. 5)."""
    return compute_cross_entropy(attended.parents, target.parents) + compute_cross_entropy(
        attended.weights, target.weights
    )


def compute_contrastive_loss(features: Tensor, prototype: Tensor, bank: Tensor, parents: Tensor) -> Tensor:
    """Return L_con: InfoNCE with the parent's prototypes as positives, plus a term pulling p_emo toward f.

    Args:
        features: f [n, d].
        prototype: p_emo [n, d].
        bank: Prototypes [K, d].
        parents: Target distribution over the parents, [n, 8].
    """
    by_parent = group_by_parent((features @ bank.T / INITIAL_TEMPERATURE).softmax(-1)).sum(-1)
    return (
        compute_cross_entropy(by_parent, parents)
        + (1 - cosine_similarity(prototype, features.detach())).mean()
    )


def compute_diversity_loss(bank: Tensor, weights: Tensor) -> Tensor:
    """Return L_div: mean squared cosine within `bank` [K, d], plus the KL of mean `weights` from uniform."""
    usage = weights.mean(0)
    return (
        _compute_pairwise_cosines(bank).square().mean()
        + (usage * (usage * len(usage) + LOG_EPSILON).log()).sum()
    )


def compute_distance_loss(bank: Tensor) -> Tensor:
    """Return L_dist: a hinge loss on each prototype's distance to its nearest neighbor."""
    nearest = (2 - 2 * _compute_pairwise_cosines(bank).amax(-1)).clamp_min(1e-6).sqrt()
    return relu(MIN_PROTOTYPE_DISTANCE - nearest).mean()


def compute_intra_group_loss(bank: Tensor) -> Tensor:
    """Return L_intra: a hinge loss on the cosines within each group."""
    return relu(_compute_pairwise_cosines(group_by_parent(bank, 0)) - MAX_SIBLING_COSINE).mean()


def compute_inter_group_loss(bank: Tensor) -> Tensor:
    """Return L_inter: a hinge loss on the cosines between group centroids."""
    return relu(_compute_pairwise_cosines(compute_centroids(bank)) - MAX_CENTROID_COSINE).mean()


def compute_loss_terms(
    features: Tensor, attended: AttentionOutput, bank: Tensor, target: EmotionTarget
) -> dict[str, Tensor]:
    """Return the six unweighted terms of Eq. 7, keyed by the paper's names."""
    return {
        "main": compute_main_loss(attended, target),
        "con": compute_contrastive_loss(features, attended.prototype, bank, target.parents),
        "div": compute_diversity_loss(bank, attended.weights),
        "dist": compute_distance_loss(bank),
        "intra": compute_intra_group_loss(bank),
        "inter": compute_inter_group_loss(bank),
    }


def sum_loss_terms(terms: dict[str, Tensor]) -> Tensor:
    """Return the weighted sum of `terms` (Eq. 7)."""
    return torch.stack([weight * terms[name] for name, weight in LOSS_WEIGHTS.items()]).sum()


def compute_vad_loss(vad: Tensor, target: EmotionTarget) -> Tensor:
    """Return the weighted squared error of valence, arousal and dominance [n, 3]. It is not in the paper."""
    return (target.vad_loss_weights * (vad - target.vad).square()).sum() / target.vad_loss_weights[:, 0].sum()


def compute_objective(
    space: EmotionSpace, features: Tensor, attended: AttentionOutput, target: EmotionTarget, vad_table: Tensor
) -> Tensor:
    """Return Eq. 7 plus the VAD loss.

    The VAD loss also applies to the prototype-weighted mean of `vad_table` [K, 3], so that the rendered image
    agrees with the reported values.
    """
    predicted_vad, weighted_vad = (
        space.compute_vad(features, attended.weights, vad_table),
        attended.weights @ vad_table,
    )
    vad_loss = 0.75 * compute_vad_loss(predicted_vad, target) + 0.25 * compute_vad_loss(weighted_vad, target)
    return (
        sum_loss_terms(compute_loss_terms(features, attended, space.bank, target))
        + VAD_LOSS_WEIGHT * vad_loss
    )


def compute_multimodal_loss(
    space: EmotionSpace,
    text_features: Tensor,
    image_features: Tensor,
    caption_features: Tensor,
    target: EmotionTarget,
    vad_table: Tensor,
) -> Tensor:
    """Return the loss of a mixed batch through all of Eqs. 1-6.

    Args:
        space: The model.
        text_features: Encoded texts [n_texts, d].
        image_features: Encoded images [n_images, image_width].
        caption_features: Encoded captions [n_images, d]; zero for an image without a caption.
        target: Targets of the texts, followed by those of the images.
        vad_table: Valence, arousal and dominance of each descriptor, [K, 3].
    """
    fused = space.fuse_features(image_features, caption_features)
    features = torch.cat([space.project_text(text_features), fused])
    attended = space(features)
    classifier_loss = compute_cross_entropy(
        space.classify_image(image_features).softmax(-1), target.parents[len(text_features) :]
    )
    # No term of Eq. 7 gives W_a or the values a gradient; this term keeps f_fused near its parent.
    parent_loss = compute_cross_entropy(
        space.compute_parent_logits(attended.feature).softmax(-1), target.parents
    )
    alignment_loss = (
        (1 - cosine_similarity(space.project_text(caption_features), fused)) * caption_features.any(-1)
    ).mean()
    return (
        compute_objective(space, features, attended, target, vad_table)
        + classifier_loss
        + parent_loss
        + alignment_loss
    )


def _compute_pairwise_cosines(vectors: Tensor) -> Tensor:
    """Return the cosines [..., k, k - 1] of each of `vectors` [..., k, d] with the others."""
    unit, count = normalize(vectors, dim=-1), vectors.shape[-2]
    off_diagonal = ~torch.eye(count, dtype=torch.bool, device=vectors.device)
    return torch.unflatten((unit @ unit.mT)[..., off_diagonal], -1, (count, count - 1))
