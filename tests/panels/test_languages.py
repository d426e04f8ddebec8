"""Tests of font coverage, line breaking and right-to-left layout."""

from pathlib import Path

import numpy as np
import pytest
from PIL import features

from emospace_server.authoring.screens import build_panel
from emospace_server.authoring.state import AuthoringState, EntryTranscript
from emospace_server.errors import InputError
from emospace_server.panels import fonts, theme
from emospace_server.panels.draw import check, compute_layout, draw
from emospace_server.panels.primitives import TextBox
from emospace_server.panels.rasterization import rasterize_layout
from emospace_server.panels.typeset import typeset_text
from emospace_server.panels.widgets import Pad, Text
from emospace_server.recipe import Point
from tests.executables import skip_for_missing_dependency
from tests.panels.samples import create_choice, create_likert, create_panel

pytestmark = pytest.mark.headset


def require_system_font(name):
    return next(Path("/usr/share/fonts").rglob(name), None) or skip_for_missing_dependency(name)


@pytest.fixture
def cjk_font():
    return require_system_font("wqy-microhei.ttc")


@pytest.fixture
def rtl_font():
    return (
        require_system_font("DejaVuSans.ttf")
        if features.check("raqm")
        else skip_for_missing_dependency("FriBiDi")
    )


def create_text_panel(text):
    return create_panel(Text(id="t", text=text))


def find_text_columns(text, font):
    pixels = np.asarray(rasterize_layout(compute_layout(create_text_panel(text), font)).convert("L"))
    return np.flatnonzero((pixels > 128).any(axis=0))


def wrap_text(text, width, max_lines=20, font=None):
    return typeset_text(text, font or fonts.load_default_font(), theme.BODY_STYLE, width, max_lines).lines


@pytest.mark.parametrize("text", ["Größe, İğne, Łódź, Tiếng Việt", "Δέος και γαλήνη", "Благоговение, їжак"])
def test_default_font_covers_latin_greek_and_cyrillic(text):
    assert check(create_text_panel(text)) is None


def test_missing_glyph_error_names_character_and_font(cjk_font):
    with pytest.raises(InputError, match=r"font Inter.*\.ttf has no '静' \(U\+9759\)"):
        check(create_panel(create_choice(["Calm", "静か"])))
    with pytest.raises(InputError, match=r"font wqy-microhei\.ttc has no 'ש' \(U\+05E9\)"):
        check(create_panel(create_likert("", "静か", "静か ש")), cjk_font)


def test_draw_replaces_missing_glyph_with_box():
    assert draw(create_text_panel("a 静 lake 😀")) == draw(create_text_panel("a □ lake □"))


def test_pad_pole_labels_are_translatable():
    pad = Pad(id="p", value=Point(valence=0, arousal=0), poles=("Erregt", "Angenehm", "Ruhig", "Unangenehm"))
    layout = compute_layout(create_panel(pad))
    assert [
        primitive.block.lines[0] for primitive in layout.primitives if isinstance(primitive, TextBox)
    ] == list(pad.poles)
    assert not layout.errors


def test_default_font_is_fallback_for_missing_glyphs(rtl_font):
    assert fonts.load_font(rtl_font).find_missing_glyphs("₿")
    check(create_panel(create_choice(["שלום", "₿"])), rtl_font)


@pytest.mark.parametrize("content", [None, b"", b"not a font"])
def test_invalid_font_error_names_file(tmp_path, content):
    if content is not None:
        (tmp_path / "my.ttf").write_bytes(content)
    with pytest.raises(InputError, match=r"my\.ttf cannot be read"):
        check(create_text_panel("Calm"), tmp_path / "my.ttf")


def test_text_wraps_then_shrinks_then_truncates():
    assert wrap_text("quiet dread at dusk", 200) == ("quiet dread at", "dusk")
    assert wrap_text("quiet dread at dusk", 240, 1) == ("quiet dread at dusk",)
    assert wrap_text("quiet dread at dusk", 160, 1) == ("quiet dread…",)


def test_newlines_and_non_breaking_spaces_are_preserved():
    assert wrap_text("One\r\n\r\nTwo", 500) == ("One", "", "Two")
    assert wrap_text("wait 10\u00a0min", 130) == ("wait", "10\u00a0min")


def test_combining_accent_renders_like_precomposed():
    assert draw(create_text_panel("cafe\u0301")) == draw(create_text_panel("café"))


@pytest.mark.parametrize("width", range(130, 330, 30))
def test_japanese_wraps_without_spaces_and_keeps_punctuation_attached(cjk_font, width):
    text = "この場所は、どのくらい「静けさ」をちょっと感じさせますか。"
    wrapped = wrap_text(text, width, font=fonts.load_font(cjk_font))
    assert "".join(wrapped) == text and len(wrapped) > 1
    assert not any(line[0] in "、。」ょっ" or line[-1] == "「" for line in wrapped)
    check(create_text_panel(text * 4), cjk_font)


def test_rtl_text_is_right_aligned_and_shaped(rtl_font):
    columns = find_text_columns("سكينة", rtl_font)
    assert columns[0] > theme.NARROW_WIDTH / 2
    assert np.diff(columns).max() == 1


def test_rtl_scales_and_options_start_at_right(rtl_font):
    for widget in create_likert("", "בכלל לא", "מאוד"), create_choice(["כן", "לא"]):
        first, *_, last = draw(create_panel(widget), rtl_font).hits
        assert first.left > last.left
    primitives = compute_layout(create_panel(create_likert("", "לא", "כן")), rtl_font).primitives
    anchors = {primitive.block.lines: primitive.align for primitive in primitives[-2:]}
    assert anchors == {("לא",): "right", ("כן",): "left"}


def test_shaped_script_is_rejected_without_raqm(monkeypatch, rtl_font):
    monkeypatch.setattr(features, "check", lambda feature: False)
    check(create_text_panel("Ruhe, покой"), rtl_font)
    with pytest.raises(InputError, match=r"U\+0633.*raqm.*FriBiDi"):
        check(create_text_panel("سكينة"), rtl_font)


@pytest.mark.parametrize(
    ("text", "expected_font"),
    [("glücklich 😊", None), ("тревога", None), ("平静", "CJK"), ("슬픔", "CJK"), ("حزن", "Arabic")],
)
def test_authoring_panel_names_missing_font(text, expected_font):
    state = AuthoringState(heard=EntryTranscript(widget="mood", text=text))
    notes = [widget.text for widget in build_panel(state, "vr").widgets if widget.id == "font"]
    assert [note.split()[-1] for note in notes] == ([f"{expected_font}."] if expected_font else [])
