"""Delete all and Empty bin. Each is confirmed in a dialog, and acts only on the takes that the dialog listed.

These functions block on database I/O.
"""

from emospace_server.authoring import gallery_deletion, reducer
from emospace_server.authoring.gallery import Gallery, Subset
from emospace_server.authoring.gallery_widgets import GalleryView, format_count
from emospace_server.authoring.state import AuthoringState, BulkDialog, GalleryFilter
from emospace_server.errors import InputError
from emospace_server.protocol import Input
from emospace_server.storage.database import StorageError
from emospace_server.utils.files import compute_digest

DIALOG_IDS = ("empty", "delete_all")
PAGE_SIZE = 6  # one row on the desktop


def open_dialog(state: AuthoringState, gallery: Gallery, dialog_id: str) -> AuthoringState:
    """Open the dialog `dialog_id` on the takes that it would affect now."""
    state = state.with_changes(dialog=dialog_id)
    digest = _compute_selection_digest(gallery.list_pictures(*_get_selection(state)))
    return state.with_changes(bulk=BulkDialog(digest=digest))


def load_dialog_view(state: AuthoringState, gallery: Gallery) -> GalleryView:
    """Load the gallery data of the open dialog."""
    shelf, search = _get_selection(state)
    picture_ids = gallery.list_pictures(shelf, search)
    return GalleryView(
        page=gallery.get_page(PAGE_SIZE, shelf, search, state.bulk.paging.start),
        current_entry=gallery.find_entry(state.bulk.selected) if state.bulk.selected else None,
        deletion=gallery_deletion.summarize_deletion(gallery, picture_ids),
        hidden_count=len(picture_ids) - len(gallery.list_pictures(shelf, state.browsing.search)),
    )


def handle_dialog_input(state: AuthoringState, action: Input, gallery: Gallery) -> AuthoringState:
    """Return the state after an input for the open dialog."""
    dialog = state.bulk
    match action.widget, action.value:
        case "actions", "back":
            return reducer.close_dialogs(state)
        case "actions", "confirm":
            return _confirm_dialog(state, gallery)
        case "takes", str(picture_id):
            return state.with_changes(bulk=dialog.with_changes(selected=picture_id))
        case "pages", "newer":
            return state.with_changes(bulk=dialog.with_changes(paging=dialog.paging.open_previous_page()))
        case "pages", "older":
            next_start = load_dialog_view(state, gallery).page.next_start
            return state.with_changes(
                bulk=dialog.with_changes(paging=dialog.paging.open_next_page(next_start))
            )
    raise InputError(f"panel {action.panel!r} has no widget {action.widget!r} that accepts the given value")


def _get_selection(state: AuthoringState) -> tuple[Subset, str]:
    """Return the subset and the search text that select the open dialog's takes."""
    return ("bin", "") if state.dialog == "empty" else ("unstarred", state.browsing.search)


def _compute_selection_digest(picture_ids: list[str]) -> str:
    return compute_digest(" ".join(picture_ids).encode())


def _confirm_dialog(state: AuthoringState, gallery: Gallery) -> AuthoringState:
    picture_ids = gallery.list_pictures(*_get_selection(state))
    digest = _compute_selection_digest(picture_ids)
    if picture_ids and digest != state.bulk.digest:
        return state.with_changes(bulk=BulkDialog(digest=digest, has_changed=True))
    if state.dialog == "empty":
        browsing, notice = GalleryFilter(search=state.browsing.search), _empty_bin(gallery, picture_ids)
    else:
        gallery.set_flags(picture_ids, "binned", True)
        browsing = state.browsing.with_changes(starts=())
        notice = (
            f"Moved {format_count(len(picture_ids), 'take')} to the bin. Empty the bin to free the space."
        )
    state = gallery_deletion.remove_deleted_takes(reducer.close_dialogs(state), gallery)
    return state.with_changes(browsing=browsing, notice=notice)


def _empty_bin(gallery: Gallery, picture_ids: list[str]) -> str:
    """Delete the takes permanently, and return the notice for the user."""
    gallery_deletion.delete_binned_takes(gallery, picture_ids)
    try:
        gallery_deletion.finish_deletion(gallery)
    except StorageError as error:
        return f"Some deleted data is still on disk: {error}. Then restart the server, which erases it."
    return "The bin is empty."
