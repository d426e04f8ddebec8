"""`type = "pick"`: one option of a list."""

from collections.abc import Mapping
from typing import Literal

from emospace_server.errors import InputError
from emospace_server.study.definitions import StudyDefinitions
from emospace_server.study.fields import Identifier, suggest_name
from emospace_server.study.question_types.base import OptionQuestion


class PickQuestion(OptionQuestion):
    """The answer is a code of the `[options]` list that `options` names."""

    log_kind = "options"

    type: Literal["pick"]
    options: Identifier

    def get_options(self, design: StudyDefinitions) -> Mapping[str, str]:
        return design.options[self.options]

    def validate_in_design(self, design: StudyDefinitions) -> None:
        if self.options not in design.options:
            suggestion = suggest_name(self.options, design.options)
            raise InputError(f"options: needs a list [options.{self.options}]; {suggestion}")
        super().validate_in_design(design)

    def describe(self, design: StudyDefinitions) -> str:
        return f"one of {len(self.get_options(design))}"

    def describe_values(self, design: StudyDefinitions) -> str:
        return "; ".join(f"{code} = {label}" for code, label in self.get_options(design).items())
