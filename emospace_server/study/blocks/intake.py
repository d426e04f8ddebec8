"""`kind = "intake"`: questions that describe the participant. Both rosters answer them."""

from typing import Literal

from emospace_server.study.blocks.base import StudyBlock


class IntakeBlock(StudyBlock):
    """Its answers are described, and appear in the participants table."""

    accepted_keys = ("order", "scales", "matrix")

    kind: Literal["intake"]

    def validate_kind(self) -> None:
        super().validate_kind()
        if not isinstance(self.instructions, str):
            raise ValueError("instructions: must be one text, because an intake is the same for everyone")
