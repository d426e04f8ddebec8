"""Applies a participant's actions exactly once. See "Actions" in protocols/README.md.

An action's id is stored in the participant's record, in the same transaction as its effect.
"""

from functools import partial

from emospace_server import protocol as p
from emospace_server.server.delivery import MAX_REMEMBERED_ACTIONS
from emospace_server.server.study.coordinator import (
    StationState,
    StudyCoordinator,
    get_monotonic_time,
    get_step_fields,
)
from emospace_server.server.study.stations import get_station_view, is_active_station
from emospace_server.storage.database import get_utc_timestamp
from emospace_server.study.session import screens
from emospace_server.study.session.record import ParticipantRecord
from emospace_server.study.session.session import ParticipantSession, StaleInputError

CLIENT_WIDGET_IDS = ("enter_vr", "leave_vr")  # these take effect on the device


async def apply_action(
    coordinator: StudyCoordinator, station: StationState, message: p.Input | p.Device
) -> None:
    """Apply an input or a recentering, unless it is a repeat. Call it through `run_serialized`.

    Raises:
        Refusal: With code "refused" if the message has an id and its panel is no longer active.
    """
    records = (session.record for session in coordinator.sessions.values())
    was_applied = next(
        (record.actions[message.id] for record in records if message.id in record.actions), None
    )
    if was_applied:
        if coordinator.halt_error:  # the first attempt may have been applied in memory only
            await coordinator.save_pending()
    elif was_applied is False:  # applying it now would reorder it after later actions
        raise _create_refusal(coordinator, station)
    elif isinstance(message, p.Device):
        await _record_recentering(coordinator, station, message)
    elif message.widget == "stop":
        await _record_stop(coordinator, station, message)
    elif message.widget not in CLIENT_WIDGET_IDS:
        try:
            await _apply_input(coordinator, station, message)
        except StaleInputError:
            if message.id:
                await _record_refusal(coordinator, station, message)
                raise _create_refusal(coordinator, station) from None


def _add_action(record: ParticipantRecord, action_id: str | None, applied: bool = True) -> ParticipantRecord:
    """Return `record` with the outcome of the action `action_id`, if it is not None."""
    if action_id is None:
        return record
    actions = [*record.actions.items(), (action_id, applied)]
    return record.with_changes(actions=dict(actions[-MAX_REMEMBERED_ACTIONS:]))


def _create_refusal(coordinator: StudyCoordinator, station: StationState) -> p.Refusal:
    panel, _ = get_station_view(coordinator, station)
    return p.Refusal("refused", screens.get_refusal_text(coordinator.study.design, panel))


async def _record_refusal(coordinator: StudyCoordinator, station: StationState, message: p.Input) -> None:
    """Remember that `message` was refused. While halted, the record is stored on recovery."""
    if (session := _find_sender(coordinator, station, message)) and session.record.is_active:
        coordinator.apply_record(session, _add_action(session.record, message.id, applied=False))
        if not coordinator.halt_error:
            await coordinator.write_log(partial(coordinator.log.save_records, [session.record]))


async def _apply_input(coordinator: StudyCoordinator, station: StationState, message: p.Input) -> None:
    session = station.session
    if coordinator.halt_error or not session or not (is_active_station(station) or session.record.hold):
        raise StaleInputError
    record = session.handle_input(message, get_monotonic_time(), get_utc_timestamp())
    record = _add_action(record, message.id)
    if session.record.hold:
        await coordinator.commit_record(session, record, "resume", message.time, **get_step_fields(session))
    elif record.step_index != session.record.step_index:
        await coordinator.commit_record(session, record, "continue", message.time, **get_step_fields(session))
    else:
        if message.id:
            await coordinator.write_log(partial(coordinator.log.save_records, [record]))
        coordinator.apply_record(session, record)


async def _record_stop(coordinator: StudyCoordinator, station: StationState, message: p.Input) -> None:
    """Record a Stop for the participant who pressed it, whatever their panel or status is by now."""
    session = _find_sender(coordinator, station, message)
    if not session or session.record.erased:
        return
    record = _add_action(session.record.with_stop_pressed(), message.id)
    if record != session.record:
        await coordinator.commit_record(session, record, "stop", message.time, **get_step_fields(session))


def _find_sender(
    coordinator: StudyCoordinator, station: StationState, message: p.Input
) -> ParticipantSession | None:
    """Return the session whose tag ends the id of the panel or of the button, or else that of `station`."""
    tags = {str(identifier).rpartition("-")[2] for identifier in (message.panel, message.value)}
    sessions = coordinator.sessions.values()
    return next((session for session in sessions if session.record.tag in tags), station.session)


async def _record_recentering(
    coordinator: StudyCoordinator, station: StationState, message: p.Device
) -> None:
    if (session := station.session) and is_active_station(station):
        record = _add_action(session.record, message.id)
        await coordinator.commit_record(session, record, "recenter", **get_step_fields(session))
