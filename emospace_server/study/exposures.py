"""Derives the log's exposure rows from its `phase` events: one row for each phase of each run."""

from collections.abc import Iterable
from datetime import UTC, datetime
from typing import Any

from emospace_server.study.session.flags import TrialKey
from emospace_server.study.session.record import ParticipantRecord

PHASE_EVENT_TYPE = "phase"
STEP_FIELDS = (
    *("experiment", "trial", "stimulus", "condition", "picture", "medium", "practice"),
    *("phase", "attempt", "intended_ms"),
)
ExposureRow = dict[str, Any]


def create_exposure_rows(
    record: ParticipantRecord, reports: Iterable[dict[str, Any]]
) -> list[tuple[TrialKey, ExposureRow]]:
    """Pair the onsets and offsets in `reports`, the data of one participant's `phase` events.

    Returns:
        Each phase's row, with its trial and attempt. A phase without an offset is interrupted. A row is
        `superseded` unless it belongs to the run that completed its step in the current attempt.
    """
    phases: dict[tuple[object, ...], dict[str, dict[str, Any]]] = {}
    completing_runs: dict[tuple[int, int], str] = {}
    for report in reports:
        step_key = report["step_index"], report["attempt"]
        phases.setdefault((*step_key, report["run"], report["index"]), {})[report["event"]] = report
        if report["completes"]:
            completing_runs.setdefault(step_key, report["run"])
    rows = []
    for edges in phases.values():
        onset, offset = edges.get("onset"), edges.get("offset", {})
        report = onset or offset
        is_current = report["attempt"] == record.get_attempt(report["trial_index"])
        is_completing = completing_runs.get((report["step_index"], report["attempt"])) == report["run"]
        row = {name: report[name] for name in STEP_FIELDS} | {
            "actual_ms": _round_milliseconds(offset.get("duration_ms")),
            "onset": _to_timestamp(onset),
            "offset": _to_timestamp(offset),
            "uncertainty_ms": _round_milliseconds(report["time"]["uncertainty_ms"]),
            "frame_count": offset.get("frame_count"),
            "max_frame_ms": _round_milliseconds(offset.get("max_frame_ms")),
            "interruption": offset.get("interruption"),
            "interrupted": not offset or offset["interruption"] is not None,
            "superseded": not (is_current and is_completing),
        }
        rows.append(((report["trial_index"], report["attempt"]), row))
    return rows


def summarize_exposures(rows: Iterable[tuple[TrialKey, ExposureRow]]) -> dict[TrialKey, dict[str, Any]]:
    """Return each attempt's `intended_ms`, `exposure_ms` and whether its exposure was `interrupted`.

    `exposure_ms` is the duration of the first whole presentation. Any other presentation is an interruption.
    """
    rows_by_trial: dict[TrialKey, list[ExposureRow]] = {}
    for key, row in rows:
        if row["phase"] == "stimulus":
            rows_by_trial.setdefault(key, []).append(row)
    return {
        key: {
            "intended_ms": runs[0]["intended_ms"],
            "exposure_ms": next((run["actual_ms"] for run in runs if not run["interrupted"]), None),
            "interrupted": len(runs) > 1 or runs[0]["interrupted"],
        }
        for key, runs in rows_by_trial.items()
    }


def _round_milliseconds(value: float | None) -> float | None:
    """Round to microseconds, which removes the floating-point error of a difference of two clock readings."""
    return None if value is None else round(value, 3)


def _to_timestamp(report: dict[str, Any] | None) -> str | None:
    if not report:
        return None
    return datetime.fromtimestamp(report["time"]["server_ms"] / 1000, UTC).isoformat(timespec="milliseconds")
