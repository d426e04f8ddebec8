"""The reader's notes on a mood, as they apply to the atmosphere model."""

from emospace_server.emotion.passages import NoMoodNote
from emospace_server.pipelines.atmosphere.words.reading import read_text


def select_mood_notes(notes: tuple[str, ...]) -> tuple[str, ...]:
    """Return `notes` without "no clear mood" for a part of the mood that sets the weather or the time."""
    return tuple(
        note
        for note in notes
        if not (isinstance(note, NoMoodNote) and read_text(note.part, is_scene=False).mentions)
    )
