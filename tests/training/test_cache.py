"""Tests of the encoding cache and of caption generation."""

import shutil
from types import SimpleNamespace

import pytest
import torch
from PIL import Image
from transformers import Blip2ForConditionalGeneration, Blip2Processor

from emospace_server.errors import InputError
from emospace_server.training.cache import EncodingCache, compute_signature
from emospace_server.training.dataset import TrainingDataset
from emospace_server.training.labeled_images import read_labeled_images
from tests.training import factories

pytestmark = pytest.mark.backbones


def load_captions(directory, caption_source, cache_directory):
    samples = TrainingDataset.from_images(
        read_labeled_images(directory), str(caption_source), cache_directory, None, None, 0
    ).samples
    return {sample.source.path.stem: sample.caption for sample in samples}


def test_signature_depends_on_weights_layers_and_settings():
    def get_model_signature(activation=torch.nn.GELU, weight_delta=0.0, size=512):
        torch.manual_seed(0)
        model = torch.nn.Sequential(torch.nn.Linear(40, 40), activation())
        model[0].weight.data[20, 20] += weight_delta
        return compute_signature([model, {"size": size}])

    assert get_model_signature() == get_model_signature()
    assert (
        len(
            {
                get_model_signature(),
                get_model_signature(torch.nn.SiLU),
                get_model_signature(weight_delta=1e-6),
                get_model_signature(size=256),
            }
        )
        == 4
    )


def test_interrupted_fill_computes_only_missing_entries(tmp_path):
    cache, encoded = EncodingCache(tmp_path, "things", []), []

    def encode_batch(words):
        if encoded == ["a", "b"] and not (tmp_path / "mended").exists():
            raise KeyboardInterrupt
        encoded.extend(words)
        return [word.encode() for word in words]

    inputs = {word * 4: word for word in "abcd"}
    with pytest.raises(KeyboardInterrupt):
        cache.fill(inputs, encode_batch, 2)
    (tmp_path / "mended").touch()
    cache.fill(inputs, encode_batch, 2)
    assert encoded == list("abcd") and cache["cccc"] == b"c"


def test_fill_fails_before_writing_when_disk_space_is_insufficient(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=10**9))
    with pytest.raises(InputError, match=r"need 2\.0 GB .* 1\.0 GB free"):
        EncodingCache(tmp_path, "latents", []).fill(
            dict.fromkeys(map(str, range(2000))), lambda _: [bytes(10**6)], 1
        )
    assert not [path for path in tmp_path.rglob("*") if path.is_file()]


def test_blip2_captions_match_reference_and_track_content(tmp_path, monkeypatch):
    image_directory, blip, cache_directory = (
        tmp_path / "pictures",
        factories.create_blip2(tmp_path / "blip"),
        tmp_path / "cache",
    )
    for color in ("red", "blue"):
        factories.write_image(image_directory / "awe" / f"{color}.png", color)
    captions = load_captions(image_directory, blip, cache_directory)
    processor, model = (
        Blip2Processor.from_pretrained(blip),
        Blip2ForConditionalGeneration.from_pretrained(blip),
    )
    tokens = model.generate(
        **processor(Image.open(image_directory / "awe/red.png"), return_tensors="pt"), max_new_tokens=30
    )
    assert (
        captions["red"] == processor.decode(tokens[0], skip_special_tokens=True).strip() != captions["blue"]
    )

    with monkeypatch.context() as patch:
        patch.setattr(Blip2ForConditionalGeneration, "generate", None)
        shutil.copy2(image_directory / "awe/blue.png", image_directory / "awe/red.png")
        assert load_captions(image_directory, blip, cache_directory) == dict.fromkeys(
            captions, captions["blue"]
        )
    assert (
        load_captions(image_directory, factories.create_blip2(blip, seed=1), cache_directory)["blue"]
        != captions["blue"]
    )


def test_annotation_captions_are_overridden_by_sidecar_file(tmp_path):
    directory = factories.create_emoset(tmp_path)
    (directory / "image/fear/fear_00001.txt").write_text("a cellar\r\n", encoding="utf-8-sig")
    captions = load_captions(directory, "annotations", tmp_path)
    assert captions["awe_00001"] == "a photo of tree, dog, forest path" and captions["awe_00002"] == "a photo"
    assert captions["fear_00001"] == "a cellar" and "awe_00004" not in captions
    with pytest.raises(InputError, match="has no EmoSet annotation"):
        load_captions(directory / "image", "annotations", tmp_path)
