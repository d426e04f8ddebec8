"""Derives each answer's interruption flags by replaying a participant's events and answers."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from emospace_server.study.session.plan import PlanStep, SessionPlan
from emospace_server.study.session.record import ParticipantRecord

FLAGS_BY_EVENT_TYPE = {
    "pause": "paused",
    "stop": "paused",
    "halt": "paused",
    "away": "away",
    "back": "away",  # the absence may have begun in an earlier trial
    "connect": "reconnected",
    "disconnect": "reconnected",
    "seat": "reconnected",
    "recenter": "recentered",
}
REPLAYED_EVENT_TYPES = (*FLAGS_BY_EVENT_TYPE, "start", "continue", "resume", "redo", "phase")
TrialKey = tuple[int, int]  # (trial index, attempt)


@dataclass(frozen=True)
class LoggedAnswer:
    """When a step was answered, and in which attempt of its trial."""

    id: str
    at: str
    step_index: int
    attempt: int


def derive_flags(
    record: ParticipantRecord,
    plan: SessionPlan,
    events: Sequence[dict[str, Any]],
    answers: Sequence[LoggedAnswer],
) -> dict[str, set[str]]:
    """Return, by answer id, the interruptions of the answer's trial and attempt up to that answer.

    Args:
        record: The participant's latest record.
        plan: Their plan.
        events: Their events of the `REPLAYED_EVENT_TYPES`, in log order, each with `at`, `type` and `data`.
        answers: Their answers, in log order.
    """
    replay, flags = _SessionReplay(record, plan, answers), {}
    histories: list[Sequence[dict[str, Any] | LoggedAnswer]] = [events, answers]
    for item in heapq.merge(*histories, key=_get_replay_order):
        if isinstance(item, LoggedAnswer):
            flags[item.id] = replay.apply_answer(item)
        else:
            replay.apply_event(item)
    return flags


def _get_replay_order(item: dict[str, Any] | LoggedAnswer) -> tuple[str, int]:
    """Order by time. Within a millisecond, an interruption precedes an answer, and Continue follows it."""
    if isinstance(item, LoggedAnswer):
        return item.at, 1
    return item["at"], 2 if item["type"] == "continue" else 0


class _SessionReplay:
    """Tracks a session's step and stations through its history, and collects the flags of each attempt."""

    def __init__(self, record: ParticipantRecord, plan: SessionPlan, answers: Sequence[LoggedAnswer]) -> None:
        self._final_record, self._plan, self._answers = record, plan, answers
        self._record = record.with_changes(cursor=0, again=(), attempts={}, stations={}, hold=None)
        self._flags: defaultdict[TrialKey, set[str]] = defaultdict(set)
        # Until the resume, every event belongs to the paused attempt: a redo has not been presented yet.
        self._paused_key: TrialKey | None = None

    @property
    def _step(self) -> PlanStep | None:
        index = self._record.step_index
        return self._plan[index] if index < len(self._plan) else None

    def apply_answer(self, answer: LoggedAnswer) -> set[str]:
        """Advance past `answer`, and return its flags."""
        trial = self._plan[answer.step_index].trial
        self._complete_step(answer.step_index, answer.attempt, answer.at)
        if self._paused_key != (trial, answer.attempt):
            self._paused_key = None
        return self._flags[trial, answer.attempt] | ({"redone"} if answer.attempt else set())

    def apply_event(self, event: dict[str, Any]) -> None:
        """Flag the attempt that `event` interrupts, if any, and then apply its effect on the session."""
        record, step, event_type, data = self._record, self._step, event["type"], event["data"]
        if step and self._is_interruption(event, step):
            key = self._paused_key or (step.trial, record.get_attempt(step.trial))
            self._flags[key].add(FLAGS_BY_EVENT_TYPE[event_type])
            if event_type in ("pause", "stop"):
                self._paused_key = key
        if event_type in ("start", "seat"):
            self._record = record.with_changes(stations=data["stations"])
        elif event_type == "resume":
            self._paused_key = None
        elif event_type == "continue" and step and not step.requires_answer:
            self._record = record.with_step_completed(record.step_index, self._plan, event["at"])
        elif event_type == "phase" and data["completes"]:
            self._complete_step(data["step_index"], data["attempt"], event["at"])
        elif event_type == "redo" and (trial := self._find_redone_trial(event)) is not None:
            first_index = next(index for index, step in enumerate(self._plan) if step.trial == trial)
            reached = record.with_changes(cursor=max(record.cursor, first_index))
            self._record = reached.with_trial_redo(trial, self._plan)

    def _complete_step(self, step_index: int, attempt: int, timestamp: str) -> None:
        if attempt == self._record.get_attempt(self._plan[step_index].trial):
            # The step was reached, even if a clock change has reordered the events.
            reached = self._record.with_changes(cursor=max(self._record.cursor, step_index))
            self._record = reached.with_step_completed(step_index, self._plan, timestamp)

    def _is_interruption(self, event: dict[str, Any], step: PlanStep) -> bool:
        station = self._record.stations.get(step.medium)
        if event["type"] == "seat":
            return bool(event["data"]["stations"].get(step.medium) != station)
        return event["type"] in FLAGS_BY_EVENT_TYPE and event["data"].get("station", station) == station

    def _find_redone_trial(self, event: dict[str, Any]) -> int | None:
        """Return the index of the trial that a redo event names.

        The event has the trial's number, which a practice trial or a form's other questions may share. Among
        those with a redo left to replay, it is the one whose next attempt was answered first.
        """
        data, record = event["data"], self._record
        candidates = [
            step.trial
            for step in self._plan
            if (step.experiment, step.number, step.medium)
            == (data["experiment"], data["trial"], data["medium"])
            and record.get_attempt(step.trial) < self._final_record.get_attempt(step.trial)
        ]
        answered_trials = (
            trial
            for answer in self._answers
            if (trial := self._plan[answer.step_index].trial) in candidates
            and answer.attempt > record.get_attempt(trial)
        )
        return next(answered_trials, candidates[0] if candidates else None)
