"""Helpers that write complete sessions to a study's log without a server."""

import random
from contextlib import closing
from functools import reduce

from emospace_server.protocol import Answer, TimedSequence
from emospace_server.protocol.timing import create_phase_reports
from emospace_server.study.log import StudyLog
from emospace_server.study.session.answer_model import describe_cell
from emospace_server.study.session.plan import STIMULUS_LETTERS, create_plan, summarize_plan
from emospace_server.study.session.questions import AGREE, StudyQuestion
from emospace_server.study.session.record import ParticipantRecord
from emospace_server.study.session.session import ParticipantSession, ValidatedAnswer
from tests.study.study_helpers import RANKING_METHODS

START_TIME, END_TIME = "2027-01-05T09:00:00+00:00", "2027-01-05T09:45:00+00:00"


def select_answer(question, choose_target, rng):
    """Return the value that the inputs of the question type's simulated answer select."""
    inputs = question.simulate_inputs(choose_target, rng)
    return question.validate_answer(reduce(question.update_selection, inputs, None))


def create_model_policy(model, code):
    """Return a policy for `log_session` that answers as the participant `code` of an `AnswerModel`."""

    def choose_answer(question, labels, rng):
        step = question.step
        if step.kind != "question":
            return choose_biased_answer(question, labels, rng)
        item = model.manifest.find_item(step.experiment, step.item)
        shown = item and (item, question.stimuli[step.rated or 0])
        cell = describe_cell(step.experiment, step.medium, step.group, shown)
        return select_answer(question, lambda spec: model.draw_answer(code, spec, cell), rng)

    return choose_answer


def choose_biased_answer(question, labels, rng):
    """Answer with noise and a bias toward the treatment, VR and the first of `RANKING_METHODS`."""
    spec, step = question.spec, question.step
    conditions = [stimulus.condition for stimulus in question.stimuli]
    if step.kind != "question":
        return AGREE if step.kind == "consent" else 1
    if spec.type in ("matrix", "manikin", "slider") or spec.expected is not None or spec.scale:
        return select_answer(question, lambda row: row.expected, rng)
    match spec.type:
        case "choice":
            return STIMULUS_LETTERS[conditions.index("emospace" if rng.random() < 0.8 else "baseline")]
        case "rating":
            is_preferred = spec.about == "vr" or (
                step.rated is not None and conditions[step.rated] == "emospace"
            )
            return min(max(round(rng.gauss(4.3 + 1.2 * is_preferred, 1.2)), 1), spec.points)
        case "pick":
            is_correct = spec.options in labels and rng.random() < 0.3
            return labels[spec.options] if is_correct else rng.choice(list(question.options))
        case "rank":
            order = sorted(conditions, key=lambda condition: rng.gauss(RANKING_METHODS.index(condition), 1.5))
            return "".join(STIMULUS_LETTERS[conditions.index(condition)] for condition in order)
    return rng.randint(18, 32) if spec.type == "number" else "designer"


def log_session(
    study,
    code,
    slot,
    *,
    policy=choose_biased_answer,
    track="vr",
    until=None,
    medium=None,
    time_step=list,
    **fields,
):
    """Log one session, and return the participant's record.

    It stops before the experiment `until`, or before the first step for which `until` returns true.
    `time_step` maps the phase reports of an exact run of a timed step to those that are logged.
    """
    manifest, rng = study.manifest, random.Random(f"{track} {slot}")
    plan = create_plan(manifest, track, slot)
    labels = {item.id: item.labels for items in manifest.trials.values() for item in items}
    record = ParticipantRecord(
        id=code, track=track, slot=slot, freeze=study.digest, started=START_TIME, **fields
    )
    with closing(StudyLog(study.directory)) as log:
        with log.open_transaction() as db:
            db.execute("PRAGMA synchronous = OFF")
        log.start_session(record, plan, *summarize_plan(manifest, plan), [])
        for index, step in enumerate(plan):
            if until(step) if callable(until) else step.experiment == until:
                break
            if step.phases:
                session = ParticipantSession(study, record, plan, 0)
                sequence = TimedSequence(id=record.get_question_id(index, 0), panel="", phases=step.phases)
                for report in time_step(create_phase_reports(sequence)):
                    log.save_phase_report(report, session.validate_phase_report(report, END_TIME), [])
            record = record.with_step_completed(index, plan, END_TIME)
            if step.requires_answer:
                question = StudyQuestion.from_step(manifest, step)
                value = policy(question, labels.get(step.item, {}), rng)
                question_id = record.get_question_id(index, 0)
                answer = Answer.model_construct(
                    id=question_id, question=question_id, value=value, rt_ms=1234.5 + index
                )
                image_ids = tuple(step.stimuli)
                log.save_answer(
                    answer,
                    ValidatedAnswer(record, question, 0, value, image_ids, medium or step.medium, []),
                    [],
                )
        log.save_records([record], [])
    return record
