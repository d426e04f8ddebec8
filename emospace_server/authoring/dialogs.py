"""Modal panels that temporarily replace the authoring controls."""

import re

from emospace_server.authoring.state import AuthoringState, EntryTranscript, OpenQuestion, RestoreFailure
from emospace_server.panels.widgets import Button, Buttons, Entry, Offer, Panel, Text, Widget
from emospace_server.protocol import Medium

BACK_BUTTON = Button(id="back", label="Back")


def build_question_panel(state: AuthoringState, open_question: OpenQuestion) -> Panel:
    """Build a question's panel. Confirm needs every picture seen and the selected one displayed."""
    question, selected, offer = open_question.question, open_question.selected, None
    all_seen = open_question.seen >= set(question.pictures)
    if selected is not None and all_seen and state.shown == question.get_subject(selected):
        offer = Offer(question=question.id, value=selected)
    widgets: list[Widget] = [question.build_widget(selected)]
    if hint := question.get_hint(selected, open_question.seen):
        widgets.append(Text(id="hint", text=hint, style="note"))
    confirm = Button(id="confirm", label="Confirm", primary=True, enabled=offer is not None, answer=offer)
    widgets.append(Buttons(id="actions", options=(BACK_BUTTON, confirm)))
    title = "Compare two takes" if len(question.pictures) > 1 else "Rate this take"
    return Panel(id=state.panel_id, title=title, widgets=tuple(widgets), question=question.id)


def build_transcript_panel(transcript: EntryTranscript, speech: bool) -> Panel:
    """Build the panel that confirms or corrects a transcript. `speech` enables recording it again."""
    entry = Entry(
        id="heard",
        label=transcript.widget.replace("_", " ").capitalize(),
        value=transcript.text,
        speech=speech,
    )
    use_button = Button(id="use", label="Use it", primary=True, enabled=bool(transcript.text.strip()))
    actions = Buttons(id="actions", options=(BACK_BUTTON, use_button))
    return Panel(id="heard", title="Is this what you said?", widgets=(entry, actions))


def build_restore_failure_panel(failure: RestoreFailure, model_id: str | None) -> Panel:
    """Build the panel that offers alternatives for a file that `model_id` cannot reproduce."""
    buttons = [
        BACK_BUTTON,
        Button(id="photo", label="Use it as a photo"),
        Button(id="mood", label="Use its mood"),
    ]
    if failure.usable:
        buttons.append(Button(id="recipe", label=f"Make it with {format_model_family(model_id or '')}"))
    widgets = (Text(id="problem", text=failure.problem), Buttons(id="actions", options=tuple(buttons)))
    return Panel(id="dropped", title="This picture cannot be made again here", widgets=widgets)


def build_refinement_panel(state: AuthoringState, medium: Medium) -> Panel:
    """Build the panel that lists each refinement round, then the prompt in use.

    A round shows the text that it added and its similarity to the mood's prototype.
    """
    trace = state.trace
    lines = []
    previous_prompt = ""
    for index, step in enumerate(trace.rounds if trace else ()):
        label = f"Round {index}" if index else "Your words"
        extends_previous = previous_prompt and step.prompt.startswith(previous_prompt)
        change = (
            f"+ {step.prompt.removeprefix(previous_prompt).lstrip(', ')}" if extends_previous else step.prompt
        )
        lines.append(f"{label}, likeness {step.similarity:.2f}: {change}")
        previous_prompt = step.prompt
    prompt = state.recipe.prompt or ""
    error_text = f"It ended early: {trace.problem}" if trace and trace.problem else ""
    if medium == "vr":  # more text would not fit the panel
        lines = [truncate_text(line, 140) for line in lines[:1] + lines[1:][-3:]]
        prompt, error_text = truncate_text(prompt, 320), truncate_text(error_text, 140)
    widgets = (
        *(Text(id=f"round{index}", text=line, style="note") for index, line in enumerate(lines)),
        Text(id="prompt", text=prompt),
        Text(id="problem", text=error_text, style="warning"),
        Buttons(id="actions", options=(BACK_BUTTON, Button(id="veto", label="Use my own words"))),
    )
    return Panel(id="rounds", title="How the prompt was refined", widgets=widgets)


def format_model_family(model_id: str) -> str:
    """Return `model_id` without its fingerprints, shortened for display."""
    return truncate_text(re.split("[:+]", model_id)[0], 12)


def truncate_text(text: str, max_length: int = 24) -> str:
    """Shorten `text` to at most `max_length` characters, ending in an ellipsis if it was cut."""
    return text if len(text) <= max_length else f"{text[: max_length - 1].rstrip()}…"
