"""Template sentences around emotion words, which teach negation, degree, contrast and blends."""

import random
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from emospace_server.emotion.descriptors import PARENTS, Descriptor, get_descriptors
from emospace_server.training.space.corpora import Labelled

SYNONYM_COUNT = 3  # a descriptor's first rows in phrases.csv are its closest synonyms
MIN_ABS_VALENCE = 0.3  # descriptors closer to neutral have no opposite

PLAIN_TEMPLATES = (
    "I feel {a}|I am {a}|feeling {a}|a sense of {a}|a feeling of {a}|full of {a}|make it {a}|"
    "make it feel {a}|{a} mood|{a} vibes|an atmosphere of {a}|it should feel {a}|something {a}|{a}!|{a}.|"
    "a {a} {place}|{place}, {a}|the {place} feels {a}|a {place} filled with {a}|{a} in the {place}|"
    "nothing but {a}|I can't help feeling {a}|I have never been so {a}|I can't stop feeling {a}|"
    "we came to the {place} in the afternoon and I was {a}|quiet {a}|a deep {a}|endless {a}|still {a}|"
    "more {a}"
)
WEAK_TEMPLATES = (
    "slightly {a}|a bit {a}|a little {a}|mildly {a}|a hint of {a}|somewhat {a}|faint {a}|kind of {a}"
)
STRONG_TEMPLATES = (
    "very {a}|extremely {a}|utterly {a}|so {a}|intense {a}|overwhelming {a}|really {a}|absolutely {a}"
)
NEGATION_TEMPLATES = (
    "not {a}|not {a}|no longer {a}|no longer {a}|not {a} anymore|not {a} at all|I am not {a}|"
    "I don't feel {a}|I am no longer {a}|I am not {a} any more|free of {a}|"
    "no {a}|no more {a}|without {a}|never {a} again|the {a} is gone|the {a} has passed|it isn't {a}|"
    "far from {a}|nothing {a} about it|the {a} is over|the end of {a}|I stopped feeling {a}|less {a}|"
    "a {place} that is not {a}|don't make it {a}|not the least bit {a}|the opposite of {a}|{a} no more"
)
CONTRAST_TEMPLATES = (
    "{a}, not {b}|not {b} but {a}|not {b}, just {a}|{a} rather than {b}|{a} instead of {b}|{a} without {b}|"
    "once {b}, now {a}|I was {b} but now I am {a}|{b} turning into {a}|{a} after the {b}|from {b} to {a}|"
    "{b} gives way to {a}|less {b}, more {a}|{a} but not {b}"
)
EQUAL_BLEND_TEMPLATES = (
    "{a} and {b}|{a}, {b}|{a} yet {b}|both {a} and {b}|{a} mixed with {b}|{a} but also {b}"
)
UNEQUAL_BLEND_TEMPLATES = (
    "{a} with a hint of {b}|mostly {a}, a little {b}|{a} tinged with {b}|{a} and slightly {b}"
)
AFTERMATH_TEMPLATES = (
    "the {lull} after the {trouble}|{lull} after a {trouble}|{lull}, now that the {trouble} has passed"
)
PRELUDE_TEMPLATES = (
    "the {lull} before the {trouble}|{lull} before a {trouble}|{lull}, but the {trouble} is coming"
)
LULL_WORDS = "quiet|calm|stillness|silence|lull|soft light|still air"
TROUBLE_WORDS = "storm|thunderstorm|battle|blizzard|gale|fight|flood|hurricane|raid"
PLACE_WORDS = (
    "lake|forest|beach|desert|valley|city|mountain|room|street|coast|field|landscape|place|night|morning"
)

NEGATED_PARENT_WEIGHTS = {
    "amusement": {"sadness": 0.6, "disappointment": 0.4},
    "awe": {"apathy": 0.5, "disappointment": 0.5},
    "contentment": {"sadness": 0.5, "emptiness": 0.5},
    "excitement": {"boredom": 0.5, "apathy": 0.5},
    "anger": {"calm": 0.6, "acceptance": 0.4},
    "disgust": {"relief": 0.5, "freshness": 0.5},
    "fear": {"relief": 0.6, "safety": 0.2, "calm": 0.2},
    "sadness": {"relief": 0.4, "contentment": 0.3, "hope": 0.3},
}
SECURE_DESCRIPTORS = {
    "calm",
    "serenity",
    "peace",
    "comfort",
    "relief",
    "relaxation",
    "safety",
    "trust",
    "confidence",
}
APATHETIC_DESCRIPTORS = {"boredom", "apathy", "weariness", "dreariness", "staleness"}
COMMON_DESCRIPTORS = {
    *PARENTS,
    "happiness",
    "calm",
    "safety",
    "hope",
    "fun",
    "loneliness",
    "worry",
    "boredom",
}


class LabeledSentence(NamedTuple):
    """A text with its weight for each descriptor name."""

    text: str
    descriptor_weights: dict[str, float]
    degree: float = 1.0  # scales valence, arousal and dominance


def get_negated_weights(descriptor: Descriptor) -> dict[str, float]:
    """Return the descriptor weights of a sentence in which `descriptor` is negated or has ended."""
    if descriptor.name in SECURE_DESCRIPTORS:
        return {"unease": 0.6, "anxiety": 0.4}
    return (
        {"vitality": 0.5, "curiosity": 0.5}
        if descriptor.name in APATHETIC_DESCRIPTORS
        else NEGATED_PARENT_WEIGHTS[descriptor.parent]
    )


class SentenceGrammar:
    """Generates labeled sentences, with synonyms taken from `phrases`."""

    def __init__(self, phrases: Sequence[Labelled], rng: random.Random) -> None:
        self.rng = rng
        self.descriptors = [
            descriptor for descriptor in get_descriptors() if abs(descriptor.valence) >= MIN_ABS_VALENCE
        ]
        self.sampling_weights = [
            5 if descriptor.name in COMMON_DESCRIPTORS else 1 for descriptor in self.descriptors
        ]
        self.synonyms = defaultdict(list)
        for text, labels in phrases:
            self.synonyms[labels].append(text)

    def sample_descriptor(self) -> Descriptor:
        """Sample a descriptor, favoring the common ones."""
        return self.rng.choices(self.descriptors, self.sampling_weights)[0]

    def sample_word(self, descriptor: Descriptor) -> str:
        """Sample the descriptor's name or one of its synonyms."""
        return self.rng.choice([descriptor.name, *self.synonyms[(descriptor.name,)][:SYNONYM_COUNT]])

    def sample_sentence(self) -> LabeledSentence:
        """Sample a template and fill it with words for descriptors of two different parents."""
        primary, secondary = self.sample_descriptor(), self.sample_descriptor()
        while secondary.parent == primary.parent:
            secondary = self.sample_descriptor()
        # Sampling weight, templates, descriptor weights and degree.
        patterns = [
            (3, PLAIN_TEMPLATES, {primary.name: 1.0}, 1.0),
            (1, WEAK_TEMPLATES, {primary.name: 1.0}, 0.6),
            (1, STRONG_TEMPLATES, {primary.name: 1.0}, 1.2),
            (4, NEGATION_TEMPLATES, get_negated_weights(primary), 0.8),
            (2, CONTRAST_TEMPLATES, {primary.name: 1.0}, 1.0),
            (1, EQUAL_BLEND_TEMPLATES, {primary.name: 0.5, secondary.name: 0.5}, 1.0),
            (0.5, UNEQUAL_BLEND_TEMPLATES, {primary.name: 0.75, secondary.name: 0.25}, 1.0),
            (0.2, AFTERMATH_TEMPLATES, {"relief": 0.5, "calm": 0.25, "hush": 0.25}, 1.0),
            (0.1, PRELUDE_TEMPLATES, {"foreboding": 0.7, "suspense": 0.3}, 1.0),
        ]
        _, templates, weights, degree = self.rng.choices(patterns, [pattern[0] for pattern in patterns])[0]
        template, place, lull, trouble = (
            self.rng.choice(alternatives.split("|"))
            for alternatives in (templates, PLACE_WORDS, LULL_WORDS, TROUBLE_WORDS)
        )
        text = template.format(
            a=self.sample_word(primary),
            b=self.sample_word(secondary),
            place=place,
            lull=lull,
            trouble=trouble,
        )
        return LabeledSentence(text, weights, degree)
