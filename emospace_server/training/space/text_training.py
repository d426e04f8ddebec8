"""Training of the bundled emotion space, in two phases.

The "words" phase optimizes Eq. 7 on text and adapts the text encoder. The "graph" phase trains all of Eqs.
1-6 on text and a few photos.
"""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import dropout

from emospace_server.emotion.checkpoint import EmotionModel
from emospace_server.emotion.encoder_loading import load_image_encoder
from emospace_server.emotion.encoders import TextEncoder
from emospace_server.emotion.image_text_encoders import is_image_text_model
from emospace_server.errors import InputError
from emospace_server.training.cache import compute_signature, compute_text_key
from emospace_server.training.labeled_images import ImageFile, load_images
from emospace_server.training.loop import LossFunction, TrainingRun, create_cpu_autocast, print_status
from emospace_server.training.space import losses
from emospace_server.training.space.corpora import TrainingCorpora
from emospace_server.training.space.examples import (
    TextBatchSampler,
    TextExample,
    collate_examples,
    compute_initial_prototypes,
)

ADAPTER_LEARNING_RATE = 2e-3
PROTOTYPE_LEARNING_RATE = 1e-3
GRAPH_LEARNING_RATE = 1e-3  # for the modules that the first phase leaves at their initial values
DROPOUT = 0.15
TEXT_STEPS_PER_GRAPH_STEP = 8
GRAPH_BATCH_TEXTS, GRAPH_BATCH_IMAGES = 48, 12

# The loss, and the parameters for each learning rate.
TrainingPhase = tuple[LossFunction, dict[float, list[nn.Parameter]]]


def train_on_text(
    corpora: TrainingCorpora, text_model_id: str, image_model_id: str, steps: int, run: TrainingRun
) -> EmotionModel:
    """Train an emotion space on text and a few photos, and return it.

    Args:
        corpora: The training data.
        text_model_id: Directory or Hub id of a sentence encoder.
        image_model_id: Directory or Hub id of the image encoder.
        steps: Optimizer steps of the first phase.
        run: Seed, gradient accumulation and checkpointing.
    """
    if is_image_text_model(text_model_id):
        raise InputError(
            f"text encoder {text_model_id} is an image-text model, which needs labeled images; "
            "training from words requires a sentence encoder"
        )
    print_status(f"Encoding {len(corpora.photos)} photos")
    image_encoder, files = load_image_encoder(image_model_id), ImageFile.from_paths(list(corpora.photos))
    image_features = torch.cat(
        [
            image_encoder.encode_images(load_images(files[start : start + 16]))
            for start in range(0, len(files), 16)
        ]
    )
    encoder = TextEncoder(text_model_id)
    metadata = {
        "encoders": compute_signature([*encoder.cache_key_parts, *image_encoder.cache_key_parts]),
        "texts": compute_text_key(
            repr([corpora.phrases, corpora.words, corpora.comments, *corpora.photos.values()])
        ),
        "photos": compute_text_key("".join(file.key for file in files)),
    }
    run.reseed("space")
    model = EmotionModel(encoder, image_model_id, image_features.shape[1])
    model.space.prototypes.data = compute_initial_prototypes(encoder)
    sampler = TextBatchSampler(
        corpora.phrases, corpora.words, corpora.comments, model.space.bank.detach().clone(), run.seed
    )
    if empty_sources := [name for name, examples in sampler.sources.items() if not examples]:
        raise InputError(f"there are no {empty_sources[0]} to train on")

    def train_phase(name: str, phase: TrainingPhase, steps: int) -> None:
        compute_loss, parameters_by_rate = phase
        groups = [
            {"params": parameters, "lr": learning_rate}
            for learning_rate, parameters in parameters_by_rate.items()
        ]
        run.train_phase(
            name, model, compute_loss, [torch.optim.AdamW(groups, fused=True)], steps, metadata=metadata
        )

    train_phase("words", _create_text_phase(model, encoder, sampler), steps)
    captions = [sampler.create_phrase_example(label) for label in corpora.photos.values()]
    train_phase(
        "graph",
        _create_graph_phase(model, sampler, image_features, captions, run),
        max(1, steps // TEXT_STEPS_PER_GRAPH_STEP),
    )
    return model


def _create_text_phase(model: EmotionModel, encoder: TextEncoder, sampler: TextBatchSampler) -> TrainingPhase:
    """Create the first phase. Eqs. 3 and 4 start as the identity, so it skips them and uses the base bank."""
    space = model.space

    @contextmanager
    def compute_loss(batch_index: int) -> Iterator[Tensor]:
        texts, target = collate_examples(sampler.sample_batch(batch_index))
        with create_cpu_autocast(), sdpa_kernel(SDPBackend.MATH):  # faster on texts this short
            text_features = encoder.encode(texts, batch_size=32)
        features = space.project_text(dropout(text_features, DROPOUT))
        yield losses.compute_objective(
            space, features, space.attend_prototypes(features, space.bank[None]), target, sampler.vad_table
        )

    return compute_loss, {
        ADAPTER_LEARNING_RATE: [*model.adapter.parameters(), space.log_temperatures],
        PROTOTYPE_LEARNING_RATE: [space.prototypes, *space.psi.parameters(), *space.shade.parameters()],
    }


def _create_graph_phase(
    model: EmotionModel,
    sampler: TextBatchSampler,
    image_features: Tensor,
    captions: list[TextExample],
    run: TrainingRun,
) -> TrainingPhase:
    """Create the second phase, which freezes the text encoder and adds captioned photos to each batch."""
    space, caption_features = model.space, model.encoder([text for text, _ in captions])

    @contextmanager
    def compute_loss(batch_index: int) -> Iterator[Tensor]:
        image_indices = run.rng.choices(range(len(captions)), k=GRAPH_BATCH_IMAGES)
        texts, target = collate_examples(
            run.rng.sample(sampler.sample_batch(batch_index), GRAPH_BATCH_TEXTS)
            + [captions[index] for index in image_indices]
        )
        with create_cpu_autocast():
            text_features = model.encoder(texts[:GRAPH_BATCH_TEXTS])
        yield losses.compute_multimodal_loss(
            space,
            dropout(text_features, DROPOUT),
            image_features[image_indices],
            caption_features[image_indices],
            target,
            sampler.vad_table,
        )

    modules = [space.classifier, space.fusion, space.fusion_gate, space.offset, space.offset_gate]
    modules += [space.message, space.message_gate, space.attention_gate]
    untrained = [parameter for module in modules for parameter in module.parameters()]
    trained = [
        parameter for parameter in space.parameters() if all(parameter is not other for other in untrained)
    ]
    return compute_loss, {GRAPH_LEARNING_RATE: untrained, GRAPH_LEARNING_RATE / 10: trained}
