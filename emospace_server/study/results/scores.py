"""Scores of multi-item scales: reverse scoring, subscales, missing items, and change since the first time."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

import pandas as pd

from emospace_server.study.blocks import StudyBlock
from emospace_server.study.design import StudyDesign
from emospace_server.study.results.administrations import find_administrations
from emospace_server.study.results.sample import RESPONSE_ROLES, StudySample
from emospace_server.study.results.stats import EQUALITY_TOLERANCE, Scale

OCCASION_COLUMNS = ("participant", "group", "experiment", "trial", "medium", "stimulus", "condition")
SCORE_COLUMNS = ("scale", "subscale", "value", "items", "answered", "administration", "change")


@dataclass(frozen=True)
class ScoreDefinition:
    """How a scale or one of its subscales is scored.

    Attributes:
        scale: The scale's name.
        subscale: None for the whole scale.
        item_bounds: The least and greatest answer, by question id.
        reversed_items: The ids of the reverse-scored questions.
        scoring: "mean" or "sum".
        least_answered: The fraction of the items that a score needs.
    """

    scale: str
    subscale: str | None
    item_bounds: tuple[tuple[str, Scale], ...]
    reversed_items: frozenset[str]
    scoring: str
    least_answered: float

    @property
    def name(self) -> str:
        return f"{self.scale}.{self.subscale}" if self.subscale else self.scale

    @property
    def item_ids(self) -> list[str]:
        return [item_id for item_id, _ in self.item_bounds]

    @property
    def bounds(self) -> Scale:
        """The least and the greatest score."""
        divisor = 1 if self.scoring == "sum" else len(self.item_bounds)
        minimum, maximum = (sum(bounds[end] for _, bounds in self.item_bounds) / divisor for end in (0, 1))
        return minimum, maximum

    def tabulate_items(self, answers: pd.DataFrame) -> pd.DataFrame:
        """Return the reverse-scored items in `answers`, with a column per item and a row per occasion.

        An occasion is a form, or one showing of a stimulus. It is indexed by its first row in `answers`.
        """
        rows = answers[answers["question"].isin(self.item_ids)]
        keys = [rows[column] for column in ("participant", "experiment", "stimulus", "condition")]
        repetitions = rows.groupby([*keys, rows["question"]], dropna=False).cumcount()
        occasions = rows.index.to_series().groupby([*keys, repetitions], dropna=False).transform("first")
        items = rows.assign(occasion=occasions).pivot(index="occasion", columns="question", values="value")
        items = items.reindex(columns=self.item_ids).astype(float)
        for item_id, (minimum, maximum) in self.item_bounds:
            if item_id in self.reversed_items:
                items[item_id] = minimum + maximum - items[item_id]
        return items

    def compute_scores(self, items: pd.DataFrame) -> "pd.Series[float]":
        """Score each row of `tabulate_items`. A sum with missing items is prorated; with too many, NaN."""
        scores = items.mean(axis=1) * items.shape[1] if self.scoring == "sum" else items.mean(axis=1)
        is_scorable = items.notna().mean(axis=1) >= self.least_answered - EQUALITY_TOLERANCE
        return scores.round(12).where(is_scorable)


def iter_score_definitions(design: StudyDesign, block: StudyBlock) -> Iterator[ScoreDefinition]:
    """Yield the scores of the scales in `block`. Attention checks belong to none."""
    for name in dict.fromkeys(question.scale.name for question in block.questions if question.scale):
        spec = design.scales[name]
        items = [
            (question.id, question.bounds, question.scale)
            for question in block.questions
            if question.bounds and question.scale and question.scale.name == name
        ]
        subscales = list(dict.fromkeys(item.subscale for *_, item in items if item.subscale))
        for subscale in [None, *subscales] if spec.total or not subscales else subscales:
            if members := [entry for entry in items if subscale in (None, entry[2].subscale)]:
                yield ScoreDefinition(
                    name,
                    subscale,
                    tuple((question_id, bounds) for question_id, bounds, _ in members),
                    frozenset(question_id for question_id, _, item in members if item.reverse),
                    spec.scoring,
                    spec.least_answered,
                )


def create_score_table(sample: StudySample) -> pd.DataFrame:
    """Return a row for each score of each participant, by the scales of the freeze that they ran on."""
    answers = sample.responses[sample.responses["role"].isin([*RESPONSE_ROLES, "intake"])]
    freezes = answers["participant"].map(lambda code: sample.studies_by_participant[code].digest)
    columns = [*OCCASION_COLUMNS, *SCORE_COLUMNS, "flags", "analysed", *sample.label_columns]
    tables = [
        table
        for digest, study in sample.studies.items()
        for table in _iter_score_tables(sample, study.design, answers[freezes == digest])
    ]
    table = pd.concat([pd.DataFrame(columns=columns), *tables])[columns].astype(object)
    table = table.sort_index(kind="stable").sort_values("participant", kind="stable").reset_index(drop=True)
    return table.where(table.notna(), None)


def _iter_score_tables(
    sample: StudySample, design: StudyDesign, answers: pd.DataFrame
) -> Iterator[pd.DataFrame]:
    blocks_by_score = defaultdict(list)
    for block in design.blocks:
        for definition in iter_score_definitions(design, block):
            blocks_by_score[definition, block.has_stimuli].append(block)
    for (definition, has_stimuli), blocks in blocks_by_score.items():
        first_scores: pd.Series[float] | None = None
        for number, experiments in enumerate(find_administrations(design, blocks), start=1):
            items = definition.tabulate_items(answers[answers["experiment"].isin(experiments)])
            scores, table = definition.compute_scores(items), answers.loc[items.index]
            is_analyzed = scores.notna() & (
                table["analysed"].eq(1)
                if has_stimuli
                else table["participant"].isin(sample.get_analyzed_codes("vr"))
            )
            change: pd.Series[float] | None = (
                None if first_scores is None else scores - table["participant"].map(first_scores)
            )
            if number == 1 and not has_stimuli:
                first_scores = scores.groupby(table["participant"]).mean()
            yield table.assign(
                scale=definition.scale,
                subscale=definition.subscale,
                value=scores,
                items=items.shape[1],
                answered=items.count(axis=1),
                administration=number,
                change=None if change is None else change.round(12),
                analysed=is_analyzed.astype(int),
            ).astype(object)
