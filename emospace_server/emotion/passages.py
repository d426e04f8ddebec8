"""What is done to a passage of free text before it is encoded, and the notes that tell the user of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from emospace_server.emotion.descriptors import NEUTRAL_DESCRIPTOR, get_descriptor_indices
from emospace_server.emotion.language import classify_words, is_english
from emospace_server.emotion.spelling import correct_spelling

MIN_NEUTRAL_WEIGHT = 0.35  # text with this weight on the neutral descriptor holds no mood
NEUTRAL_REQUEST = re.compile(r"neutral|\b(?:normal|ordinary|plain|natural|default)\b", re.IGNORECASE)
MAX_QUOTED_LENGTH = 40  # characters
MAX_LISTED_CORRECTIONS = 5


@dataclass(frozen=True)
class Passage:
    """A passage that is ready to be encoded."""

    text: str  # with its typing errors corrected; the neutral descriptor's name in place of gibberish
    is_english: bool = True
    corrections: dict[str, str] = field(default_factory=dict)  # the replacement of each mistyped word
    is_unknown: bool = False  # no dictionary has any of its words


class NoMoodNote(str):
    """The note that `part` of a mood is read as neutral. A model that can show that part omits it."""

    part: str


def prepare_passage(text: str) -> Passage:
    """Detect the language of normalized `text`, and correct it if it is English."""
    if text.lower() in get_descriptor_indices():
        return Passage(text)
    if not is_english(text):
        return Passage(text, is_english=False)
    kinds = set(classify_words(text))
    if kinds == {"gibberish"}:
        return Passage(NEUTRAL_DESCRIPTOR)
    corrected_text, corrections = correct_spelling(text)
    return Passage(
        corrected_text, corrections=corrections, is_unknown="unknown" in kinds and "english" not in kinds
    )


def format_notes(text: str, passages: Sequence[Passage], neutral_weight: float) -> tuple[str, ...]:
    """Return the user's notes on one part of a mood.

    Args:
        text: The part, as the user wrote it.
        passages: The result of `prepare_passage` for each of its passages.
        neutral_weight: Its weight on the neutral descriptor.
    """
    notes = []
    corrections = {typed: word for passage in passages for typed, word in passage.corrections.items()}
    if corrections:
        pairs = [f'"{typed}" as "{word}"' for typed, word in corrections.items()]
        suffix = ", and more" if len(pairs) > MAX_LISTED_CORRECTIONS else ""
        notes.append(f"Read {', '.join(pairs[:MAX_LISTED_CORRECTIONS])}{suffix}.")
    if neutral_weight >= MIN_NEUTRAL_WEIGHT and not NEUTRAL_REQUEST.search(text):
        notes.append(format_no_mood_note(text))
    elif all(passage.is_unknown for passage in passages):
        notes.append(f"{_quote_text(text)} is not a known word, so its mood is a guess.")
    return tuple(notes)


def format_no_mood_note(text: str) -> NoMoodNote:
    """Return the note for a part of a mood that is read as neutral."""
    note = NoMoodNote(
        f'{_quote_text(text)} holds no clear mood, so it is read as neutral; name a feeling, such as "calm".'
    )
    note.part = text
    return note


def _quote_text(text: str) -> str:
    return f'"{text}"' if len(text) <= MAX_QUOTED_LENGTH else f'"{text[: MAX_QUOTED_LENGTH - 3]}..."'
