"""Sample panels. `python -m tests.panels.samples DIRECTORY` renders them and prints the rendering times."""

import io
import statistics
import sys
import time
from pathlib import Path

from PIL import Image, ImageOps

from emospace_server.authoring import screens
from emospace_server.authoring.state import AuthoringState, RenderRequest
from emospace_server.core.emotion import EmotionSummary
from emospace_server.panels.draw import draw
from emospace_server.panels.scale_images import draw_manikins
from emospace_server.panels.widgets import (
    AnalogScale,
    Button,
    Buttons,
    Choice,
    Entry,
    Likert,
    Offer,
    Option,
    Panel,
    Text,
    Thumbnail,
    Thumbnails,
)
from emospace_server.recipe import Recipe

PARENT_LABELS = "Amusement Awe Contentment Excitement Anger Disgust Fear Sadness"
DESCRIPTOR_LABELS = """Playful Whimsical Cheerful Mischievous Wonder Reverence Grandeur Astonishment
Serene Cosy Nostalgic Grateful Thrilled Eager Triumphant Exhilarated Furious Resentful Frustrated Indignant
Revolted Queasy Contemptuous Sickened Dread Panic Uneasy Apprehensive Grief Lonely Melancholy Hopeless"""
GERMAN_LABELS = (
    "Trifft überhaupt nicht zu", "Trifft größtenteils nicht zu", "Trifft eher nicht zu", "Unentschieden",
    "Trifft eher zu", "Trifft größtenteils zu", "Trifft vollkommen zu",
)  # fmt: skip


def create_options(labels):
    return tuple(Option(id=label.lower(), label=label) for label in labels)


def create_choice(labels, label="", value=None):
    return Choice(id="pick", label=label, options=create_options(labels), value=value)


def create_actions(value=None, stop="Stop", confirm="Confirm"):
    offer = None if value is None else Offer(question="q", value=value)
    confirm_button = Button(id="confirm", label=confirm, primary=True, enabled=bool(offer), answer=offer)
    return Buttons(id="actions", options=(Button(id="stop", label=stop), confirm_button))


def create_panel(*widgets, title="", question=None):
    return Panel(id="sample", title=title, widgets=widgets, question=question)


def create_thumbnail(name, sky="#27406b", ground="#e9a66b"):
    jpeg = io.BytesIO()
    ImageOps.colorize(Image.linear_gradient("L").resize((256, 64)), sky, ground).save(jpeg, "JPEG")
    return Thumbnail(id=name, label=name, image=jpeg.getvalue())


def create_likert(label, low, high, value=None):
    return Likert(id="rating", label=label, low=low, high=high, value=value)


def create_scale_panel(label, **fields):
    scale = Likert(id="rating", label=label, **fields)
    return create_panel(scale, create_actions(scale.value), question="q")


def create_authoring_panel(tab, mood, atmosphere=None):
    emotion_summary = EmotionSummary(
        "awe", {"awe": 1}, ["wonder", "splendour"], valence=0.5, arousal=0.4, dominance=0
    )
    state = AuthoringState(
        tab=tab,
        renders_atmosphere=bool(atmosphere),
        understood=emotion_summary,
        request=RenderRequest(job="j", tier="final", recipe=Recipe(mood=mood, atmosphere=atmosphere)),
    )
    return screens.build_panel(state, "vr", speech=True)


SAMPLE_PANELS = {
    "likert": create_panel(
        create_likert("How strongly does this place convey awe?", "Not at all", "Very strongly", 5),
        create_actions(5),
        question="q",
    ),
    "labels": create_scale_panel(
        "Ich hatte das Gefühl, wirklich an diesem Ort zu sein.", first=-3, labels=GERMAN_LABELS, value=0
    ),
    "manikin": create_scale_panel(
        "How did you feel?",
        points=9,
        low="Unhappy",
        high="Happy",
        images=draw_manikins("valence", 9),
        value=7,
    ),
    "21-points": create_scale_panel(
        "How hard was it?", first=-10, points=21, low="Very easy", high="Very hard", value=-10
    ),
    "analog": create_panel(
        AnalogScale(id="rating", label="How strong was the feeling?", low="Not at all", high="Extremely"),
        create_actions(),
        question="q",
    ),
    "choice-2": create_panel(
        create_choice(["Picture A", "Picture B"], "Which picture conveys quiet dread more accurately?"),
        create_actions(),
        title="Pair 3 of 20",
        question="q",
    ),
    "choice-8": create_panel(
        create_choice(PARENT_LABELS.split(), "Which emotion does this place convey?", "awe"),
        create_actions("awe"),
        question="q",
    ),
    "choice-32": create_panel(
        create_choice(DESCRIPTOR_LABELS.split(), "Which word fits it best?", "serene"),
        create_actions("serene"),
        question="q",
    ),
    "authoring": create_authoring_panel("feel", "wonder"),
    "sky": create_authoring_panel("sky", "wonder", "fog=0.3"),
    "thumbnails": create_panel(
        Thumbnails(
            id="kept",
            options=(
                create_thumbnail("awe"),
                create_thumbnail("quiet dread", "#0b0f18", "#3d5560"),
                create_thumbnail("contentment", "#8fb8de", "#f3e2b0"),
            ),
            value="awe",
        ),
        Text(id="note", text="Choose a take to go back to it.", style="note"),
        Text(id="warning", text="The disk is nearly full.", style="warning"),
        Entry(id="name", label="Name", placeholder="What shall it be called?"),
        title="Kept takes",
    ),
}

if __name__ == "__main__":
    for name, sample in SAMPLE_PANELS.items():
        durations_ms = []
        for _ in range(21):
            start = time.process_time()
            drawing = draw(sample)
            durations_ms.append(1000 * (time.process_time() - start))
        Path(sys.argv[1], f"panel-{name}.png").write_bytes(drawing.image)
        print(
            f"{name}: {drawing.width:.0f}° by {drawing.height:.0f}° at {drawing.pitch:.0f}°,",
            f"first {durations_ms[0]:.0f} ms, then {statistics.median(durations_ms):.0f} ms,",
            f"{len(drawing.image) / 1000:.0f} kB",
        )
