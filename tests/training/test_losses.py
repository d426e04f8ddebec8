"""Tests of each term of Eq. 7 against a reference implementation."""

from itertools import permutations
from math import exp, log
from statistics import fmean

import numpy as np
import pytest
import torch
from torch.nn.functional import normalize

from emospace_server.emotion.space import AttentionOutput
from emospace_server.training.space import losses
from emospace_server.training.space.examples import EmotionTarget

GENERATOR = torch.Generator().manual_seed(0)
BANK, FEATURES, PROTOTYPES = (
    normalize(torch.randn(n, 16, generator=GENERATOR) + 0.6, dim=-1) for n in (256, 3, 3)
)
WEIGHTS = torch.randn(3, 256, generator=GENERATOR).softmax(-1)
PARENTS = WEIGHTS.view(3, 8, 32).sum(-1)
# Row 0 is labeled with a descriptor (40, of parent 1), row 1 with a parent only, and row 2 with neither.
TARGET = EmotionTarget(*(torch.zeros(3, n) for n in (8, 256, 3, 3)))
TARGET.weights[0, 40] = TARGET.parents[0, 1] = TARGET.parents[1, 6] = 1
COSINES = (BANK @ BANK.T).tolist()
TERMS = losses.compute_loss_terms(
    FEATURES, AttentionOutput(FEATURES, PROTOTYPES, WEIGHTS, PARENTS), BANK, TARGET
)


def compute_expected_main():
    return -fmean([log(PARENTS[0, 1]), log(PARENTS[1, 6])]) - log(WEIGHTS[0, 40])


def compute_expected_con():
    def compute_info_nce(feature, parent):
        scores = [exp(feature @ prototype / 0.07) for prototype in BANK]
        return -log(sum(scores[32 * parent : 32 * parent + 32]) / sum(scores))

    return fmean([compute_info_nce(FEATURES[0], 1), compute_info_nce(FEATURES[1], 6)]) + fmean(
        1 - FEATURES[i] @ PROTOTYPES[i] for i in range(3)
    )


def compute_expected_div():
    usage_divergence = sum(usage * log(256 * usage) for usage in WEIGHTS.mean(0).tolist())
    return fmean(COSINES[i][j] ** 2 for i, j in permutations(range(256), 2)) + usage_divergence


def compute_expected_dist():
    return fmean(
        max(0, 0.8 - np.sort(np.linalg.norm((BANK - prototype).numpy(), axis=1))[1]) for prototype in BANK
    )


def compute_expected_intra():
    return fmean(max(0, COSINES[i][j] - 0.5) for i, j in permutations(range(256), 2) if i // 32 == j // 32)


def compute_expected_inter():
    centroids = [normalize(group.mean(0), dim=0) for group in BANK.split(32)]
    return fmean(max(0, a @ b - 0.1) for a, b in permutations(centroids, 2))


@pytest.mark.parametrize(
    ("name", "compute_expected"),
    [
        ("main", compute_expected_main),
        ("con", compute_expected_con),
        ("div", compute_expected_div),
        ("dist", compute_expected_dist),
        ("intra", compute_expected_intra),
        ("inter", compute_expected_inter),
    ],
)
def test_loss_term_matches_reference(name, compute_expected):
    assert 0 < TERMS[name].item() == pytest.approx(compute_expected(), rel=1e-4)


def test_total_loss_uses_paper_weights():
    expected = (
        compute_expected_main()
        + 0.5 * compute_expected_con()
        + 0.1 * compute_expected_div()
        + 0.1 * compute_expected_dist()
        + 0.5 * compute_expected_intra()
        + 0.3 * compute_expected_inter()
    )
    assert losses.sum_loss_terms(TERMS).item() == pytest.approx(expected, rel=1e-4)
