"""The outcomes of a study: each numeric question or score, with the rows and factors of its model.

The report and the exported R script both take their models from here.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Literal

import pandas as pd

from emospace_server.study.blocks import StudyBlock
from emospace_server.study.manifest import StudyManifest
from emospace_server.study.question_types import ChoiceQuestion, PickQuestion
from emospace_server.study.question_types.base import ManipulationCheck
from emospace_server.study.results.administrations import find_administrations
from emospace_server.study.results.factorial import FactorialModel
from emospace_server.study.results.sample import LABEL_PREFIX, RESPONSE_ROLES, StudySample
from emospace_server.study.results.scores import ScoreDefinition, iter_score_definitions
from emospace_server.study.results.stats import FRACTION_SCALE, Scale

BASELINE_COLUMN = "value before"  # no factor can have this name


@dataclass(frozen=True)
class Measure:
    """A number that can be read from an exported table. Blocks that repeat a measure have equal ones.

    Attributes:
        name: The question's id, or the score's name.
        table: The table that holds it.
        selectors: The (column, value) pairs that select its rows.
        bounds: Its least and greatest value.
        wording: The question's text in a form, where it tells apart two questions with one id.
        column: The column that holds it.
        success: If set, the measure is 1 where `column` equals this, and 0 elsewhere.
        ends: The words at the ends of its scale.
    """

    name: str
    table: Literal["responses", "scores"]
    selectors: tuple[tuple[str, str | None], ...]
    bounds: Scale
    wording: str = ""
    column: str = "value"
    success: str | None = None
    ends: tuple[str, str] = field(default=("", ""), compare=False)

    @property
    def is_binary(self) -> bool:
        """Whether it is a choice or an accuracy, whose mean is a proportion."""
        return self.column != "value"

    def select_rows(self, tables: Mapping[str, pd.DataFrame], experiments: tuple[str, ...]) -> pd.DataFrame:
        """Return its analyzed rows in `experiments`, with the measure as the float column `value`."""
        rows = tables[self.table]
        rows = rows[rows["experiment"].isin(experiments) & rows["analysed"].eq(1)]
        for column, value in self.selectors:
            rows = rows[rows[column].isna() if value is None else rows[column].eq(value)]
        values = rows[self.column] if self.success is None else rows[self.column].eq(self.success)
        return rows.assign(value=values.astype(float))


@dataclass(frozen=True)
class Factor:
    """The column of an exported table that holds a factor, and the factor's levels in order."""

    column: str
    levels: tuple[str, ...]


@dataclass(frozen=True)
class Outcome:
    """One administration of a measure.

    Attributes:
        measure: What was measured.
        experiments: The blocks whose rows are analyzed together.
        baseline: The blocks of the first administration, if this is a later one in a form.
        factors: By name. Of two that are confounded, the model keeps the first.
        check: The manipulation check on this measure, if any.
        is_supplementary: Whether the block's own analysis already compares the levels of every factor.
        tables: The responses and scores tables.
    """

    measure: Measure
    experiments: tuple[str, ...]
    baseline: tuple[str, ...]
    factors: dict[str, Factor]
    check: ManipulationCheck | None
    is_supplementary: bool
    tables: Mapping[str, pd.DataFrame]

    @property
    def title(self) -> str:
        return f"{' + '.join(self.experiments)}: {self.measure.name}"

    @cached_property
    def rows(self) -> pd.DataFrame:
        """The participant, the value, each factor, and the stimulus or the baseline value if there is one."""
        rows = self.measure.select_rows(self.tables, self.experiments)
        columns = {name: rows[name] for name in ("participant", "value")}
        columns |= {name: rows[factor.column] for name, factor in self.factors.items()}
        if rows["stimulus"].notna().any():
            columns["stimulus"] = rows["stimulus"]
        if self.baseline:
            baseline_rows = self.measure.select_rows(self.tables, self.baseline)
            baseline_values = baseline_rows.groupby("participant")["value"].mean()
            columns[BASELINE_COLUMN] = rows["participant"].map(baseline_values).astype(float)
        return pd.DataFrame(columns)

    @cached_property
    def model(self) -> FactorialModel:
        """The model of `rows`. It keeps the manipulation check's factor in preference to any other."""
        levels = {name: factor.levels for name, factor in self.factors.items()}
        covariate = BASELINE_COLUMN if self.baseline else None
        model = FactorialModel.specify(self.rows, levels, covariate)
        if self.check and (self.check.factor,) in model.omitted_terms:
            return FactorialModel.specify(self.rows, {self.check.factor: ()} | levels, covariate)
        return model


def find_outcomes(sample: StudySample, scores: pd.DataFrame) -> list[Outcome]:
    """Return every outcome that has a factor or a baseline, in the protocol's order."""
    manifest, responses = sample.study.manifest, sample.responses
    tables = {"responses": responses[responses["role"].isin(RESPONSE_ROLES)], "scores": scores}
    blocks_by_measure = defaultdict(list)
    for block in manifest.get_blocks("vr"):
        for measure in _iter_measures(manifest, block):
            blocks_by_measure[measure, block.kind if block.has_stimuli else "form"].append(block)
    outcomes = []
    for (measure, kind), blocks in blocks_by_measure.items():
        administrations = find_administrations(manifest.design, blocks)
        is_repeated = kind == "form" and len(administrations) > 1
        for index, experiments in enumerate(administrations):
            members = [block for block in blocks if block.experiment in experiments]
            checks = (
                question.manipulation_check
                for block in members
                for question in block.questions
                if ("question", question.id) in measure.selectors
            )
            check = next(filter(None, checks), None)
            factors = _find_factors(manifest, members, measure)
            baseline = administrations[0] if is_repeated and index else ()
            # Groups are allocated at random, so they are not compared before the manipulation.
            is_pretest = is_repeated or members[0].kind == "intake"
            if baseline or (factors and (check or not is_pretest)):
                is_supplementary = (
                    kind != "form"
                    and measure.table == "responses"
                    and factors.keys() <= {"medium", *(["condition"] if kind == "pairs" else [])}
                )
                outcomes.append(
                    Outcome(measure, experiments, baseline, factors, check, is_supplementary, tables)
                )
    block_order = [block.experiment for block in manifest.design.blocks]
    return sorted(outcomes, key=lambda outcome: block_order.index(outcome.experiments[-1]))


def _iter_measures(manifest: StudyManifest, block: StudyBlock) -> Iterator[Measure]:
    """Yield the measures of `block`. Choices and accuracies count only if there is a group or factor."""
    design = manifest.design
    for question in block.questions if block.kind != "intake" else ():
        if (question.scale and not question.manipulation_check) or question.expected is not None:
            continue
        create_measure = partial(Measure, question.id, "responses", (("question", question.id),))
        if question.bounds:
            ends = getattr(question, "low", None) or "", getattr(question, "high", None) or ""
            wording = "" if block.has_stimuli else question.text
            yield create_measure(question.bounds, wording, ends=ends)
        elif design.groups or block.factors or block.conditions:
            if isinstance(question, ChoiceQuestion) and design.conditions:
                yield create_measure(FRACTION_SCALE, column="condition", success=design.conditions.treatment)
            elif isinstance(question, PickQuestion) and any(
                question.options in item.labels for item in manifest.trials[block.experiment]
            ):
                yield create_measure(FRACTION_SCALE, column="correct")
    yield from map(create_score_measure, iter_score_definitions(design, block))


def create_score_measure(definition: ScoreDefinition) -> Measure:
    """Return the measure that reads the score `definition` from the scores table."""
    selectors = (("scale", definition.scale), ("subscale", definition.subscale))
    return Measure(definition.name, "scores", selectors, definition.bounds)


def _find_factors(manifest: StudyManifest, blocks: list[StudyBlock], measure: Measure) -> dict[str, Factor]:
    """Return the factors with two or more levels that apply to all of `blocks`."""
    design = manifest.design
    stimuli = [
        stimulus
        for block in blocks
        for item in manifest.trials[block.experiment]
        # A pair lists its treatment first, and a difference is the later level minus the earlier.
        for stimulus in (item.stimuli[::-1] if block.kind == "pairs" else item.stimuli)
    ]
    groups = (group for group in design.groups if any(block.includes_group(group) for block in blocks))
    conditions = () if measure.column == "condition" else (stimulus.condition for stimulus in stimuli)
    factors = {
        "group": Factor("group", tuple(groups)),
        "condition": Factor("condition", tuple(dict.fromkeys(conditions))),
        **{
            name: Factor(LABEL_PREFIX + name, tuple(design.factors[name]))
            for name in blocks[0].factors
            if all(name in block.factors for block in blocks)
        },
        "medium": Factor("medium", tuple(sorted({medium for block in blocks for medium in block.media}))),
        "experiment": Factor("experiment", tuple(block.experiment for block in blocks)),
    }
    return {name: factor for name, factor in factors.items() if len(factor.levels) > 1}
