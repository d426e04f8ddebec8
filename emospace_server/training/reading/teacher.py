"""The teacher: kernel ridge regression on two larger encoders, which rates every word of the vocabulary."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from emospace_server.emotion.descriptors import (
    NEUTRAL_DESCRIPTOR,
    PARENTS,
    get_descriptor_indices,
    get_descriptors,
)
from emospace_server.emotion.dictionaries import get_mood_words
from emospace_server.emotion.encoders import TextEncoder
from emospace_server.emotion.multilingual import get_multilingual_encoder
from emospace_server.training.reading.embeddings import embed_with_cache, load_vocabulary
from emospace_server.training.space.corpora import Labelled, Word

TEACHER_ENCODER = "sentence-transformers/all-mpnet-base-v2"
ENCODER_WEIGHTS = (0.7, 0.3)  # of its cosine and the multilingual encoder's
POSITIVE_PARENT_COUNT = 4  # the first four parents are pleasant
VOCABULARY_SIZE = 2**15
KERNEL_SHARPNESS = 2.0  # the kernel is exp(KERNEL_SHARPNESS * (cosine - 1))
RIDGE_PENALTY = 0.15
CLASS_TEMPERATURE = 0.1
MAX_NEUTRAL_NORM_VALENCE = 0.15  # a calm word of the norms within this distance of 0 holds no mood
NEUTRAL_VALENCE_RANGE = (0.2, 0.35)  # the probability of no mood falls to 0 over these absolute valences
VALENCE_LOGIT_SCALE = 3.0  # how strongly a word's valence favors the parents of the same sign


class RatedVocabulary(NamedTuple):
    """The teacher's ratings of a vocabulary."""

    words: list[str]  # in descending order of frequency
    ratings: Tensor  # [len(words), 12]: VAD, the parents' probabilities, and the probability of no mood


def create_lexicon(
    norms: Sequence[Word], phrases: Sequence[Labelled], cache_directory: Path
) -> RatedVocabulary:
    """Fit the teacher, and rate the `VOCABULARY_SIZE` most frequent English words.

    Args:
        norms: Human ratings. Those of words outside the vocabulary are unused.
        phrases: Texts labeled with descriptors. Only the words of the vocabulary are used.
        cache_directory: Where the encoders' outputs are kept.
    """
    vocabulary = load_vocabulary()[:VOCABULARY_SIZE]
    word_features = compute_features(vocabulary, cache_directory)
    indices, ratings = average_word_senses(norms, vocabulary)
    vad = predict_kernel_ridge(word_features[indices], ratings, word_features).clamp(-1, 1)

    is_mood_word = torch.tensor([vocabulary[index] in get_mood_words() for index in indices])
    is_neutral = (ratings[:, 0].abs() < MAX_NEUTRAL_NORM_VALENCE) & (ratings[:, 1] < 0) & ~is_mood_word
    word_indices = {word: index for index, word in enumerate(vocabulary)}
    names = [Labelled(name, (name,)) for name in get_descriptor_indices()]
    labeled_words = [phrase for phrase in (*phrases, *names) if phrase.text in word_indices]
    classes = [*map(_get_class_index, labeled_words), *[len(PARENTS)] * int(is_neutral.sum())]
    labeled_indices = [word_indices[word.text] for word in labeled_words]
    inputs = torch.cat([word_features[labeled_indices], word_features[indices][is_neutral]])
    targets = one_hot(torch.tensor(classes), len(PARENTS) + 1).float()
    logits = predict_kernel_ridge(inputs, targets, word_features) / CLASS_TEMPERATURE

    signs = torch.where(torch.arange(len(PARENTS)) < POSITIVE_PARENT_COUNT, 1, -1)
    parents = (logits[:, :-1] + VALENCE_LOGIT_SCALE * signs * vad[:, :1]).softmax(-1)
    low, high = NEUTRAL_VALENCE_RANGE
    neutral = logits.softmax(-1)[:, -1:] * ((high - vad[:, :1].abs()) / (high - low)).clamp(0, 1)
    return RatedVocabulary(vocabulary, torch.cat([vad, (1 - neutral) * parents, neutral], dim=-1))


def compute_features(words: Sequence[str], cache_directory: Path) -> Tensor:
    """Return unit features [n, 1152]: both encoders' embeddings of `words`, centered."""
    embeddings = (
        embed_with_cache(TextEncoder(TEACHER_ENCODER), words, cache_directory),
        embed_with_cache(get_multilingual_encoder(), words, cache_directory),
    )
    pairs = zip(ENCODER_WEIGHTS, embeddings, strict=True)
    return torch.cat([weight**0.5 * normalize(part - part.mean(0), dim=-1) for weight, part in pairs], dim=-1)


def average_word_senses(norms: Sequence[Word], vocabulary: Sequence[str]) -> tuple[list[int], Tensor]:
    """Return the indices in `vocabulary` of the n headwords of `norms`, and their mean ratings [n, 3]."""
    indices, senses = {word: index for index, word in enumerate(vocabulary)}, defaultdict(list)
    for word in norms:
        if word.headword in indices:
            senses[indices[word.headword]].append(word.vad)
    return list(senses), torch.stack([torch.tensor(ratings).mean(0) for ratings in senses.values()])


def predict_kernel_ridge(inputs: Tensor, targets: Tensor, queries: Tensor) -> Tensor:
    """Fit `targets` [n, m] on unit `inputs` [n, d], and return the predictions [q, m] for `queries`."""

    def compute_kernel(rows: Tensor) -> Tensor:
        return (rows @ inputs.T).sub_(1).mul_(KERNEL_SHARPNESS).exp_()

    gram = compute_kernel(inputs)
    gram.diagonal().add_(RIDGE_PENALTY)
    coefficients = torch.cholesky_solve(targets - targets.mean(0), torch.linalg.cholesky(gram))
    return torch.cat([compute_kernel(rows) @ coefficients for rows in queries.split(2048)]) + targets.mean(0)


def _get_class_index(phrase: Labelled) -> int:
    descriptor = get_descriptors()[get_descriptor_indices()[phrase.labels[0]]]
    return len(PARENTS) if descriptor.name == NEUTRAL_DESCRIPTOR else PARENTS.index(descriptor.parent)
