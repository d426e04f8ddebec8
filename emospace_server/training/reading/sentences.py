"""Template sentences in spoken wording: negation, intensifying negatives, turns, and text without a mood."""

import random
from collections import defaultdict
from collections.abc import Sequence

from emospace_server.emotion.descriptors import (
    NEUTRAL_DESCRIPTOR,
    PARENTS,
    Descriptor,
    get_descriptor_indices,
    get_descriptors,
)
from emospace_server.training.reading.teacher import RatedVocabulary
from emospace_server.training.space.corpora import Labelled
from emospace_server.training.space.grammar import LabeledSentence, SentenceGrammar, get_negated_weights

COMMON_WORD_COUNT = 20_000  # the lexicon's most frequent words, from which templates are filled
MIN_FILLER_VALENCE = 0.4
MIN_NEUTRAL_PROBABILITY = 0.8
ADJECTIVE_SUFFIXES = ("ful", "ous", "ed", "ing", "y", "ive", "able", "ant", "ent", "less", "ic")
LEXICON_FILLER_PROBABILITY = 0.3

SUBJECTS = (
    "|||||I'm |I am |I feel |it's |it is |this is |this place is |we are |make it |it feels |feeling |"
    "I was |something |she is |honestly, "
)
NEGATIONS = (
    "not {a}|not {a}|not {a}|not very {a}|not so {a}|not too {a}|not really {a}|not that {a}|not quite {a}|"
    "not exactly {a}|not particularly {a}|not at all {a}|not {a} at all|not {a} in the slightest|"
    "not even close to {a}|not a bit {a}|not {a} anymore|no longer {a}|anything but {a}|anything but {a}|"
    "everything but {a}|anything except {a}|far from {a}|a long way from {a}|nowhere near {a}|hardly {a}|"
    "scarcely {a}|barely {a}|in no way {a}|never {a}|less than {a}|the reverse of {a}|the opposite of {a}|"
    "not what I'd call {a}|neither {a} nor {c}|not {a} or {c}|non-{a}|done being {a}|through with feeling {a}"
)
NEGATED_SENTENCES = (
    "I don't feel {a}|i dont feel {a}|I do not feel {a} now|it doesn't feel {a}|it isn't {a}|it isnt {a}|"
    "im not {a}|we aren't {a}|it wasn't {a}|ain't {a}|I can't feel {a}|I cannot be {a}|I can't {a}|"
    "I don't think it's {a}|I wouldn't say I'm {a}|nobody is {a} here|nothing is {a}|don't make it {a}|"
    "I don't want it {a}|I don't want to feel {a}|stop being {a}|no {a}|no {a} here|no {a} left|zero {a}|"
    "no more {a}|no sign of {a}|not a shred of {a}|without {a}|without any {a}|lacking {a}|a lack of {a}|"
    "empty of {a}|free from {a}|rid of the {a}|the absence of {a}|no need to be {a}|nothing to be {a} about|"
    "the {a} has gone|the {a} has faded|my {a} is over|the {a} has lifted|all my {a} has vanished|"
    "I've lost my {a}|I got over the {a}|I left the {a} behind|I used to be {a}|I was {a} once|"
    "the least {a} I have been|there's nothing {a} about this|I haven't felt {a} in years"
)
AFFIRMING_NEGATIVES = (
    "I've never been so {a}|never felt more {a}|never been this {a}|couldn't be more {a}|"
    "it could not be any more {a}|I can't stop being {a}|can't stop {a}|can't help being {a}|nothing but {a}|"
    "nothing short of {a}|I can't believe how {a} it is|not just {a} but {c}|not only {a}, also {c}|"
    "no doubt {a}|isn't it {a}|no end of {a}|never-ending {a}|so {a} I can't think|{a} like never before|"
    "too {a} for words|I don't know why I'm so {a}|{a}, no question|not a little {a}|still {a}"
)
TURNS = (
    "I was {b} but now I'm {a}|I felt {b}, but now I feel {a}|first {b}, then {a}|{b} at first, {a} now|"
    "it started {b} and ended {a}|it was {b} until it got {a}|I used to be {b}, these days I'm {a}|"
    "I expected to be {b}, but I'm {a}|{b} yesterday, {a} today|now {a}, after being {b}|"
    "I'm {a} now, though I was {b} before|it looks {b} but it's really {a}|I should be {b}, yet I'm {a}|"
    "{a} despite the {b}|although it was {b}, I am {a}|{b}, no wait, {a}|{b}, I mean {a}|"
    "I'm not {b}, I'm {a}|no longer {b}, just {a}|I went from {b} to {a}|the {b} became {a}|"
    "we were {b} for a while and now we're {a}|{a}, definitely not {b}|the {b} is gone and I feel {a}"
)
PHRASE_TURNS = (
    "{b}, but now {a}|{b}, and then {a}|{b} until {a}|it was {b}, but then {a}|before, {b}; now, {a}"
)
REQUESTS = (
    "like {a}|make it feel like {a}|it should be like {a}|I want {a}|give me {a}|something like {a}|"
    "um, {a}|you know, {a}|can you make it {a}|the feeling of {a}|imagine {a}|{a}, please|kind of {a}|"
    "show me {a}|think {a}|{a}, that sort of thing|as if {a}|{a}.|{a}!"
)
NEUTRAL_TEMPLATES = (
    "a {a}|a {a}|the {a}|some {a}|two {a}|my {a}|a {a} and a {b}|the {a} is on the {b}|where is the {a}|"
    "this is a {a}|a {a} with a {b}|I have a {a}|{a} {b}"
)


class SpokenGrammar(SentenceGrammar):
    """Adds spoken wordings to `SentenceGrammar`, and fills templates with the lexicon's words too.

    Args:
        phrases: Phrases labeled with descriptors.
        lexicon: The teacher's ratings.
    """

    def __init__(self, phrases: Sequence[Labelled], lexicon: RatedVocabulary) -> None:
        super().__init__(phrases, random.Random())
        self.phrases = [phrase for phrase in phrases if " " in phrase.text and len(phrase.labels) == 1]
        self.single_words = defaultdict[str, list[str]](list)
        self.rated_words = defaultdict[str, list[str]](list)
        self.neutral_words = []
        for text, labels in phrases:
            if " " not in text:
                self.single_words[labels[0]].append(text)
        for word, row in zip(lexicon.words, lexicon.ratings[:COMMON_WORD_COUNT], strict=False):
            if row[-1] >= MIN_NEUTRAL_PROBABILITY:
                self.neutral_words.append(word)
            elif abs(row[0]) >= MIN_FILLER_VALENCE and word.endswith(ADJECTIVE_SUFFIXES):
                # A negative prefix is oversampled, for double negations such as "not unkind".
                repeat_count = 4 if word.startswith(("un", "dis")) else 1
                self.rated_words[PARENTS[row[3:-1].argmax()]] += [word] * repeat_count

    def sample_word(self, descriptor: Descriptor) -> str:
        """Sample one of the descriptor's closest synonyms, or any single word that is labeled with it."""
        words = self.single_words[descriptor.name]
        return (
            self.rng.choice(words) if words and self.rng.random() < 0.5 else super().sample_word(descriptor)
        )

    def sample_sentence(self) -> LabeledSentence:
        """Sample a sentence of any pattern."""
        patterns = {
            super().sample_sentence: 4,
            self._sample_negation: 6,
            self._sample_affirmation: 2.5,
            self._sample_turn: 2.5,
            self._sample_phrase_turn: 0.5,
            self._sample_request: 3,
            self._sample_neutral_sentence: 1,
        }
        return self.rng.choices(list(patterns), list(patterns.values()))[0]()

    def _sample_negation(self) -> LabeledSentence:
        descriptor, word = self._sample_filler()
        is_sentence = self.rng.random() < 0.45
        template = (
            self._choose(NEGATED_SENTENCES)
            if is_sentence
            else self._choose(SUBJECTS) + self._choose(NEGATIONS)
        )
        text = template.format(a=word, c=self.sample_word(descriptor))
        return LabeledSentence(text, get_negated_weights(descriptor), 0.8)

    def _sample_affirmation(self) -> LabeledSentence:
        descriptor, word = self._sample_filler()
        is_plain = self.rng.random() < 0.4
        template = self._choose(SUBJECTS) + "{a}" if is_plain else self._choose(AFFIRMING_NEGATIVES)
        return LabeledSentence(template.format(a=word, c=self.sample_word(descriptor)), {descriptor.name: 1})

    def _sample_turn(self) -> LabeledSentence:
        current, former = self.sample_descriptor(), self.sample_descriptor()
        text = self._choose(TURNS).format(a=self.sample_word(current), b=self.sample_word(former))
        return LabeledSentence(text, {current.name: 1})

    def _sample_phrase_turn(self) -> LabeledSentence:
        current, former = self.rng.sample(self.phrases, 2)
        text = self._choose(PHRASE_TURNS).format(a=current.text, b=former.text)
        return LabeledSentence(text, {current.labels[0]: 1})

    def _sample_request(self) -> LabeledSentence:
        phrase = self.rng.choice(self.phrases)
        return LabeledSentence(self._choose(REQUESTS).format(a=phrase.text), {phrase.labels[0]: 1})

    def _sample_neutral_sentence(self) -> LabeledSentence:
        first, second = self.rng.choices(self.neutral_words, k=2)
        return LabeledSentence(
            self._choose(NEUTRAL_TEMPLATES).format(a=first, b=second), {NEUTRAL_DESCRIPTOR: 1}
        )

    def _sample_filler(self) -> tuple[Descriptor, str]:
        """Sample a word and its descriptor. A word of the lexicon has its parent as its descriptor."""
        descriptor = self.sample_descriptor()
        words = self.rated_words[descriptor.parent]
        if words and self.rng.random() < LEXICON_FILLER_PROBABILITY:
            return get_descriptors()[get_descriptor_indices()[descriptor.parent]], self.rng.choice(words)
        return descriptor, self.sample_word(descriptor)

    def _choose(self, alternatives: str) -> str:
        return self.rng.choice(alternatives.split("|"))
