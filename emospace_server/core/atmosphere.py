"""How a recipe's atmosphere was determined, as plain data."""

from dataclasses import dataclass

from emospace_server.atmosphere import Atmosphere


@dataclass(frozen=True)
class WordMatch:
    """Words of the scene or the mood that set parameters of the atmosphere."""

    text: str  # as the user wrote it, such as "before sunrise"
    meaning: str  # what it was read as, such as "dawn"
    values: dict[str, float | str]  # by parameter name


@dataclass(frozen=True)
class AtmosphereSummary:
    """A recipe's atmosphere, after its mood, its words and its overrides were applied in that order."""

    values: Atmosphere
    words: tuple[WordMatch, ...] = ()
    unsupported: tuple[str, ...] = ()  # words that request something that the model cannot show

    @property
    def words_note(self) -> str:
        """The sentence that tells the user which words were understood, or an empty string."""
        readings = [
            f'"{match.text}"' + ("" if match.text.lower() == match.meaning else f" as {match.meaning}")
            for match in self.words
        ]
        return f"Understood {'; '.join(readings)}." if readings else ""

    @property
    def unsupported_note(self) -> str:
        """The sentence that tells the user what the model cannot show, or an empty string."""
        return f"This model cannot show: {', '.join(self.unsupported)}." if self.unsupported else ""

    @property
    def notes(self) -> tuple[str, ...]:
        """The sentences for `Frame.notes`."""
        return tuple(filter(None, (self.words_note, self.unsupported_note)))
