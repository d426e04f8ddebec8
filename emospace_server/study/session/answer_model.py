"""A generative model of numeric answers, with participant and stimulus variance and planted effects."""

import math
import random
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from functools import lru_cache

from emospace_server.errors import InputError
from emospace_server.study.blocks import StudyBlock
from emospace_server.study.fields import suggest_name
from emospace_server.study.manifest import Stimulus, StudyManifest, TrialItem
from emospace_server.study.question_types import QuestionSpec
from emospace_server.study.question_types.base import SimulationTarget

EFFECT_PATTERN = re.compile(r"(?P<outcome>[^:]+):(?P<levels>[^,=]+=[^,]+(,[^,=]+=[^,]+)*):(?P<size>[^:]+)")

# Standard deviations, as fractions of a question's range. docs/results.md compares them with real ratings.
PARTICIPANT_SD = 0.12
PARTICIPANT_BY_LEVEL_SD = 0.05  # for each block, and each level of a factor, condition or medium
PARTICIPANT_SLOPE_SD = 0.06  # at the first and the last level of a factor, in opposite directions
STIMULUS_SD = 0.07
STIMULUS_BY_LEVEL_SD = 0.03  # for each group, condition or medium
TRAIT_SD = 0.18  # between participants, on what the items of a scale have in common
ITEM_SD = 0.04
RESIDUAL_SD = 0.15
SUBSCALE_CORRELATION = 0.4

Cell = Mapping[str, str]  # the level of each column that describes a trial


@dataclass(frozen=True)
class PlantedEffect:
    """Adds `size` scale points to `outcome` in the trials that have all of `levels`, given by column."""

    outcome: str
    levels: Cell
    size: float

    @classmethod
    def parse(cls, text: str, manifest: StudyManifest) -> "PlantedEffect":
        """Parse OUTCOME:COLUMN=LEVEL,...:SIZE. Raise `InputError` if it would affect no answer."""
        try:
            effect = cls._parse_syntax(text)
            effect._validate(manifest)
        except InputError as error:
            raise InputError(f"--effect {text!r}: {error}") from None
        return effect

    @classmethod
    def _parse_syntax(cls, text: str) -> "PlantedEffect":
        if not (match := EFFECT_PATTERN.fullmatch(text)):
            raise InputError("expected OUTCOME:COLUMN=LEVEL:SIZE, such as pleasure:group=attend:-0.5")
        pairs = [[part.strip() for part in pair.split("=", 1)] for pair in match["levels"].split(",")]
        if len(levels := dict(pairs)) < len(pairs):
            raise InputError("a column occurs twice; give one --effect for each of its levels")
        try:
            size = float(match["size"].replace("−", "-"))
        except ValueError:
            size = math.nan
        if not math.isfinite(size):
            raise InputError(f"the size {match['size']!r} is not a number, such as -0.5")
        return cls(match["outcome"].strip(), levels, size)

    def _validate(self, manifest: StudyManifest) -> None:
        names_by_block = [
            (block, {name for question in block.questions for name in _get_outcome_names(block, question)})
            for block in manifest.get_blocks("vr")
        ]
        _validate_name("numeric outcome", self.outcome, set().union(*(names for _, names in names_by_block)))
        blocks = (block for block, names in names_by_block if self.outcome in names)
        cells = [cell for block in blocks for cell in _iter_cells(manifest, block)]
        for column, level in self.levels.items():
            _validate_name("column", column, set().union(*cells))
            _validate_name(column, level, {cell[column] for cell in cells if column in cell})
        if not any(self.levels.items() <= cell.items() for cell in cells):
            raise InputError(f"no answer to {self.outcome} has this combination of levels")


def _validate_name(noun: str, name: str, valid_names: Collection[str]) -> None:
    if name not in valid_names:
        raise InputError(f"there is no {noun} {name!r}; {suggest_name(name, sorted(valid_names))}")


def _get_outcome_names(block: StudyBlock, question: QuestionSpec) -> list[str]:
    """Return the names of `question` and of its scores, or none if it is not modeled."""
    if not question.bounds or question.expected is not None or block.kind == "intake":
        return []
    if not (item := question.scale):
        return [question.id]
    return [question.id, item.name, *([f"{item.name}.{item.subscale}"] if item.subscale else [])]


def describe_cell(
    experiment: str, medium: str, group: str | None, shown: tuple[TrialItem, Stimulus] | None
) -> Cell:
    """Return the columns that describe a trial. `shown` is its item and stimulus, if it has any."""
    cell = shown[0].labels | {"stimulus": shown[0].id, "condition": shown[1].condition} if shown else {}
    return cell | {"experiment": experiment, "medium": medium} | ({"group": group} if group else {})


def _iter_cells(manifest: StudyManifest, block: StudyBlock) -> Iterator[Cell]:
    for group in block.groups or manifest.design.groups or [None]:
        stimuli: list[tuple[TrialItem, Stimulus] | None] = [
            (item, stimulus)
            for item in manifest.get_items(block, group)
            for stimulus in item.stimuli
            if block.assign != "group" or stimulus.condition == group
        ]
        for medium in block.media or ("vr", "desktop"):
            yield from (describe_cell(block.experiment, medium, group, shown) for shown in stimuli or [None])


@dataclass(frozen=True)
class AnswerModel:
    """Draws answers as the scale's midpoint, plus the planted effects, plus normal random terms.

    Each draw depends only on `seed` and on what it describes, so the order of the calls does not matter.
    Another seed draws other participants and other stimuli.
    """

    manifest: StudyManifest
    effects: tuple[PlantedEffect, ...] = ()
    seed: int = 0

    def draw_answer(self, participant: str, question: QuestionSpec, cell: Cell) -> SimulationTarget:
        """Return a number before rounding and clipping, an attention check's answer, or else None."""
        block = self.manifest.design.get_block(cell["experiment"])
        if not (question.bounds and (names := _get_outcome_names(block, question))):
            return question.expected
        minimum, maximum = question.bounds
        deviation = sum(
            weight * _draw_normal(self.seed, *key)
            for weight, *key in self._iter_random_terms(participant, question, block, cell)
        )
        shift = deviation * (maximum - minimum) + sum(
            effect.size
            for effect in self.effects
            if effect.outcome in names and effect.levels.items() <= cell.items()
        )
        return (minimum + maximum) / 2 + (-shift if question.scale and question.scale.reverse else shift)

    def _iter_random_terms(
        self, participant: str, question: QuestionSpec, block: StudyBlock, cell: Cell
    ) -> Iterator[tuple[float, *tuple[str | None, ...]]]:
        """Yield the weight of each random term, followed by the key of its standard normal value."""
        construct, stimulus = question.id, cell.get("stimulus")
        if item := question.scale:
            construct = f"{item.name}.{item.subscale}"
            yield TRAIT_SD * math.sqrt(SUBSCALE_CORRELATION), "scale", item.name, participant
            yield ITEM_SD, "item", question.id
        deviation = TRAIT_SD * math.sqrt(1 - SUBSCALE_CORRELATION) if item else PARTICIPANT_SD
        yield deviation, "participant", construct, participant
        crossed_columns = ["medium"] * (len(block.media) > 1)
        crossed_columns += ["condition"] * (block.kind == "pairs" or bool(block.conditions))
        for column in ("experiment", *crossed_columns, *block.factors):
            yield PARTICIPANT_BY_LEVEL_SD, "participant", construct, participant, column, cell.get(column)
        for column in block.factors:
            if cell.get(column) in (levels := self.manifest.design.factors[column]):
                position = 2 * levels.index(cell[column]) / (len(levels) - 1) - 1
                yield PARTICIPANT_SLOPE_SD * position, "slope", construct, participant, column
        if stimulus:
            yield STIMULUS_SD, "stimulus", construct, stimulus
            for column in ("group", *crossed_columns):
                yield STIMULUS_BY_LEVEL_SD, "stimulus", construct, stimulus, column, cell.get(column)
        experiment, medium, shown, condition = map(
            cell.get, ("experiment", "medium", "stimulus", "condition")
        )
        yield RESIDUAL_SD, "residual", question.id, participant, experiment, medium, shown, condition


@lru_cache(maxsize=4096)
def _draw_normal(*key: object) -> float:
    return random.Random(repr(key)).gauss()
