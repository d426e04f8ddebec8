"""Accuracy of the emotion space on held-out text.

python -m emospace_server.evaluation.reading GOEMOTIONS_DIRECTORY GLASGOW_CSV [--warriner CSV] [--space FILE]
"""

import json
from collections.abc import Sequence
from pathlib import Path
from statistics import correlation, fmean
from typing import Any, Literal

import typer

from emospace_server.emotion.descriptors import get_descriptor_indices
from emospace_server.emotion.dictionaries import get_mood_words
from emospace_server.emotion.passages import format_no_mood_note
from emospace_server.emotion.reader import Reader
from emospace_server.training.space import corpora
from emospace_server.training.space.corpora import Labelled, Word
from emospace_server.utils.csv import read_table

WARRINER_COLUMNS = ("v.mean.sum", "a.mean.sum", "d.mean.sum")


def predict_parents(reader: Reader, examples: Sequence[Labelled]) -> list[str]:
    """Return the predicted parent emotion of each example."""
    return [emotion.summary()["parent"] for emotion in reader.read_many(text for text, _ in examples)]


def compute_macro_f1(expected: Sequence[str], predicted: Sequence[str]) -> float:
    """Return the macro-F1 over the classes in `expected`. A prediction outside them counts as a miss."""
    hits = [label for label, prediction in zip(expected, predicted, strict=True) if label == prediction]
    return fmean(
        2 * hits.count(label_class) / (expected.count(label_class) + predicted.count(label_class))
        for label_class in sorted(set(expected))
    )


def evaluate_comments(reader: Reader, comments: Sequence[Labelled]) -> dict[str, float]:
    """Return the count and macro-F1 of the comments whose GoEmotions class is also a parent."""
    selected = [comment for comment in comments if comment.labels[0] in corpora.SHARED_CLASSES]
    expected = [comment.labels[0] for comment in selected]
    return {"count": len(selected), "macro_f1": compute_macro_f1(expected, predict_parents(reader, selected))}


def evaluate_words(reader: Reader, words: Sequence[Word]) -> dict[str, float]:
    """Return Pearson's r between predicted and human ratings on each VAD axis."""
    predicted = [emotion.vad.tolist() for emotion in reader.read_many(word.text for word in words)]
    return {"count": len(words)} | {
        axis: correlation([vad[index] for vad in predicted], [word.vad[index] for word in words])
        for index, axis in enumerate(("valence", "arousal", "dominance"))
    }


def evaluate_phrases(reader: Reader, phrases: Sequence[Labelled]) -> dict[str, Any]:
    """Return the fraction of `phrases` with an acceptable result, and the others.

    A label is a parent, the sign of valence ("positive" or "negative"), or "mood" or "none" for whether the
    text gets the note that it holds no mood.
    """
    misses = {}
    for (text, labels), emotion in zip(phrases, reader.read_many(text for text, _ in phrases), strict=True):
        summary = emotion.to_summary()
        sign = "positive" if summary.valence > 0 else "negative"
        detection = "none" if format_no_mood_note(text) in emotion.notes else "mood"
        if {summary.parent, sign, detection}.isdisjoint(labels):
            misses[text] = summary.descriptors[0]
    return {"count": len(phrases), "accuracy": 1 - len(misses) / len(phrases), "misses": misses}


def load_rare_words(warriner_path: Path, glasgow_words: Sequence[Word]) -> list[Word]:
    """Return the words of Warriner et al.'s norms that are neither Glasgow headwords nor labeled by us."""
    known_words = get_mood_words() | {word.headword for word in glasgow_words}
    return [
        Word(row["word"], tuple((row.parse_number(column, 1, 9) - 5) / 4 for column in WARRINER_COLUMNS))
        for row in read_table(warriner_path, ["word", *WARRINER_COLUMNS])
        if row["word"].lower() not in known_words
    ]


def evaluate_descriptor_names(reader: Reader) -> dict[str, float]:
    """Return the minimum and mean weight of each descriptor's name on its own prototype (training data)."""
    own_weights = [
        float(emotion.weights[index])
        for index, emotion in enumerate(reader.read_many(get_descriptor_indices()))
    ]
    return {"least": min(own_weights), "mean": fmean(own_weights)}


def main(
    goemotions: Path,
    norms: Path,
    warriner: Path | None = None,
    space: Path | None = None,
    split: Literal["development", "test"] = "test",
) -> None:
    reader, (training_words, words) = Reader.load(space), corpora.load_word_norms(norms)
    groups = corpora.load_phrase_groups(split)
    results = {
        "fingerprint": reader.fingerprint,
        "comments": evaluate_comments(reader, corpora.load_comments(goemotions, "dev")),
        "words": evaluate_words(reader, words),
        "phrases": evaluate_phrases(reader, corpora.load_held_out_phrases()),
        **{name: evaluate_phrases(reader, phrases) for name, phrases in groups.items()},
        "names": evaluate_descriptor_names(reader),
    }
    if warriner:
        results["rare_words"] = evaluate_words(reader, load_rare_words(warriner, training_words + words))
    print(json.dumps(results, indent=2))


if __name__ == "__main__":
    typer.run(main)
