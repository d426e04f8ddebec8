"""Converts the log's tables to the rows that `log.read` returns."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from emospace_server.study.exposures import PHASE_EVENT_TYPE, create_exposure_rows, summarize_exposures
from emospace_server.study.question_types.matrix import VALUE_SEPARATOR
from emospace_server.study.session.flags import REPLAYED_EVENT_TYPES, LoggedAnswer, derive_flags
from emospace_server.study.session.plan import PLAN_ADAPTER, STIMULUS_LETTERS
from emospace_server.study.session.record import ParticipantRecord

# These describe an answer's delivery. Release 0.2.1 also stored the others, which are now derived.
STORED_FLAGS = {"late", "medium"}
UNTIMED_EXPOSURE = {"intended_ms": None, "exposure_ms": None, "interrupted": False}
LogRow = dict[str, Any]


@dataclass(frozen=True)
class LogRecords:
    """The contents of a log as lists of dictionaries. docs/sessions.md lists their keys."""

    participants: list[LogRow]
    answers: list[LogRow]
    events: list[LogRow]
    notes: list[LogRow]
    exposures: list[LogRow] = field(default_factory=list)


def read_log_records(db: sqlite3.Connection, include_events: bool) -> LogRecords:
    """Read all tables. Without `include_events`, only the events that determine flags are read."""
    runs = db.execute(
        """SELECT *, json_extract(steps, '$[0].group') AS "group"
        FROM runs LEFT JOIN plans USING (participant) ORDER BY runs.rowid"""
    ).fetchall()
    answers = db.execute("SELECT * FROM answers ORDER BY rowid").fetchall()
    notes = db.execute("SELECT * FROM notes ORDER BY rowid").fetchall()
    placeholders = ",".join("?" * len(REPLAYED_EVENT_TYPES))
    events = [
        _select_columns(row, "at", "participant", "type") | {"data": json.loads(row["data"])}
        for row in db.execute(
            f"SELECT * FROM events WHERE ? OR type IN ({placeholders}) ORDER BY rowid",
            (include_events, *REPLAYED_EVENT_TYPES),
        )
    ]
    records = {row["participant"]: ParticipantRecord.model_validate_json(row["run"]) for row in runs}
    flags = _derive_answer_flags(records, runs, events, answers)
    participant_fields = {
        row["participant"]: {"participant": row["participant"]}
        | records[row["participant"]].model_dump(include={"track", "mode", "slot"})
        | {"group": row["group"]}
        for row in runs
    }
    phase_reports = defaultdict(list)
    for event in events:
        if event["type"] == PHASE_EVENT_TYPE:
            phase_reports[event["participant"]].append(event["data"])
    exposures = {
        code: create_exposure_rows(records[code], reports) for code, reports in phase_reports.items()
    }
    summaries = {code: summarize_exposures(rows) for code, rows in exposures.items()}

    def to_answer_rows(row: sqlite3.Row) -> Iterator[LogRow]:
        code = row["participant"]
        exposure = summaries.get(code, {}).get((row["trial"], row["attempt"]), UNTIMED_EXPOSURE)
        answer_flags = flags[row["id"]] | ({"interrupted"} if exposure["interrupted"] else set())
        durations = _select_columns(exposure, "intended_ms", "exposure_ms")
        for answer_row in _to_answer_rows(records[code], row, answer_flags):
            yield participant_fields[code] | answer_row | durations

    return LogRecords(
        [_to_participant_row(records[row["participant"]], row) for row in runs],
        [answer_row for row in answers for answer_row in to_answer_rows(row)],
        events if include_events else [],
        [
            _select_columns(row, "at", "participant", "prompt", "text")
            | {"kind": "interview" if row["prompt"] else "note"}
            for row in notes
        ],
        [participant_fields[code] | row for code, rows in exposures.items() for _, row in rows],
    )


def _derive_answer_flags(
    records: dict[str, ParticipantRecord],
    runs: Sequence[sqlite3.Row],
    events: Sequence[LogRow],
    answers: Sequence[sqlite3.Row],
) -> dict[str, set[str]]:
    """Return every answer's flags by its id."""
    events_by_code, answers_by_code = defaultdict(list), defaultdict(list)
    for event in events:
        if event["type"] in REPLAYED_EVENT_TYPES:
            events_by_code[event["participant"]].append(event)
    for row in answers:
        step_index = int(row["question"].split("-")[1])
        answers_by_code[row["participant"]].append(
            LoggedAnswer(row["id"], row["at"], step_index, row["attempt"])
        )
    flags: dict[str, set[str]] = {}
    for row in runs:
        if (code := row["participant"]) in answers_by_code:
            plan = PLAN_ADAPTER.validate_json(row["steps"])
            flags |= derive_flags(records[code], plan, events_by_code[code], answers_by_code[code])
    return {row["id"]: flags[row["id"]] | (STORED_FLAGS & set(json.loads(row["flags"]))) for row in answers}


def _select_columns(row: sqlite3.Row | LogRow, *names: str) -> LogRow:
    return {name: row[name] for name in names}


def _to_participant_row(record: ParticipantRecord, row: sqlite3.Row) -> LogRow:
    record_fields = {"track", "mode", "slot", "replaces", "erased", "started", "finished", "freeze"}
    return (
        {"participant": record.id, "status": record.status}
        | record.model_dump(include=record_fields)
        | {
            "group": row["group"],
            "first_medium": row["first_medium"],
            "client": " ".join(record.clients),
            "planned": row["planned"] or 0,
        }
    )


def _to_answer_rows(record: ParticipantRecord, row: sqlite3.Row, flags: set[str]) -> Iterator[LogRow]:
    """Yield one row for an answer, or one for each image of a ranking or each row of a matrix."""
    question_fields, value, seen_fractions = json.loads(row["asked"]), row["value"], json.loads(row["seen"])
    images, rated_index = question_fields.pop("pictures"), question_fields.pop("rated")
    matrix_rows = question_fields.pop("rows", ())
    answer_row = question_fields | _select_columns(row, "medium", "value", "rt_ms", "at")
    answer_row |= {
        "withdrawn": record.withdrawn,
        "superseded": row["attempt"] != record.get_attempt(row["trial"]),
        "flags": tuple(sorted(flags)),
        "answer_id": row["id"],
    }

    def describe_image(index: int) -> LogRow:
        condition, image_digest = images[index]
        return {
            "condition": condition,
            "position": STIMULUS_LETTERS[index] if len(images) > 1 else None,
            "picture": image_digest,
            "seen": seen_fractions[index],
        }

    answer_row |= describe_image(0) if images else dict.fromkeys(("condition", "position", "picture", "seen"))
    if matrix_rows:
        for fields, rating in zip(matrix_rows, value.split(VALUE_SEPARATOR), strict=True):
            yield (
                answer_row | fields | {"value": int(rating), "answer_id": f"{row['id']}/{fields['question']}"}
            )
    elif question_fields["kind"] == "ranking":
        for rank, letter in enumerate(value, start=1):
            yield answer_row | describe_image(STIMULUS_LETTERS.index(letter)) | {"value": rank}
    elif question_fields["kind"] == "choice":
        yield (
            answer_row
            | describe_image(STIMULUS_LETTERS.index(value))
            | {"seen": None if None in seen_fractions else min(seen_fractions)}
        )
    else:
        yield answer_row | (describe_image(rated_index) if rated_index else {})
