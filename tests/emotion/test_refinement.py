"""Tests of Iterative Prompt Refinement (Eq. 18)."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from emospace_server.emotion.adapter import load_merged_encoder
from emospace_server.emotion.descriptors import PARENTS
from emospace_server.emotion.proposers import Candidate, ProposalError
from emospace_server.emotion.reader import Reader
from emospace_server.emotion.refinement import PromptRefiner
from emospace_server.recipe import Point

pytestmark = pytest.mark.backbones


class FakeCosineReader:
    """A reader for which the last word of a text is its cosine to the prototype."""

    emotion = SimpleNamespace(prototype=torch.tensor([3.0, 0.0]))

    def embed_texts(self, texts):
        cosines = torch.tensor([float(text.split()[-1]) for text in texts])
        return torch.stack([cosines, (1 - cosines**2).sqrt()], dim=1)


def create_scripted_refiner(*rounds):
    """Return a refiner that proposes these (description, prompt) cosines each round, and its call log."""
    calls = []

    def propose_candidates(scene, emotion, best):
        calls.append(best.look)
        proposed = rounds[(len(calls) - 1) % len(rounds)]
        if isinstance(proposed, Exception):
            raise proposed
        return [
            Candidate(description=f"{description_cosine}", look=f"{prompt_cosine}")
            for description_cosine, prompt_cosine in proposed
        ]

    return PromptRefiner(propose_candidates, FakeCosineReader()), calls


@pytest.mark.parametrize("seed", range(40))
def test_eq_18_matches_reference_implementation(seed):
    rounds = (
        np.random.default_rng(seed).random((4, 5, 2)) * 0.02 + 0.01 * np.arange(4)[:, None, None]
    ).tolist()
    best, expected_call_count = 0.0, 0
    for candidates in rounds[:3]:
        expected_call_count += 1
        before, best = best, max(best, max(candidates)[1])
        if abs(best - before) < 0.005:
            break
    refiner, calls = create_scripted_refiner(*rounds)
    trace = refiner("lake 0", FakeCosineReader.emotion)
    assert trace.rounds[-1].similarity == pytest.approx(best, abs=1e-6) and len(calls) == expected_call_count


def test_rounds_extend_best_candidate_and_discard_worse():
    refiner, calls = create_scripted_refiner([(0.1, 0.3)], [(0.9, 0.2)])
    assert refiner("lake 0", FakeCosineReader.emotion).prompt == "lake 0, 0.3"
    assert calls == ["", "0.3"]


def test_failure_keeps_best_prompt_and_is_not_cached():
    refiner, calls = create_scripted_refiner([(0.1, 0.3)], ProposalError("it timed out"))
    trace = refiner("lake 0", FakeCosineReader.emotion)
    assert (trace.prompt, trace.problem) == ("lake 0, 0.3", "it timed out")
    refiner("lake 0", FakeCosineReader.emotion)
    assert len(calls) == 4


def test_repeated_mood_uses_cached_trace():
    refiner, calls = create_scripted_refiner([(0.1, 0.3)])
    assert (
        refiner("lake 0", FakeCosineReader.emotion) == refiner("lake 0", FakeCosineReader.emotion)
        and len(calls) == 2
    )


def test_scene_is_preserved_for_any_proposal():
    refiner, _ = create_scripted_refiner([(0.1, "a dungeon,\n instead 0.3")])
    assert refiner("lake 0", FakeCosineReader.emotion).prompt == "lake 0, a dungeon, instead 0.3"


def test_single_descriptor_mood_adds_no_other_descriptor(reader):
    for index in range(0, 256, 32):
        emotion = replace(reader.read("awe"), weights=torch.eye(256)[index])
        assert "hint" not in PromptRefiner.load("offline", reader)("a bridge", emotion).prompt


@pytest.mark.parametrize("mood", [*PARENTS, "awe:0.7, dread:0.3", Point(valence=-0.6, arousal=-0.5)], ids=str)
def test_offline_refinement_increases_similarity_and_keeps_scene(reader, mood):
    trace = PromptRefiner.load("offline", reader)("a railway bridge", reader.read(mood))
    assert 2 <= len(trace.rounds) <= 4 and trace.problem is None
    assert all(before.similarity < after.similarity for before, after in pairwise(trace.rounds))
    assert trace.prompt.startswith("a railway bridge, ")


def test_static_mode_uses_base_prototypes(reader):
    static = Reader(reader.model, reader.fingerprint, static=True).read("quiet dread")
    assert torch.allclose(static.prototype, static.weights @ reader.model.space.bank, atol=1e-6)
    assert not torch.allclose(static.prototype, reader.read("quiet dread").prototype, atol=1e-4)


def test_merged_encoder_matches_adapters_and_leaves_shared_weights_unchanged():
    model, texts = Reader.load().model, ["quiet dread", "a harbour under cliffs, low grey cloud"]
    expected = model.encoder(texts)
    merged = load_merged_encoder(model.encoder.name, model.adapter, "cpu")
    assert merged(texts).allclose(expected, atol=1e-5) and model.encoder(texts).equal(expected)


def test_gpu_failure_falls_back_to_the_cpu_with_one_note(monkeypatch):
    def raise_error(*_):
        raise RuntimeError("CUDA out of memory")

    reader = Reader.load()
    emotion = reader.read("awe")
    expected = PromptRefiner.load("offline", reader)("a lake", emotion)
    monkeypatch.setattr("torch.cuda.is_initialized", lambda: True)
    monkeypatch.setattr("emospace_server.emotion.refinement.load_merged_encoder", raise_error)
    refiner = PromptRefiner.load("offline", reader)
    trace = refiner("a lake", emotion)
    assert trace.rounds == expected.rounds and "out of memory" in trace.problem
    assert refiner("a lake", emotion) == expected
