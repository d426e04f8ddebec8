"""Collects every analysis of a sample into the contents of report.json."""

import pandas as pd

from emospace_server.study.results.block_analysis import analyze_block
from emospace_server.study.results.effects import analyze_outcomes
from emospace_server.study.results.outcomes import create_score_measure, find_outcomes
from emospace_server.study.results.quality import count_groups, summarize_data_quality
from emospace_server.study.results.reliability import analyze_reliability
from emospace_server.study.results.sample import StudySample
from emospace_server.study.results.scores import create_score_table, iter_score_definitions
from emospace_server.study.results.stats import (
    StatsResult,
    correct_families,
    run_t_test,
    summarize_values,
)

REPORT_FORMAT_VERSION = 1


def analyze_sample(sample: StudySample) -> StatsResult:
    """Return the statistics, exclusions and data quality measures, with the keys of report.json."""
    manifest, scores = sample.study.manifest, create_score_table(sample)
    exclusions = [
        {"participant": code, "experiment": None, "reason": reason}
        for code, reason in sample.exclusions.items()
    ]
    experiments = {}
    for block, track, rows, reasons in sample.iter_blocks():
        is_ranker_block = track == "ranking"
        exclusions += [
            {"participant": code, "experiment": block.experiment, "reason": reason}
            for code, reason in reasons
        ]
        name = (
            f"{block.experiment} (rankers)"
            if is_ranker_block and block.kind == "intake"
            else block.experiment
        )
        experiments[name] = analyze_block(manifest, block, rows) | {"rankers": is_ranker_block}
    return {
        "format": REPORT_FORMAT_VERSION,
        "title": manifest.design.title,
        "mode": sample.mode,
        "rehearsal": manifest.is_rehearsal,
        "freeze": sample.study.digest,
        "participants": len(sample.get_analyzed_codes("vr")),
        "rankers": len(sample.get_analyzed_codes("ranking")),
        "answers": len(sample.analyzed_answers["vr"]),
        "rankings": len(sample.analyzed_answers["ranking"]),
        "experiments": experiments,
        "groups": count_groups(sample),
        "outcomes": analyze_outcomes(find_outcomes(sample, scores)),
        "scales": _analyze_scales(sample, scores),
        "exclusions": exclusions,
        "quality": summarize_data_quality(sample),
    }


def _analyze_scales(sample: StudySample, scores: pd.DataFrame) -> list[StatsResult]:
    """Describe each score in each block. A scale about stimuli is averaged within person first."""
    results = []
    for block in sample.study.manifest.get_blocks("vr"):
        answers = sample.answers[
            sample.answers["experiment"].eq(block.experiment) & sample.answers["role"].eq(block.kind)
        ]
        texts, block_results = {question.id: question.text for question in block.questions}, []
        for definition in iter_score_definitions(sample.study.design, block):
            rows = create_score_measure(definition).select_rows({"scores": scores}, (block.experiment,))
            means = rows.groupby("participant")["value"].mean()
            items = definition.tabulate_items(answers[answers["participant"].isin(means.index)])
            reliability = analyze_reliability(items.groupby(answers["participant"]).mean())
            for item_id, statistics in reliability["items"].items():
                statistics |= {"text": texts[item_id], "reverse": item_id in definition.reversed_items}
            result: StatsResult = {
                "name": definition.name,
                "scale": definition.scale,
                "subscale": definition.subscale,
                "experiment": block.experiment,
                "scoring": definition.scoring,
                "bounds": list(definition.bounds),
                "summary": summarize_values(means, definition.bounds),
                "prorated": int((rows["answered"] < rows["items"]).sum()),
                "reliability": reliability,
            }
            if block.against is not None:  # it is given on the scale of one item
                against = block.against * (len(definition.item_ids) if definition.scoring == "sum" else 1)
                result["t_test"] = run_t_test(means, against, definition.bounds)
            block_results.append(result)
        correct_families((None, result["t_test"]) for result in block_results if "t_test" in result)
        results += block_results
    return results
