"""The parts of a design that its blocks and questions refer to by name."""

from collections.abc import Mapping
from typing import Protocol

from emospace_server.study.fields import Identifier, ProtocolTable


class StudyConditions(ProtocolTable):
    """The names of the two conditions of a pair."""

    treatment: Identifier
    control: Identifier


class StudyDefinitions(Protocol):
    """A block's or a question's view of `StudyDesign`, which contains them."""

    @property
    def groups(self) -> tuple[str, ...]: ...
    @property
    def conditions(self) -> StudyConditions | None: ...
    @property
    def treatment(self) -> str: ...
    @property
    def factors(self) -> Mapping[str, tuple[str, ...]]: ...
    @property
    def scales(self) -> Mapping[str, object]: ...
    @property
    def options(self) -> Mapping[str, Mapping[str, str]]: ...
