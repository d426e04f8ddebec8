"""`kind = "rest"`: a timed interval without stimuli, such as a physiological baseline."""

from typing import Literal

from emospace_server.study.blocks.base import StudyBlock


class RestBlock(StudyBlock):
    """Shows gray for `duration` seconds, with a fixation cross unless `cross` is false."""

    question_types = ()
    accepted_keys = ("groups", "duration", "cross")

    kind: Literal["rest"]

    def validate_kind(self) -> None:
        if self.duration is None:
            raise ValueError("duration: is missing; give the rest's length in seconds")
