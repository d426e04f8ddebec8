"""Tests of Eqs. 1-6 against reference implementations with dense matrices, one input at a time."""

import pytest
import torch
from torch.nn.functional import gelu
from torch.testing import assert_close

from emospace_server.emotion.space import EmotionSpace

WIDTH, IMAGE_WIDTH = 12, 10


def normalize_vector(values):
    return values / values.norm()


def to_dense_matrix(low_rank):
    return low_rank.up.weight @ low_rank.down.weight


@pytest.fixture
def space():
    torch.manual_seed(0)
    space = EmotionSpace(WIDTH, IMAGE_WIDTH).requires_grad_(False)
    for parameter in space.parameters():
        parameter += 0.1 * torch.randn_like(parameter)
    return space


@pytest.fixture
def feature(space):
    return normalize_vector(torch.randn(WIDTH))


def test_eq_1_classifies_image_features(space):
    image_feature, w1, w2 = torch.randn(IMAGE_WIDTH), space.classifier[0].weight, space.classifier[2].weight
    assert_close(space.classify_image(image_feature[None])[0], w2 @ gelu(w1 @ image_feature))


def test_eq_2_gates_fusion(space, feature):
    image_feature = torch.randn(IMAGE_WIDTH)
    concatenated = torch.cat([image_feature, feature])
    expected = normalize_vector(
        torch.sigmoid(space.fusion_gate.weight @ concatenated) * (space.fusion.weight @ concatenated)
    )
    assert_close(space.fuse_features(image_feature[None], feature[None])[0], expected)


def test_psi_is_residual(space, feature):
    first, _, second = space.psi
    assert_close(
        space.project_text(feature[None])[0],
        normalize_vector(feature + second.weight @ gelu(first.weight @ feature + first.bias)),
    )


def test_eq_3_gates_offset_per_prototype(space, feature):
    def apply_head(head, index):
        return head.map.up.weight @ torch.diag(head.codes[index]) @ head.map.down.weight @ feature

    expected = [
        normalize_vector(prototype)
        + apply_head(space.offset_gate, index).sigmoid() * apply_head(space.offset, index)
        for index, prototype in enumerate(space.prototypes)
    ]
    assert_close(space.adapt_prototypes(feature[None])[0], torch.stack(expected))


def test_eq_4_passes_gated_messages(space):
    bank, adjacency = torch.randn(256, WIDTH), space.adjacency
    expected = (
        torch.sigmoid(adjacency @ (bank @ to_dense_matrix(space.message_gate).T))
        * (adjacency @ (bank @ to_dense_matrix(space.message).T))
        + bank
    )
    assert_close(space.propagate_messages(bank[None])[0], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("hard", [True, False])
def test_eqs_5_and_6_attend_within_parents(space, feature, hard):
    bank, (parent_temperature, sibling_temperature) = (
        space.propagate_messages(space.adapt_prototypes(feature[None]))[0],
        space.log_temperatures.exp(),
    )
    centroids = [normalize_vector(sum(map(normalize_vector, group))) for group in space.prototypes.split(32)]
    parents = torch.stack([feature @ centroid / parent_temperature for centroid in centroids]).softmax(0)
    parents = (parents == parents.max()).float() if hard else parents
    query = normalize_vector(space.key.weight.T @ space.query.weight @ feature)
    within = [
        torch.stack(
            [query @ normalize_vector(prototype) / sibling_temperature for prototype in group]
        ).softmax(0)
        for group in bank.split(32)
    ]
    weights = torch.cat(
        [probability * attention for probability, attention in zip(parents, within, strict=True)]
    )
    values = sum(
        weight * (space.value.weight @ prototype) for weight, prototype in zip(weights, bank, strict=True)
    )
    fused = torch.sigmoid(space.attention_gate.weight @ feature) * values + feature
    expected = [fused, weights @ bank, weights, parents]
    assert_close([output[0] for output in space(feature[None], hard=hard)], expected, atol=1e-4, rtol=1e-4)


def test_untrained_space_is_identity(feature):
    space, image_feature = EmotionSpace(WIDTH, WIDTH), torch.randn(WIDTH)
    assert_close(space.project_text(feature[None])[0], feature)
    assert_close(
        space.fuse_features(image_feature[None], feature[None])[0], normalize_vector(image_feature + feature)
    )
    assert_close(space.propagate_messages(space.adapt_prototypes(feature[None]))[0], space.bank)
