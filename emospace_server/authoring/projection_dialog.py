"""The dialog in which an author states the projection and field of view of an uploaded photo."""

from emospace_server.authoring.dialogs import BACK_BUTTON
from emospace_server.authoring.state import AuthoringState
from emospace_server.panels.widgets import Buttons, Choice, Entry, Option, Panel, Text
from emospace_server.recipe import Projection

AUTO_PROJECTION = "auto"  # the option id that detects both the projection and the field of view
PROJECTION_LABELS: dict[Projection, str] = {
    "equirect": "Equirectangular",
    "cylinder": "Cylinder",
    "flat": "Flat photo",
    "cubemap": "Cubemap",
    "stereo-tb": "Stereo, top-bottom",
    "stereo-sbs": "Stereo, side by side",
}


def build_projection_panel(state: AuthoringState) -> Panel:
    """Build the dialog. The frame's notes say what was assumed about the photo."""
    recipe = state.recipe
    options = (
        Option(id=AUTO_PROJECTION, label="Automatic"),
        *(Option(id=projection, label=label) for projection, label in PROJECTION_LABELS.items()),
    )
    widgets = (
        Choice(
            id="projection", label="Projection", options=options, value=recipe.projection or AUTO_PROJECTION
        ),
        Entry(
            id="fov",
            label="Field of view",
            value=str(recipe.fov or ""),
            placeholder="Automatic, or degrees such as 360x90",
        ),
        Buttons(id="actions", options=(BACK_BUTTON,)),
        Text(id="notes", text=" ".join(state.notes), style="note"),  # last, because its height varies
    )
    return Panel(id="projection", title="How your photo maps to the view", widgets=widgets)
