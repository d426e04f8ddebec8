"""The question types of an authoring session, with their widgets and answer validation."""

import secrets
from collections.abc import Container
from typing import Annotated, Literal

from pydantic import Field

from emospace_server.errors import InputError
from emospace_server.panels.widgets import Choice, Likert, Option
from emospace_server.utils.frozen_model import FrozenModel


def validate_integer(value: object, minimum: int, maximum: int, description: str) -> int:
    """Return `value` as an int in [minimum, maximum], or raise an `InputError` that names `description`."""
    # A client with a single numeric type can send 6 as 6.0.
    if (
        isinstance(value, bool)
        or not isinstance(value, int | float)
        or value % 1
        or not minimum <= value <= maximum
    ):
        raise InputError(f"{description} is a whole number from {minimum} to {maximum}")
    return int(value)


class TakeQuestion(FrozenModel):
    """The fields common to all question types. `pictures` holds picture ids."""

    id: str = Field(default_factory=lambda: secrets.token_hex(16))
    name: str
    text: str
    pictures: tuple[str, ...]

    def get_hint(self, value: object, seen_pictures: Container[str | None]) -> str:
        """Return the instruction for the selection `value`, or "" if the question needs none."""
        return ""


class TakeRatingQuestion(TakeQuestion):
    """A Likert rating of one picture, from 1 (labelled `low`) to `points` (labelled `high`)."""

    type: Literal["rating"] = "rating"
    points: int = 7
    low: str
    high: str

    def validate_answer(self, value: object) -> int:
        """Return `value` as a rating, or raise `InputError`."""
        return validate_integer(value, 1, self.points, "a rating")

    def get_subject(self, value: object) -> str:
        """Return the id of the rated picture."""
        return self.pictures[0]

    def build_widget(self, value: object) -> Likert:
        """Build the rating widget with `value` selected, or nothing if it is None."""
        selected = None if value is None else self.validate_answer(value)
        return Likert(
            id="rating", label=self.text, points=self.points, low=self.low, high=self.high, value=selected
        )


class TakeChoiceQuestion(TakeQuestion):
    """A choice of one picture. `letters[i]` labels `pictures[i]`."""

    type: Literal["forced_choice"] = "forced_choice"
    letters: tuple[str, ...] = ("A", "B")

    def validate_answer(self, value: object) -> str:
        """Return `value` as one of `letters`, or raise `InputError`."""
        if value not in self.letters:
            raise InputError(f"the choice must be one of {' and '.join(self.letters)}")
        return str(value)

    def get_subject(self, value: object) -> str:
        """Return the id of the picture that `value` selects."""
        return self.pictures[self.letters.index(self.validate_answer(value))]

    def get_hint(self, value: object, seen_pictures: Container[str | None]) -> str:
        """Explain the letters, and after a selection, which picture must still be seen."""
        for letter, picture in zip(self.letters, self.pictures, strict=True):
            if value not in (None, letter) and picture not in seen_pictures:
                return f"Confirm unlocks once you have seen both. Select {letter} to see it."
        return "A is the take before, B the current one. Select one to see it."

    def build_widget(self, value: object) -> Choice:
        """Build the choice widget with `value` selected, or nothing if it is None."""
        options = tuple(Option(id=letter, label=letter) for letter in self.letters)
        selected = None if value is None else self.validate_answer(value)
        return Choice(id="pick", label=self.text, options=options, value=selected)


Question = Annotated[TakeRatingQuestion | TakeChoiceQuestion, Field(discriminator="type")]
