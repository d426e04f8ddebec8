"""Sampling of a mood text for each training image, which ψ then reads like user input."""

import random
from collections import defaultdict
from functools import cache

import torch

from emospace_server.emotion.descriptors import DESCRIPTORS_PER_PARENT, PARENTS, get_descriptors
from emospace_server.emotion.reader import EmotionEmbedding, Reader
from emospace_server.training.dataset import TrainingSample
from emospace_server.training.space import corpora

PARENT_LABEL_PROBABILITY = 0.25  # the mood is the parent label itself


class MoodSampler:
    """Samples a mood that matches an image's label.

    Training on the eight parent labels alone would leave 248 prototypes untrained, so most labels are
    replaced by one of the parent's descriptors.
    """

    def __init__(self, reader: Reader) -> None:
        self.model, self.read_mood = reader.model, cache(reader.read)
        self.get_descriptor_weights = cache(self._compute_descriptor_weights)
        self.phrases_by_descriptor = defaultdict(
            list, {descriptor.name: [descriptor.gloss] for descriptor in get_descriptors()}
        )
        for text, labels in corpora.load_training_phrases():
            if len(labels) == 1:
                self.phrases_by_descriptor[labels[0]].append(text)

    def sample_mood(self, sample: TrainingSample, rng: random.Random) -> EmotionEmbedding:
        """Draw a mood text for `sample` and return its embedding."""
        name = sample.label.emotion
        if name in PARENTS:
            (parent_index,) = rng.choices(range(len(PARENTS)), sample.label.votes)
            if rng.random() < PARENT_LABEL_PROBABILITY:
                return self.read_mood(PARENTS[parent_index])
            (sibling_index,) = rng.choices(
                range(DESCRIPTORS_PER_PARENT), self.get_descriptor_weights(sample.caption, parent_index)
            )
            name = get_descriptors()[parent_index * DESCRIPTORS_PER_PARENT + sibling_index].name
        return self.read_mood(rng.choice([name, rng.choice(self.phrases_by_descriptor[name])]))

    @torch.no_grad()
    def _compute_descriptor_weights(self, caption: str, parent_index: int) -> list[float] | None:
        """Return Eq. 5's weights over one parent's descriptors, or None (uniform) if `caption` is empty."""
        if not caption:
            return None
        space = self.model.space
        feature = space.project_text(self.model.encoder([caption]))
        return space.compute_attention(feature, space.bank[None])[0, parent_index].tolist()
