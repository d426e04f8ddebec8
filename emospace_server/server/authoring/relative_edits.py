"""Relative edits in an authoring session, such as "a bit darker" in the mood's entry."""

import asyncio

from emospace_server.authoring import reducer
from emospace_server.authoring.state import AuthoringState
from emospace_server.errors import InputError
from emospace_server.pipelines.edits.editor import RecipeEditor, parse_command, parse_edit
from emospace_server.protocol import Input


async def is_relative_edit(state: AuthoringState, action: Input) -> bool:
    """Return whether `action` submits or confirms a relative edit."""
    text = reducer.get_entry_text(state, action)
    return bool(text and await asyncio.to_thread(parse_edit, text))


def apply_relative_edit(state: AuthoringState, action: Input, editor: RecipeEditor) -> AuthoringState | None:
    """Return the state after `action` if it is an edit or a command, or else None. It can load an encoder."""
    text = reducer.get_entry_text(state, action)
    if text and (command := parse_command(text)):
        return reducer.apply_command(state, command)
    if not (text and (steps := parse_edit(text))):
        return None
    if state.model is None:
        raise InputError(f"the model is still loading; repeat {text!r:.40} when the first picture appears")
    edit = editor.apply_steps(state.adapt_recipe(state.recipe), steps, state.renders_atmosphere)
    return reducer.request_relative_edit(state, edit.changes, edit.note)
