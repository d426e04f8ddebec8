"""Tests of the question types, of scales from CSV files, and of the shipped translations."""

import random

import pytest
from pydantic import TypeAdapter

from emospace_server.errors import InputError
from emospace_server.panels.widgets import AnalogScale, Likert, Matrix
from emospace_server.study.design import PROTOCOL_FILENAME, read_design
from emospace_server.study.manifest import Study
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.question_types import QuestionContext, QuestionSpec
from emospace_server.study.words import PLACEHOLDER_PATTERN, load_words
from tests.study.session_helpers import SessionDriver
from tests.study.study_helpers import create_induction_study, create_test_image, replace_in_file

pytestmark = pytest.mark.study
CONTEXT = QuestionContext(options={"A": "A", "B": "B"}, words=load_words("en"))
ENDS = {"low": "low", "high": "high"}


def create_question(**fields):
    return TypeAdapter(QuestionSpec).validate_python({"id": "q", "text": "?"} | fields)


def find_widget(driver, widget_type):
    return next(widget for widget in driver.panel.widgets if isinstance(widget, widget_type))


def read_scale_items(directory, experiment="presence"):
    return [
        (question.id, question.text, question.scale, question.expected)
        for question in read_design(directory).get_block(experiment).questions
    ]


def remove_words(directory):
    path = directory / PROTOCOL_FILENAME
    path.write_text(path.read_text(encoding="utf-8").partition("\n[words]")[0], encoding="utf-8")


@pytest.mark.parametrize(
    ("fields", "expected_values"),
    [
        ({"type": "rating", **ENDS}, range(1, 8)),
        ({"type": "rating", "least": -3, "most": 3, **ENDS}, range(-3, 4)),
        ({"type": "rating", "least": 0, "points": 21, **ENDS}, range(21)),
        ({"type": "rating", "least": 0, "labels": ["never", "", "often", "always"]}, range(4)),
        ({"type": "manikin", "dimension": "dominance"}, range(1, 10)),
        ({"type": "slider", "least": -50, "most": 50, "step": 5, **ENDS}, range(-50, 51, 5)),
        ({"type": "number", "least": 0, "most": 3}, range(4)),
    ],
)
def test_numeric_question_accepts_exactly_its_values(fields, expected_values):
    question = create_question(**fields)
    assert type(question).model_validate_json(question.model_dump_json()) == question
    for value in (*range(-60, 60), 1.5, True, None):
        if type(value) is int and value in expected_values:
            assert question.validate_answer(value, CONTEXT) == value
            (control,) = (
                widget for widget in question.create_widgets(value, CONTEXT) if widget.id == "answer"
            )
            assert int(control.value) == value
        else:
            with pytest.raises(InputError):
                question.validate_answer(value, CONTEXT)
    for target, expected in ((-1e3, expected_values[0]), (1e3, expected_values[-1])):
        (value,) = question.simulate_inputs(target, random.Random(0), CONTEXT)
        assert question.validate_answer(question.update_selection(None, value, CONTEXT), CONTEXT) == expected


def test_slider_has_no_value_until_used_and_clamps_its_input(induction_study):
    driver = SessionDriver(induction_study, question="intensity")
    assert find_widget(driver, AnalogScale).value is None and not driver.offer
    for position, expected in ((41.6, 42), (103.0, 100), (-2.5, 0)):
        driver.send_input("answer", position)
        assert driver.offer.value == find_widget(driver, AnalogScale).value == expected


def test_matrix_is_confirmable_once_every_row_is_rated(induction_study):
    driver = SessionDriver(induction_study, experiment="presence")
    matrix = find_widget(driver, Matrix)
    assert (len(matrix.rows), matrix.values, set(matrix.value)) == (7, range(-3, 4), {None})
    for row_index in reversed(range(7)):
        assert not driver.offer
        driver.send_input("answer", f"{row_index}={row_index - 3}")
    driver.send_input("answer", "0=0")
    assert driver.offer.value == "0,-2,-1,0,1,2,3"
    for invalid_input in ("7=0", "0=4", "0=", "-1=0", 3):
        with pytest.raises(InputError):
            driver.send_input("answer", invalid_input)
    for invalid_answer in ("0,0", "0,,0,0,0,0,0", "0,0,0,0,0,0,4", 0):
        with pytest.raises(InputError):
            driver.submit_answer(invalid_answer)


def test_scale_in_headset_is_asked_item_by_item_under_its_prompt(tmp_path):
    changes = {'media = ["desktop"]\nscales = ["mood"]': 'media = ["vr"]\nscales = ["mood"]'}
    driver = SessionDriver(
        create_induction_study(tmp_path, short=True, changes=changes), question="mood.gloomy"
    )
    likert = find_widget(driver, Likert)
    assert (driver.panel.widgets[0].text, likert.label) == ("How do you feel right now?", "Gloomy")
    assert likert.labels[0] == "Not at all"


def test_scale_items_carry_their_scoring_and_checks_do_not(induction_study):
    questions = {question.id: question for question in induction_study.design.get_block("presence").questions}
    screen, check = questions["presence.screen"], questions["presence.check"]
    assert dict(screen.scale) == {"name": "presence", "item": "screen", "subscale": "place", "reverse": True}
    assert (check.scale, check.expected) == (None, -2)
    assert read_scale_items(induction_study.directory, "before") == read_scale_items(
        induction_study.directory, "after"
    )


def test_scale_file_accepts_spreadsheet_formatting(tmp_path):
    initialize_study(tmp_path, "induction")
    (path := tmp_path / "presence.csv").write_text(
        "item,text,subscale,reverse\np_1,One,place,\np_2,Two,place,yes\np_3,Three,place,no\n", "utf-8"
    )
    expected = read_scale_items(tmp_path)
    path.write_text(
        "Presence items;;;\r\n\r\nReverse coded;ID;Question;Subscale\r\n"
        "+;P 1; One ;place\r\nR;P 2;Two;Place\r\n;;;\r\n0;P 3;Three;PLACE.\r\n",
        "utf-8-sig",
        newline="",
    )
    assert read_scale_items(tmp_path) == expected


def test_merged_subscale_cells_are_rejected(tmp_path):
    initialize_study(tmp_path, "induction")
    (tmp_path / "mood.csv").write_text("item,text,subscale\na,A,joy\nb,B,\nc,C,fear\nd,D,\n", "utf-8")
    with pytest.raises(InputError, match=r"line 3: subscale is empty.*merged cell"):
        read_design(tmp_path)


def test_edited_scale_file_is_detected_after_freeze(tmp_path):
    study = create_induction_study(tmp_path, short=True)
    source_bytes = study.read_source_bytes()
    replace_in_file(tmp_path / "presence.csv", {"place,yes": "place,"})
    assert study.read_source_bytes() != source_bytes
    with pytest.raises(InputError, match=r"presence\.csv has changed since the freeze"):
        Study.load(tmp_path)


def test_own_scale_images_are_frozen_into_the_manifest(tmp_path):
    paths = [tmp_path / f"{index}.png" for index in range(5)]
    for path in paths:
        create_test_image(path.name, (40, 40)).save(path)
    changes = {'dimension = "arousal"': f"pictures = {[path.name for path in paths]}"}
    create_induction_study(tmp_path, short=True, changes=changes)
    paths[0].unlink()
    likert = find_widget(SessionDriver(Study.load(tmp_path), question="arousal"), Likert)
    assert (len(set(likert.images)), likert.points) == (5, 9)
    with pytest.raises(InputError, match=r"question 'arousal' pictures: there is no file .*0\.png"):
        freeze_study(tmp_path)


@pytest.mark.parametrize("language", ["de", "zh-Hans"])
def test_translation_has_every_word_and_placeholder(tmp_path, language):
    def list_placeholders(words):
        return {key: set(PLACEHOLDER_PATTERN.findall(text)) for key, text in words.items()}

    initialize_study(tmp_path, "induction", language)
    design = read_design(tmp_path)
    assert list_placeholders(design.words) == list_placeholders(load_words("en"))
    initialize_study(tmp_path / "english", "induction")
    assert not {*design.iter_participant_text()} & {
        *read_design(tmp_path / "english").iter_participant_text()
    } - {
        "",
        "Station {number}",
    }


def test_omitted_words_come_from_the_language_and_stay_as_frozen(tmp_path, monkeypatch):
    create_induction_study(tmp_path, short=True, language="de")
    remove_words(tmp_path)
    with (tmp_path / PROTOCOL_FILENAME).open("a", encoding="utf-8") as file:
        file.write('\n[words]\nstop = "Halt"\n')
    words = freeze_study(tmp_path).design.words
    assert (words["stop"], words["confirm"]) == ("Halt", "Bestätigen")
    monkeypatch.setitem(load_words("de"), "confirm", "OK")  # as a later release might
    assert Study.load(tmp_path).design.words == words


@pytest.mark.parametrize("language", ["fr", "zh-Hant"])
def test_language_without_translation_needs_its_own_words(tmp_path, language):
    with pytest.raises(InputError, match="no translation ships"):
        initialize_study(tmp_path, "induction", language)
    initialize_study(tmp_path, "induction")
    replace_in_file(tmp_path / PROTOCOL_FILENAME, {'language = "en"': f'language = "{language}"'})
    remove_words(tmp_path)
    with pytest.raises(InputError, match=r'\[words\] needs begin = "Begin"'):
        read_design(tmp_path)
