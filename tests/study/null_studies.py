"""Measures the false-positive rate of every test in the induction template's report.

    python -m tests.study.null_studies [FIRST_SEED [STUDY_COUNT]]

It logs the planned sessions once. Each seed then redraws their answers as `simulate --policy realistic` does.
"""

import sys
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

from emospace_server.study.question_types import QuestionContext
from emospace_server.study.results.effects import analyze_outcomes
from emospace_server.study.results.outcomes import find_outcomes
from emospace_server.study.results.scores import create_score_table
from emospace_server.study.session.answer_model import AnswerModel, describe_cell
from tests.study.results_helpers import log_modeled_sample
from tests.study.study_helpers import create_induction_study


def redraw_answer(model, row):
    """Return the answer that `model` gives in place of the log row `row`."""
    manifest = model.manifest
    if row["experiment"] in manifest.trials:
        questions = manifest.design.get_block(row["experiment"]).questions
        question = next(question for question in questions if question.id == row["question"])
        item = manifest.find_item(row["experiment"], row["stimulus"])
        cell = describe_cell(row["experiment"], row["medium"], row["group"], item and (item, item.stimuli[0]))
        if (target := model.draw_answer(row["participant"], question, cell)) is not None:
            return question.simulate_inputs(target, None, QuestionContext())[0]
    return row["value"]


def iter_rejections(sample, seed):
    """Yield the name of each test, and whether it rejects at .05 in the null study `seed`."""
    model = AnswerModel(sample.study.manifest, seed=seed)
    answers = [row | {"value": redraw_answer(model, row)} for row in sample.records.answers]
    sample = replace(sample, records=replace(sample.records, answers=answers))
    for outcome in analyze_outcomes(find_outcomes(sample, create_score_table(sample))):
        assert not outcome["model"]["undefined"], seed
        for term, effect in outcome["model"]["effects"].items():
            yield f"{outcome['name']}: {term}", effect["p"] < 0.05
        if outcome["change"]:
            yield f"{outcome['name']}: change", outcome["change"]["t_test"]["p"] < 0.05
        if outcome["manipulation_check"]:
            yield f"{outcome['name']}: manipulation check", outcome["manipulation_check"]["passed"]


def print_rates(first_seed=0, study_count=200):
    with tempfile.TemporaryDirectory() as directory:
        study = create_induction_study(Path(directory))
        sample, counts = log_modeled_sample(study, range(study.design.participants)), Counter()
        for seed in range(first_seed, first_seed + study_count):
            counts.update({name: int(is_rejected) for name, is_rejected in iter_rejections(sample, seed)})
    for name, count in counts.items():
        print(f"{name}\t{count} of {study_count}\t{count / study_count:.1%}")


if __name__ == "__main__":
    print_rates(*map(int, sys.argv[1:]))
