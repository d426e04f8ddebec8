"""Tests of scores, reliability, attention checks and exposures, from the log to the export and the report."""

import re
from statistics import correlation, mean, variance

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from emospace_server.study.results.analysis import analyze_sample
from emospace_server.study.results.export import export_dataset
from emospace_server.study.results.reliability import analyze_reliability
from emospace_server.study.results.report import write_report
from emospace_server.study.results.sample import StudySample
from tests.study.log_helpers import choose_biased_answer, log_session, select_answer
from tests.study.results_helpers import create_custom_study, index_outcomes, read_exported_table

pytestmark = pytest.mark.study
HAND_ITEMS = [f"HQ{index}" for index in range(5)]
NO_FACTORS = {'valence = ["negative", "neutral", "positive"]': ""}
FORM_BLOCK = '[[block]]\nexperiment = "{}"\nkind = "form"\ntitle = "Form"\nscales = ["presence"]\n{}\n'


def create_policy(get_value):
    """Return a policy that answers each question of a block with `get_value(step, question)`."""

    def choose_answer(question, labels, rng):
        if question.step.kind != "question":
            return choose_biased_answer(question, labels, rng)
        return select_answer(question, lambda spec: get_value(question.step, spec), rng)

    return choose_answer


def test_scores_and_reliability_match_independent_calculation_on_real_ratings(external_data, tmp_path):
    """`Humanness` is the data set's own mean of five items. Two are entered here as reversed items."""
    from sklearn.decomposition import FactorAnalysis

    ratings = pd.read_csv(external_data / "study/HafniaHandsResponses.csv").sort_values("Trial")
    tables = {
        name: ratings[ratings["Condition"] == condition]
        .groupby(["PID", "Measure"])["Response"]
        .first()
        .unstack()
        for name, condition in (("before", "Mismatched Hand"), ("after", "Matched Hand"))
    }
    study = create_custom_study(
        tmp_path / "study",
        blocks="".join(FORM_BLOCK.format(name, "matrix = true") for name in tables),
        changes=NO_FACTORS,
        files={
            "presence.csv": "item,text,reverse\nHQ0,a,\nHQ1,b,yes\nHQ2,c,\nHQ3,d,\nHQ4,e,yes\n",
            "stimuli.csv": "item,set\n",
        },
    )
    for slot, person in enumerate(tables["before"].index):

        def get_value(step, spec, person=person):
            return tables[step.experiment].at[person, spec.scale.item.upper()] * (-1) ** spec.scale.reverse

        log_session(study, str(person), slot, policy=create_policy(get_value))
    sample = StudySample.load(study.directory, "real")
    export_dataset(sample, tmp_path / "out")
    rows, results = read_exported_table(tmp_path / "out", "scores"), analyze_sample(sample)

    assert len(rows) == 2 * 112
    for row in rows:
        expected_score = tables[row["experiment"]].at[int(row["participant"]), "Humanness"]
        assert float(row["value"]) == pytest.approx(expected_score, abs=1e-9)
    for scale in results["scales"]:
        items, reliability = tables[scale["experiment"]][HAND_ITEMS], scale["reliability"]
        # Hoyt's form of α: one minus the residual over the between-person mean square.
        residuals = items.sub(items.mean(axis=1), axis=0) - items.mean() + items.stack().mean()
        ratio = (residuals**2).sum().sum() / (111 * 4) / (5 * variance(items.mean(axis=1)))
        assert reliability["alpha"] == pytest.approx(1 - ratio, abs=1e-12)
        lower_bound = 1 - ratio * stats.f.isf(0.025, 111, 444)
        assert reliability["ci95"][0] == pytest.approx(lower_bound)
        factor = FactorAnalysis(1, tol=1e-10, svd_method="lapack").fit(items)
        common_variance = factor.components_.sum() ** 2
        omega = common_variance / (common_variance + factor.noise_variance_.sum())
        assert reliability["omega"] == pytest.approx(omega, abs=1e-5)
        item_rest = correlation(items["HQ1"], items.sum(axis=1) - items["HQ1"])
        assert reliability["items"]["presence.hq1"]["item_rest"] == pytest.approx(item_rest)
    paired = stats.ttest_rel(tables["after"]["Humanness"], tables["before"]["Humanness"])
    assert results["outcomes"][0]["change"]["t_test"]["t"] == pytest.approx(paired.statistic)


def test_sum_is_reversed_prorated_and_missing_when_too_few_items_are_answered(tmp_path):
    study = create_custom_study(
        tmp_path / "study",
        blocks=FORM_BLOCK.format("before", "") + FORM_BLOCK.format("after", "against = 1"),
        changes=NO_FACTORS | {"least = -3\nmost = 3": 'least = 0\nmost = 3\nscoring = "sum"'},
        files={
            "presence.csv": "item,text,subscale,reverse\na,a,x,\nb,b,x,yes\nc,c,y,\nd,d,y,\ne,e,y,\n",
            "stimuli.csv": "item,set\n",
        },
    )
    answers = {"before": dict.fromkeys("abcde", 0), "after": {"a": 3, "b": 1, "c": 0, "d": 1, "e": 2}}
    policy = create_policy(lambda step, spec: answers[step.experiment][spec.scale.item])
    for slot, last_item in enumerate("xed"):

        def is_last(step, last_item=last_item):
            return (step.experiment, step.question) == ("after", f"presence.{last_item}")

        log_session(study, f"P{slot}", slot, policy=policy, until=is_last)
    sample = StudySample.load(study.directory, "real")
    export_dataset(sample, tmp_path / "out")
    rows = [row for row in read_exported_table(tmp_path / "out", "scores") if row["administration"] == "2"]
    columns = ("value", "change", "answered", "analysed")
    assert {(row["participant"], row["subscale"]): tuple(map(row.get, columns)) for row in rows} == {
        ("P0", ""): ("8.0", "5.0", "5", "1"),
        ("P0", "x"): ("5.0", "2.0", "2", "1"),
        ("P0", "y"): ("3.0", "3.0", "3", "1"),
        ("P1", ""): ("7.5", "4.5", "4", "1"),
        ("P1", "x"): ("5.0", "2.0", "2", "1"),
        ("P1", "y"): ("", "", "2", "0"),
        ("P2", ""): ("", "", "3", "0"),
        ("P2", "x"): ("5.0", "2.0", "2", "1"),
        ("P2", "y"): ("", "", "1", "0"),
    }
    results = write_report(sample, tmp_path / "report.html")
    total = next(scale for scale in results["scales"] if scale["experiment"] == "after")
    assert (total["summary"]["mean"], total["prorated"], total["bounds"]) == (7.75, 1, [0, 15])
    assert (total["t_test"]["against"], total["reliability"]["undefined"]) == (5, "fewer than three people")
    assert not re.search(r"[ >](nan|None)[ <]", (tmp_path / "report.html").read_text(encoding="utf-8"))


@pytest.mark.parametrize(
    ("values", "reason"),
    [([[1], [2], [3]], "one item"), ([[1, 3], [2, 2], [3, 1]], "every person has the same score")],
)
def test_undefined_reliability_gives_reason(values, reason):
    result = analyze_reliability(pd.DataFrame(values, dtype=float))
    assert (result["alpha"], result["omega"], result["undefined"]) == (None, None, reason)


def test_constant_item_has_alpha_but_no_omega_or_correlation():
    result = analyze_reliability(pd.DataFrame([[1, 1, 4], [2, 2, 4], [3, 3, 4], [np.nan, 1, 1]]))
    assert (result["n"], result["alpha"], result["omega"]) == (3, pytest.approx(0.75), None)
    assert [item["item_rest"] for item in result["items"].values()] == [pytest.approx(1)] * 2 + [None]


def test_attention_rule_and_exposure_durations_reach_export_and_report(tmp_path):
    check = 'id = "seen"\ntype = "pick"\ntext = "Pick man"\noptions = "gender"\nexpected = "man"\n'
    changes = {
        "most_failed = 0": "most_failed = 1",
        'set = "places"': 'trials = 3\nset = "places"',
        'id = "arousal"': f'{check}[[block.question]]\nid = "arousal"',
    }
    study = create_custom_study(tmp_path / "study", changes=changes)

    def lengthen_exposure(reports):
        return [
            report.model_copy(update={"duration_ms": 30008.0}) if report.duration_ms == 30000 else report
            for report in reports
        ]

    def interrupt_exposure(reports):
        if len(reports) < 4:
            return reports
        first_run = [report.model_copy(update={"run": "1", "id": f"1{report.id}"}) for report in reports]
        first_run[-1] = first_run[-1].model_copy(update={"duration_ms": 4000.0, "interruption": "away"})
        return first_run + reports

    for failed_count, time_step in enumerate((lengthen_exposure, interrupt_exposure, list)):

        def get_value(step, spec, failed_count=failed_count):
            return "woman" if spec.id == "seen" and step.number <= failed_count else spec.expected

        log_session(
            study, f"P{failed_count}", failed_count, policy=create_policy(get_value), time_step=time_step
        )
    sample = StudySample.load(study.directory, "real")
    results = write_report(sample, tmp_path / "report.html")
    export_dataset(sample, tmp_path / "out")

    assert results["exclusions"] == [
        {"participant": "P2", "experiment": None, "reason": "failed 2 of 4 attention checks"}
    ]
    assert "more than 1 attention check was excluded from all analyses (n = 1)" in results["methods"]
    assert results["groups"][study.design.get_group(2)] == {"began": 2, "inattentive": 1, "analysed": 1}
    assert "seen" not in results["experiments"]["viewing"]["questions"]
    assert index_outcomes(results)["viewing: pleasure"]["manipulation_check"]["passed"] is None
    people = read_exported_table(tmp_path / "out", "participants")
    assert [(row["group"], row["checks_failed"]) for row in people] == [
        (study.design.get_group(slot), str(slot)) for slot in range(3)
    ]

    rows = [row for row in read_exported_table(tmp_path / "out", "responses") if row["stimulus"]]
    columns = ("participant", "intended_ms", "exposure_ms", "flags", "analysed")
    assert {tuple(map(row.get, columns)) for row in rows} == {
        ("P0", "30000.0", "30008.0", "", "1"),
        ("P1", "30000.0", "30000.0", "interrupted", "1"),
        ("P2", "30000.0", "30000.0", "", "0"),
    }
    assert all(row["stimulus"].endswith(row["label_valence"]) and not row["condition"] for row in rows)
    cut_rows = [
        row for row in read_exported_table(tmp_path / "out", "exposures") if row["interrupted"] == "1"
    ]
    assert [(row["actual_ms"], row["interruption"]) for row in cut_rows] == [("4000.0", "away")] * 3
    [summary] = (entry for entry in results["quality"]["exposures"] if entry["phase"] == "stimulus")
    assert [summary[key] for key in ("complete", "interrupted", "mean_error_ms", "max_error_ms")] == [
        6,
        3,
        4,
        8,
    ]

    scores = read_exported_table(tmp_path / "out", "scores")
    presence = [
        row for row in read_exported_table(tmp_path / "out", "responses") if row["experiment"] == "presence"
    ]
    expected_score = mean(
        int(row["value"]) * (-1 if row["question"] in ("presence.screen", "presence.room") else 1)
        for row in presence
        if row["participant"] == "P0" and row["question"] != "presence.check"
    )
    assert float(next(row for row in scores if row["scale"] == "presence")["value"]) == pytest.approx(
        expected_score
    )
    assert {row["analysed"] for row in scores if row["participant"] == "P2"} == {"0"}
    codebook = pd.read_csv(tmp_path / "out/documentation/codebook.csv")
    assert (
        list(codebook[codebook["description"].str.endswith("stimuli.csv")]["variable"])
        == sample.label_columns
    )
