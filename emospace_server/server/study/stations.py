"""Determines what each station displays."""

from emospace_server.panels.widgets import Button, Buttons, Panel
from emospace_server.server.study.coordinator import StationState, StudyCoordinator
from emospace_server.study.session import screens
from emospace_server.study.session.session import Presentation


def is_active_station(station: StationState) -> bool:
    """Return whether `station` presents the current step. Only a pilot may do VR steps on a desktop."""
    session = station.session
    if not session or not session.step or session.record.stations.get(session.step.medium) != station.number:
        return False
    substitutes_headset = session.record.mode == "pilot" and station.hello.medium == "desktop"
    return station.hello.medium == session.step.medium or substitutes_headset


def get_station_view(
    coordinator: StudyCoordinator, station: StationState
) -> tuple[Panel, Presentation | None]:
    """Return the panel and the stimuli, if any, that `station` should display."""
    design, session = coordinator.study.design, station.session
    if not session:
        return screens.create_waiting_panel(design, station.number), None
    if not session.record.is_active:
        return screens.add_station_number(design, screens.create_session_panel(session), station.number), None
    if session.record.status != "running" or not session.step:
        return screens.create_session_panel(session), None
    if coordinator.halt_error:
        return screens.create_paused_panel(design), None
    if not is_active_station(station):
        medium = session.step.medium
        return screens.create_switch_medium_panel(
            design, medium, session.record.tag, session.record.stations.get(medium) == station.number
        ), None
    panel = screens.create_session_panel(session)
    if (session.step.kind, session.step.medium, station.hello.client) == ("handover", "vr", "web"):
        panel = _add_enter_vr_button(panel, design.words["enter_vr"])
    return panel, session.presentation


def _add_enter_vr_button(panel: Panel, label: str) -> Panel:
    """Let a pilot in a browser choose between VR and continuing on the desktop."""
    *widgets, continue_button = panel.widgets
    enter_button = Buttons(id="enter_vr", options=(Button(id="enter_vr", label=label),))
    return panel.model_copy(update={"widgets": (*widgets, enter_button, continue_button)})
