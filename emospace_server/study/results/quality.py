"""Data quality: flags, attention checks, exposure timing, and attrition by group."""

import pandas as pd

from emospace_server.study.results.sample import StudySample
from emospace_server.study.results.stats import StatsResult


def count_groups(sample: StudySample) -> dict[str, StatsResult]:
    """Return, for each group, how many people began, failed the attention rule, and are analyzed.

    An erased participant has no group, and is in none of the counts.
    """
    inattentive_codes, analyzed_codes = _find_inattentive_codes(sample), set(sample.get_analyzed_codes("vr"))
    counts = {}
    for group in sample.study.design.groups:
        codes = {code for code, row in sample.participants.items() if row["group"] == group}
        counts[group] = {
            "began": len(codes),
            "inattentive": len(codes & inattentive_codes),
            "analysed": len(codes & analyzed_codes),
        }
    return counts


def summarize_data_quality(sample: StudySample) -> StatsResult:
    """Count flagged, redone and sickness answers, and compute medians. Flagged answers are still analyzed."""
    all_answers, answers = sample.answers, pd.concat(sample.analyzed_answers.values())
    sickness = all_answers[(all_answers["experiment"] == "sickness") & (all_answers["role"] == "check")]
    over_limit = sickness[sickness["value"].astype(float) >= sample.study.design.sickness.pause_at]
    by_experiment = (
        answers[["rt_ms", "seen"]].astype(float).groupby(answers["experiment"].to_numpy(), sort=False)
    )
    medians = by_experiment.median()
    return {
        "flags": {
            str(flag): int(count)
            for flag, count in answers["flags"].dropna().map(str.split).explode().value_counts().items()
        },
        "redone": all_answers[all_answers["role"] == "redone"]["answer_id"].nunique(),
        "felt_sick": over_limit["participant"].nunique(),
        "medians": medians.astype(object).where(medians.notna(), None).to_dict("index"),
        "attention": _summarize_attention(sample),
        "exposures": _summarize_exposures(sample),
    }


def _find_inattentive_codes(sample: StudySample) -> set[str]:
    most_failed = sample.study.design.attention.most_failed
    return {code for code, (failed_count, _) in sample.attention_checks.items() if failed_count > most_failed}


def _summarize_attention(sample: StudySample) -> StatsResult:
    checks = sample.attention_checks.values()
    return {
        "most_failed": sample.study.design.attention.most_failed,
        "answered": sum(answered_count for _, answered_count in checks),
        "failed": sum(failed_count for failed_count, _ in checks),
        "inattentive": len(_find_inattentive_codes(sample)),
    }


def _summarize_exposures(sample: StudySample) -> list[StatsResult]:
    """Compare real and intended durations by block and phase, for the analyzed participants.

    The errors are those of the phases that were not interrupted.
    """
    exposures = sample.exposures
    exposures = exposures[
        exposures["participant"].isin(sample.get_analyzed_codes("vr")) & exposures["practice"].eq(0)
    ]
    summaries = []
    for (experiment, phase), rows in exposures.groupby(["experiment", "phase"], sort=False):
        complete_rows = rows[rows["interrupted"].eq(0)]
        errors = (complete_rows["actual_ms"] - complete_rows["intended_ms"]).astype(float)
        summaries.append(
            {
                "experiment": experiment,
                "phase": phase,
                "complete": len(complete_rows),
                "interrupted": len(rows) - len(complete_rows),
                "intended_ms": [rows["intended_ms"].min(), rows["intended_ms"].max()],
                "mean_error_ms": float(errors.mean()) if len(errors) else None,
                "max_error_ms": float(errors.abs().max()) if len(errors) else None,
            }
        )
    return summaries
