"""Stage 2: steering training on a frozen pocket, by flow matching without captions.

Few photos show emotions such as disgust or glee, so most targets are distilled from the base model. It
relights each view from every descriptor's visual clause, and a mood's target is the average of those results
under the mood's prototype weights.
"""

import random
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

from emospace_server.backbones import pocket
from emospace_server.backbones.pocket import LATENT_SHAPE, PhraseEmbeddingTable, PocketModel, split_phrases
from emospace_server.emotion.descriptors import get_descriptors
from emospace_server.emotion.encoders import TextEncoder
from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.recipe import Point
from emospace_server.steering import checkpoint
from emospace_server.steering.experts import DEFAULT_RANK
from emospace_server.steering.trained import TrainedSteering
from emospace_server.training.cache import compute_text_key
from emospace_server.training.loop import TrainingRun, create_training_progress_bar
from emospace_server.training.pocket.flow import (
    compute_flow_loss,
    compute_trapezoid_lr_factor,
    create_optimizers,
)
from emospace_server.training.pocket.photos import (
    TrainingPhoto,
    compute_photos_digest,
    sample_views,
    stack_log_rgb,
)

VIEW_COLUMNS = LATENT_SHAPE[1] // 2
VIEW_WIDTHS = (32, 32, 32, VIEW_COLUMNS, LATENT_SHAPE[1])
COLUMNS_PER_BATCH = 1536
STEPS_PER_PHOTO = 16
REAL_TARGET_PROBABILITY = 0.06  # the target is a photo's original lighting, under its own emotion label


def sample_moods(count: int, rng: random.Random) -> list[str | Point]:
    """Sample `count` moods that cover the emotion space in every input form: text, blends and points."""
    names = [descriptor.name for descriptor in get_descriptors()]
    words = sorted(word for word in TextEncoder().tokenizer.get_vocab() if word.isalpha() and word.isascii())
    generators = (
        lambda: rng.choice(names),
        lambda: rng.choice(names),
        lambda: rng.choice(get_descriptors()).gloss,
        lambda: rng.choice(words),
        lambda: f"{rng.choice(words)} {rng.choice(names)}",
        lambda: (
            f"{rng.choice(names)}:{rng.uniform(0.05, 1):.2f}, {rng.choice(names)}:{rng.uniform(0.05, 1):.2f}"
        ),
        lambda: Point(valence=rng.uniform(-1, 1), arousal=rng.uniform(-1, 1)),
    )
    return [rng.choice(generators)() for _ in range(count)]


@torch.no_grad()
def render_clause_latents(backbone: PocketModel, views: Tensor) -> Tensor:
    """Relight `views` [n, 3, h, w] from the K descriptors' clauses. Return latents [n, K, 3, h, w]."""
    clauses = [split_phrases(descriptor.clause) for descriptor in get_descriptors()]
    captions = PhraseEmbeddingTable([phrase for clause in clauses for phrase in clause])(clauses)

    def relight_view(view: Tensor, phrases: Tensor) -> Tensor:
        references = view.expand(len(phrases), -1, -1, -1)
        return backbone.predict(torch.randn_like(references), torch.ones(len(phrases)), references, phrases)

    with create_training_progress_bar() as progress:
        rows = [
            torch.cat([relight_view(view, chunk) for chunk in captions.split(32)]).half()
            for view in progress.track(views, description="relighting")
        ]
    return torch.stack(rows)


def compute_photo_count(steps: int) -> int:
    """Return the number of photos that a run of `steps` optimizer steps uses."""
    return 1 + steps // STEPS_PER_PHOTO


def train_pocket_steering(
    model_directory: Path,
    reader: Reader,
    photos: list[TrainingPhoto],
    output_path: Path,
    steps: int,
    run: TrainingRun,
    rank: int = DEFAULT_RANK,
) -> None:
    """Train the steering for the pocket model in `model_directory` and save it to `output_path`."""
    backbone, rng = PocketModel.load(model_directory), run.rng
    provenance = {"backbone": pocket.compute_model_id(model_directory), "space": reader.fingerprint}
    run.reseed("steering")
    steering = TrainedSteering.create_for_training(reader, backbone.transformer, rank=rank)

    photos = rng.sample(photos, min(len(photos), compute_photo_count(steps)))
    views = sample_views(stack_log_rgb(photos), VIEW_COLUMNS)
    clause_latents = render_clause_latents(backbone, views)
    emotions = reader.read_many(sample_moods(8 * steps, rng))

    def sample_example() -> tuple[Tensor, EmotionEmbedding, Tensor]:
        view_index = rng.randrange(len(views))
        if photos[view_index].emotion and rng.random() < REAL_TARGET_PROBABILITY:
            relit_view = pocket.decode_latents(rng.choice(clause_latents[view_index]).float())
            return (
                relit_view,
                reader.read(photos[view_index].emotion),
                pocket.encode_log_rgb(views[view_index]),
            )
        emotion = rng.choice(emotions)
        weights, top_indices = emotion.weights.topk(32)
        return (
            views[view_index],
            emotion,
            torch.tensordot(weights / weights.sum(), clause_latents[view_index, top_indices].float(), 1),
        )

    @contextmanager
    def compute_loss(_: int) -> Iterator[Tensor]:
        columns = rng.choice(VIEW_WIDTHS)
        views, moods, latents = zip(
            *(sample_example() for _ in range(COLUMNS_PER_BATCH // columns)), strict=True
        )
        references, clean = (
            F.interpolate(torch.stack(batch), (LATENT_SHAPE[0], columns), mode="bilinear")
            for batch in (views, latents)
        )
        with steering.applied(backbone.transformer, steering(moods)):
            yield compute_flow_loss(lambda noisy, sigma: backbone.predict(noisy, sigma, references), clean)

    matrices = [parameter for parameter in steering.parameters() if parameter.ndim == 2]
    metadata = {
        **provenance,
        "rank": rank,
        "photos": compute_photos_digest(photos),
        "descriptors": compute_text_key(repr(get_descriptors())),
    }
    run.train_phase(
        "steering",
        steering,
        compute_loss,
        create_optimizers(steering, matrices),
        steps,
        compute_trapezoid_lr_factor,
        metadata=metadata,
    )
    run.finish(lambda: checkpoint.save_steering(steering, output_path, **provenance))
