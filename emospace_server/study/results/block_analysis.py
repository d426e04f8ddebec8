"""The analyses from which a block kind selects. Their unit of analysis is always the participant."""

from collections.abc import Iterator

import pandas as pd

from emospace_server.study.blocks import StudyBlock
from emospace_server.study.blocks.base import QuestionResults
from emospace_server.study.manifest import StudyManifest
from emospace_server.study.question_types import PickQuestion, QuestionSpec
from emospace_server.study.results.stats import (
    FRACTION_SCALE,
    StatsResult,
    compute_difference_scale,
    compute_participant_means,
    correct_families,
    run_sign_test,
    run_t_test,
    summarize_values,
)


def analyze_block(manifest: StudyManifest, block: StudyBlock, rows: pd.DataFrame) -> StatsResult:
    """Analyze the `rows` of `block`. A scale's items and attention checks are reported elsewhere."""
    analyzer, items = RowAnalyzer(manifest, block, rows), manifest.trials[block.experiment]
    questions: dict[str, StatsResult] = {
        key: question.model_dump(mode="json", exclude={"id"}, exclude_none=True)
        | {"bounds": question.bounds and list(question.bounds)}
        | {"possible_values": question.describe_values(manifest.design)}
        | statistics
        for question in block.questions
        if not question.scale and question.expected is None
        for key, statistics in block.analyze_question(question, analyzer).items()
    }
    ratings = (result for result in questions.values() if result["bounds"])
    correct_families((None, result["t_test"]) for result in ratings if "t_test" in result)
    return {
        "kind": block.kind,
        "title": block.title,
        "n": rows["participant"].nunique(),
        "items": {item.id: item.labels for item in items},
        "media": sorted(set(rows["medium"]), reverse=True),
        "conditions": {name: items[0].get_stimulus(name).model for name in analyzer.conditions},
        "questions": questions,
    }


class RowAnalyzer:
    """The `BlockAnalyzer` of one block's analyzed rows."""

    def __init__(self, manifest: StudyManifest, block: StudyBlock, rows: pd.DataFrame) -> None:
        self._design, self._block, self._rows = manifest.design, block, rows
        self._items = manifest.trials[block.experiment]
        self.conditions = [stimulus.condition for item in self._items[:1] for stimulus in item.stimuli]
        if block.kind == "ranking":
            mean_ranks = compute_participant_means(rows, "condition", self.conditions).mean()
            self.conditions.sort(key=mean_ranks.fillna(0).__getitem__)

    def summarize_answers(self, question: QuestionSpec) -> QuestionResults:
        rows = self._select_rows(question)
        result = self._summarize_rows(question, rows)
        groups = self._block.groups or self._design.groups
        if len(groups) > 1 and rows["group"].notna().any():
            result["groups"] = {
                group: self._summarize_rows(question, rows[rows["group"] == group]) for group in groups
            }
        return {question.id: result}

    def test_against(self, question: QuestionSpec, value: float) -> QuestionResults:
        test = run_t_test(self._select_rows(question)["value"], value, question.bounds or FRACTION_SCALE)
        return {question.id: self.summarize_answers(question)[question.id] | {"t_test": test}}

    def test_choices(self, question: QuestionSpec) -> QuestionResults:
        return {key: _analyze_choices(rows, self.conditions[0]) for key, rows in self._split_media(question)}

    def test_paired_ratings(self, question: QuestionSpec) -> QuestionResults:
        scale, results = question.bounds or FRACTION_SCALE, {}
        treatment, control = self.conditions
        for key, rows in self._split_media(question):
            means = compute_participant_means(rows, "condition", self.conditions)
            results[key] = {
                "conditions": {name: summarize_values(means[name], scale) for name in self.conditions},
                "t_test": run_t_test(means[treatment] - means[control], 0, compute_difference_scale(scale)),
            }
        return results

    def summarize_by_medium(self, question: QuestionSpec) -> QuestionResults:
        """Summarize the answers by the medium in which each was actually given. No test is run."""
        rows = self._select_rows(question)
        media = sorted({*self._block.media, *rows["medium"]}, reverse=True)
        result: StatsResult = {
            "media": {
                medium: self._summarize_rows(question, rows[rows["medium"] == medium]) for medium in media
            }
        }
        if isinstance(question, PickQuestion):
            result["chance"] = 1 / len(self._design.options[question.options])
            if not any(question.options in item.labels for item in self._items):
                return {question.id: result | {"unscored": f"no item has an intended {question.options}"}}
            rows = rows.assign(value=rows["correct"])
        elif not question.bounds:
            return {question.id: result}
        means, scale = compute_participant_means(rows, "medium", media), question.bounds or FRACTION_SCALE
        if isinstance(question, PickQuestion):
            result["accuracy"] = {medium: summarize_values(means[medium], scale) for medium in media}
        if len(media) == 2:
            result["vr_minus_desktop"] = summarize_values(
                means["vr"] - means["desktop"], compute_difference_scale(scale)
            )
        return {question.id: result}

    def summarize_ranks(self, question: QuestionSpec) -> QuestionResults:
        ranks = compute_participant_means(self._select_rows(question), "condition", self.conditions)
        methods = {name: summarize_values(ranks[name], (1, len(self.conditions))) for name in self.conditions}
        return {question.id: {"methods": methods}}

    def _select_rows(self, question: QuestionSpec) -> pd.DataFrame:
        return self._rows[self._rows["question"] == question.id]

    def _split_media(self, question: QuestionSpec) -> Iterator[tuple[str, pd.DataFrame]]:
        """Yield the report key and the rows of `question`, for each medium if the block has two."""
        rows, media = self._select_rows(question), self._block.media
        if len(media) == 1:
            yield question.id, rows
        else:
            yield from ((f"{question.id} ({medium})", rows[rows["medium"] == medium]) for medium in media)

    def _summarize_rows(self, question: QuestionSpec, rows: pd.DataFrame) -> StatsResult:
        if question.bounds:
            means = rows["value"].astype(float).groupby(rows["participant"]).mean()
            return {"summary": summarize_values(means, question.bounds)}
        counts = rows["value"].value_counts()
        codes = question.get_options(self._design) or sorted(counts.index)
        return {"answers": len(rows), "counts": {code: int(counts.get(code, 0)) for code in codes}}


def _analyze_choices(rows: pd.DataFrame, treatment: str) -> StatsResult:
    """Test each participant's fraction of choices for `treatment` against 0.5.

    One participant's choices are not independent, so the pooled count is only descriptive.
    """
    chose_treatment = rows["condition"].eq(treatment).astype(float)
    fractions = chose_treatment.groupby(rows["participant"]).mean()
    counts_by_item = chose_treatment.groupby(rows["stimulus"]).agg(["sum", "size"])
    return {
        "chosen": int(chose_treatment.sum()),
        "of": len(rows),
        "chose_a": int(rows["value"].eq("A").sum()),
        "share": summarize_values(fractions, FRACTION_SCALE),
        "t_test": run_t_test(fractions, 0.5, FRACTION_SCALE),
        "sign_test": run_sign_test(fractions, 0.5),
        "by_item": {
            item: {"chosen": int(chosen), "of": int(total)}
            for item, chosen, total in counts_by_item.itertuples()
        },
    }
