"""A participant's persistent state. The log stores it, and it suffices to resume after a restart."""

import hmac
import secrets
from collections.abc import Collection
from functools import lru_cache
from typing import Any, Literal

from pydantic import Field

from emospace_server.errors import InputError
from emospace_server.protocol.console import Medium, ParticipantStatus
from emospace_server.study.manifest import TrackId
from emospace_server.study.session.plan import SessionPlan
from emospace_server.utils.frozen_model import FrozenModel

ParticipantMode = Literal["real", "pilot", "simulated"]
HoldReason = Literal["operator", "stop", "sick", "declined", "outdated"]
NON_RESUMABLE_HOLD_MESSAGES = {
    "declined": "did not consent; withdraw them, or redo the consent",
    "outdated": "began on an earlier freeze, and cannot continue",
}


class ParticipantRecord(FrozenModel):
    """A participant's roster entry and progress. Field names are JSON keys in the log."""

    id: str
    track: TrackId
    mode: ParticipantMode = "real"
    slot: int | None = None
    replaces: str | None = None
    freeze: str | None = None
    started: str | None = None
    finished: str | None = None
    withdrawn: bool = False
    erased: bool = False
    hold: HoldReason | None = None
    pressed_stop: bool = False  # since the last resume; a Stop may arrive during another hold
    stations: dict[Medium, int] = Field(default_factory=dict)
    clients: tuple[str, ...] = ()
    cursor: int = 0  # index of the first step that has never been completed
    again: tuple[int, ...] = ()  # indices of earlier steps to redo before `cursor`
    attempts: dict[int, int] = Field(default_factory=dict)  # redo count by trial index
    selection: tuple[str, int | str] | None = None  # (panel id, value) of the last unconfirmed input
    actions: dict[str, bool] = Field(default_factory=dict)  # recent action ids -> whether it was applied
    tag: str = Field(default_factory=lambda: secrets.token_hex(6))  # in question ids and panel ids
    secret: str = Field(default_factory=lambda: secrets.token_hex(16))

    def with_changes(self, **changes: Any) -> "ParticipantRecord":
        """Return a copy with the given fields replaced, without validation."""
        return self.model_copy(update=changes)

    @property
    def status(self) -> ParticipantStatus:
        if self.withdrawn:
            return "withdrawn"
        if not self.started:
            return "waiting"
        return "paused" if self.hold else "done" if self.finished else "running"

    @property
    def is_active(self) -> bool:
        """Whether the session has started and is neither done nor withdrawn."""
        return self.status in ("running", "paused")

    @property
    def step_index(self) -> int:
        """The index of the current step. Steps to redo come first."""
        return self.again[0] if self.again else self.cursor

    def get_attempt(self, trial: int) -> int:
        """Return the current 0-based attempt number of `trial`."""
        return self.attempts.get(trial, 0)

    def derive_token(self, *parts: object) -> str:
        """Return an opaque, unguessable id for `parts` that is stable across restarts."""
        return _compute_hmac(self.secret, repr(parts))

    def get_question_id(self, step_index: int, attempt: int) -> str:
        """Return the authenticated id of the question at `step_index` in the given `attempt`."""
        return f"{self.tag}-{step_index}-{attempt}-{self.derive_token('question', step_index, attempt)}"

    def parse_question_id(self, question_id: str) -> tuple[int, int] | None:
        """Return (step index, attempt) from `question_id`, or None if this record did not issue it."""
        match question_id.split("-"):
            case [_, index, attempt, _] if index.isdecimal() and attempt.isdecimal():
                position = int(index), int(attempt)
                return position if hmac.compare_digest(self.get_question_id(*position), question_id) else None
        return None

    def get_picture_id(self, trial: int, attempt: int, side: int) -> str:
        """Return the opaque id of the stimulus at index `side` in one attempt of `trial`."""
        return self.derive_token("picture", trial, attempt, side)

    def with_step_completed(self, step_index: int, plan: SessionPlan, timestamp: str) -> "ParticipantRecord":
        """Return a copy with `step_index` completed. `timestamp` becomes `finished` if no step remains."""
        redo_indices = tuple(index for index in self.again if index != step_index)
        cursor = self.cursor + (step_index == self.cursor)
        finished = timestamp if cursor == len(plan) and not redo_indices and not self.withdrawn else None
        return self.with_changes(cursor=cursor, again=redo_indices, finished=finished)

    def with_hold_cleared(self) -> "ParticipantRecord":
        """Return a copy without a hold, or raise `InputError` if the hold cannot be resumed."""
        if self.hold in NON_RESUMABLE_HOLD_MESSAGES:
            raise InputError(f"{self.id} {NON_RESUMABLE_HOLD_MESSAGES[self.hold]}")
        return self.with_changes(hold=None, pressed_stop=False)

    def with_stop_pressed(self) -> "ParticipantRecord":
        """Return a copy after a Stop. An existing hold is kept, because only the operator may clear it."""
        return self.with_changes(hold="stop" if self.status == "running" else self.hold, pressed_stop=True)

    def with_trial_redo(self, trial: int, plan: SessionPlan) -> "ParticipantRecord":
        """Return a copy with the exposure and the questions of `trial` queued for a new attempt.

        Raises:
            InputError: If the trial has not been reached, or the session began on an earlier freeze.
        """
        if self.hold == "outdated":
            raise InputError(f"{self.id} {NON_RESUMABLE_HOLD_MESSAGES[self.hold]}")
        step_indices = [index for index, step in enumerate(plan) if step.trial == trial and step.is_redoable]
        if not step_indices or step_indices[0] > self.cursor:
            raise InputError(f"{self.id} has not reached trial {trial}; only reached trials can be redone")
        return self.with_changes(
            again=tuple(sorted({*self.again, *(index for index in step_indices if index < self.cursor)})),
            attempts=self.attempts | {trial: self.get_attempt(trial) + 1},
            hold=None if self.hold == "declined" and plan[step_indices[0]].kind == "consent" else self.hold,
            finished=None,
        )

    def to_tombstone(self) -> "ParticipantRecord":
        """Return the record left by an erasure, which reserves the code and lets late answers be refused."""
        retained_fields = self.model_dump(include={"id", "track", "mode", "slot", "replaces", "tag"})
        return ParticipantRecord(**retained_fields, withdrawn=True, erased=True)


@lru_cache(maxsize=256)  # each panel refresh derives the same few tokens
def _compute_hmac(secret: str, text: str) -> str:
    return hmac.digest(secret.encode(), text.encode(), "sha256")[:12].hex()


def find_next_slot(
    records: Collection[ParticipantRecord], track: TrackId, mode: ParticipantMode
) -> tuple[int, str | None]:
    """Return the lowest free slot of `track` and `mode`, and the id of its last withdrawn holder, if any."""
    peers = [
        record
        for record in records
        if (record.track, record.mode) == (track, mode) and record.slot is not None
    ]
    occupied = {record.slot for record in peers if not record.withdrawn}
    slot = next(slot for slot in range(len(peers) + 1) if slot not in occupied)
    replaced_ids = {record.replaces for record in peers}
    return slot, next(
        (record.id for record in peers if record.slot == slot and record.id not in replaced_ids), None
    )
