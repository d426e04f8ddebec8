"""Tests of parsing and validation of the protocol, the stimulus list and the roster."""

import pytest

from emospace_server.errors import InputError
from emospace_server.study.design import PROTOCOL_FILENAME, read_design
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.preparation.items import STIMULUS_LIST_FILENAME, read_items
from emospace_server.study.roster import parse_distinct_codes, parse_pasted_codes, parse_roster
from emospace_server.utils.files import compute_digest
from tests.study.study_helpers import replace_in_file

pytestmark = pytest.mark.study


@pytest.fixture
def study_directory(tmp_path):
    initialize_study(tmp_path)
    return tmp_path


def read_labels(study_directory):
    return {
        item.id: (item.set, item.labels) for item in read_items(study_directory, read_design(study_directory))
    }


def test_template_matches_paper_design(study_directory):
    design = read_design(study_directory)
    assert [block.experiment for block in design.blocks] == [
        "intake",
        "1",
        "2",
        "3",
        "perceived",
        "post",
        "ranking",
    ]
    assert [len(design.options[name]) for name in ("category", "activation", "emotion")] == [8, 3, 32]
    sets = [name for name, _ in read_labels(study_directory).values()]
    assert [sets.count(name) for name in ("pairs", "design", "singles")] == [32, 4, 16]


def test_init_rejects_existing_study(study_directory):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"seed = 2026": "seed = 7"})
    with pytest.raises(InputError, match="already has"):
        initialize_study(study_directory)
    assert read_design(study_directory).seed == 7


def test_protocol_accepts_bom_and_crlf_but_not_utf16(study_directory):
    expected, path = read_design(study_directory), study_directory / PROTOCOL_FILENAME
    text = path.read_text(encoding="utf-8")
    path.write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert read_design(study_directory) == expected
    path.write_text(text, encoding="utf-16")
    with pytest.raises(InputError, match="not in UTF-8"):
        read_design(study_directory)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("least_view = 3.0", "least_view = 3,5", r"line \d+.*decimal point"),
        ('title = "About you"', "title = “About you”", "straight quotes"),
        ("trials = 20", "trails = 20", "block '1' trails: no such key"),
        ('low = "Very weak"', "", "block '1' question 'intensity' low: is missing"),
        ('type = "text"', 'type = "choice"', "block 'intake': .* takes only rating"),
        ('id = "nuance"', 'id = "accuracy"', "'accuracy' occurs 2 times"),
        ('options = "vision"', 'options = "eyes"', r"needs a list \[options.eyes\]"),
        ('experiment = "post"', 'experiment = "consent"', "rename that experiment"),
        ("format = 1", "format = 2", "format"),
        ("\nconfirm =", "\nconfirmed =", "no key 'confirmed'"),
    ],
)
def test_invalid_protocol_error_names_cause(study_directory, old, new, message):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {old: new})
    with pytest.raises(InputError, match=message):
        read_design(study_directory)


def test_placeholders_use_translated_labels_without_recursion(study_directory):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {'dread = "Dread"': 'dread = "Grauen"'})
    filled = read_design(study_directory).fill_placeholders(
        "{emotion} in {scene}", {"emotion": "dread", "scene": "{emotion}"}
    )
    assert filled == "Grauen in {emotion}"
    assert (
        read_design(study_directory).fill_placeholders("at {time of day}", {"time of day": "noon"})
        == "at noon"
    )


def test_stimulus_list_accepts_spreadsheet_formatting(study_directory):
    expected = read_labels(study_directory)
    header, *rows = (
        (study_directory / STIMULUS_LIST_FILENAME)
        .read_text(encoding="utf-8-sig")
        .replace(",", ";")
        .splitlines()
    )
    rows = [row.replace(";awe;", "; Awe ;").replace(";pairs;", ";Pairs;") + ";;" for row in rows]
    (study_directory / STIMULUS_LIST_FILENAME).write_text(
        "\r\n".join(["My stimuli;;", "", header.upper(), *rows, ";;;"]), "utf-8-sig", newline=""
    )
    assert read_labels(study_directory) == expected


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pair-02,", "Pair_1,", "line 3: .*duplicates item 'pair-01'"),
        ("activation,seed", "activation,Scene", "line 1: two columns could hold 'scene'"),
        ("activation,seed", "intensty,seed", "line 1: .*'intensty'; did you mean intensity"),
        ("positive,,1\n", 'positive,"check,1\n', "line 2: the quote is never closed"),
        ("pair-02,", "../up,", "line 3: item '../up' is not a valid file name"),
        ("pair-02,", "Aux,", "line 3: .* aux is a device on Windows"),
        ("pair-02,pairs", "pair-02,pair", "did you mean 'pairs'"),
        ("cliffs,joy,amusement", "cliffs,joy,fun", "'fun' is an answer key"),
    ],
)
def test_invalid_stimulus_list_error_names_cause(study_directory, old, new, message):
    replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {old: new})
    with pytest.raises(InputError, match=message):
        read_labels(study_directory)


@pytest.mark.parametrize("cell", ["Lake 2", "Lake (2).JPG", "lake-2.avif"])
def test_item_can_be_written_as_its_file_name(study_directory, cell):
    replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {"pair-02,": f"{cell},"})
    assert "lake-2" in read_labels(study_directory)


def create_first_recipe(study_directory, columns, cells):
    (study_directory / "garden.jpg").write_bytes(b"a garden")
    (study_directory / STIMULUS_LIST_FILENAME).write_text(f"item,set,{columns}\np1,pairs,{cells}\n", "utf-8")
    draft = StudyDraft.load(study_directory)
    return draft.create_recipe(draft.items[0])


@pytest.mark.parametrize(("column", "cell"), [("photo", "garden.jpg"), ("image", '"""garden.jpg"""')])
def test_stimulus_image_is_read_as_in_batch(study_directory, column, cell):
    recipe = create_first_recipe(study_directory, f"scene,emotion,{column}", f",joy,{cell}")
    assert recipe.image == compute_digest(b"a garden")
    assert column in read_labels(study_directory)["p1"][1]


def test_stimulus_reads_projection_fov_and_translated_emotion(study_directory):
    recipe = create_first_recipe(
        study_directory, "image,mood,emotion,projection,fov", "garden.jpg,joy,радость,Flat,70"
    )
    assert (recipe.mood, recipe.projection, str(recipe.fov)) == ("joy", "flat", "70")


@pytest.mark.parametrize(
    ("columns", "cells", "message"),
    [
        ("scene,emotion", "garden.jpg,joy", "line 2: scene must be a text description"),
        ("scene,emotion", ",joy", "line 2: scene and image are both empty"),
        ("scene,mood,note", "a lake,70% awe, 30% dread", "line 2: .* put the mix in quotes"),
    ],
)
def test_invalid_stimulus_recipe_error_names_cause(study_directory, columns, cells, message):
    with pytest.raises(InputError, match=message):
        create_first_recipe(study_directory, columns, cells)


def test_column_that_protocol_refers_to_is_label(study_directory):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"{scene}": "{photo} at {speed}"})
    recipe = create_first_recipe(study_directory, "scene,emotion,photo,speed", "a lake,joy,Ann's,fast")
    assert recipe.image is None
    assert read_labels(study_directory)["p1"][1].items() >= {("photo", "Ann's"), ("speed", "fast")}


@pytest.mark.parametrize("against", ["40", "0"])
def test_against_outside_rating_scale_is_rejected(study_directory, against):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"against = 4": f"against = {against}"})
    with pytest.raises(InputError, match=f"block 'post': against = {against} is outside .* from 1 to 7"):
        StudyDraft.load(study_directory)


@pytest.mark.parametrize(
    "changes",
    [
        {'"valence"': '"Valence"'},
        {"{scene}": "{Scene}"},
        {"s.activation]": "s.Activation]", 's = "act': 's = "Act'},
    ],
)
def test_capitalized_column_name_in_protocol_is_rejected(study_directory, changes):
    replace_in_file(study_directory / PROTOCOL_FILENAME, changes)
    with pytest.raises(InputError, match="in lower case"):
        read_labels(study_directory)


@pytest.mark.parametrize(
    "text",
    [
        "participant\n007\nP2\n",
        "\ufeffName;Participant ID\r\nA;007\r\n;\r\nB; P2 \r\n",
        "Participants\n\nID\n007\nP2",
        "id,role\n007,participant\nP2,pilot",
        "Participant,\nid,name\n007,Ann\nP2,Bo",
        "Subject,Emotion study\n\nname,participant\nAnn,007\nBo,P2",
        "participant,2026\n007,5\nP2,6",
        "participant\n007\nparticipant\nP2",
        "Participant No.,note,note\n007,#N/A\nP2",
        'sep=,\nsubject,note\n"007","a, b"\nP2,\n',
    ],
)
def test_roster_accepts_common_csv_variants(text):
    assert parse_roster(text.encode()) == parse_pasted_codes(text) == ["007", "P2"]


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"P1\nP2\n", "needs a header"),
        (b"participant\n", "no participant rows"),
        (b"participant,age\nP1,20\n,21\n", "line 3: participant is empty"),
        (b"ID,Participant,Email\nP1,Ann Lee,a@example.org\n", "two columns could hold the codes"),
        (b"Login,Participant\nP1,Ann Lee\nP2,Bo Chan\n", "line 2: two columns could hold the codes"),
        (b'participant,note\nP1,"left-handed\nP2,\n', "line 2: the quote is never closed"),
        (b"P1\nparticipant\nP2\n", "line 1: 'P1' looks like data above the header"),
        (b"P01,participant\nP02,pilot\n", "line 1: 'P01,participant' looks like data; add a header"),
        (b"Login,Role\n7,participant\n8,pilot\n", "line 2: '7,participant' looks like data"),
        (b"id\n101.0\n102.0\n", "line 2: code 101.0 was saved as a decimal number"),
        (b"participant\nP1\np01\n", "line 3: code p01 could be taken for P1"),
        (b"participant,age\nP1,20\nTotal,20\n", "line 3: .* looks like a summary"),
        (b"participant\n=1+1\n", "not a valid participant code"),
        ("participant\nJörg\n".encode("cp1252"), "CSV UTF-8"),
    ],
)
def test_invalid_roster_error_names_cause(data, message):
    with pytest.raises(InputError, match=message):
        parse_roster(data)


def test_codes_can_contain_vowel_signs_that_distinguish_them():
    codes = ["प्रतिभागी1", "कि1", "का1"]
    assert parse_roster("\n".join(["participant", *codes]).encode()) == codes


@pytest.mark.parametrize(
    "text", ["P1, P2; P3", "P1\r\nP2\r\n\r\nP3\r\n", "P1\tP2\tP3", "P1, P2,\nP3", "P1\t\nP2\t\nP3"]
)
def test_pasted_list_needs_no_header(text):
    assert parse_pasted_codes(text) == ["P1", "P2", "P3"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("P1\tAnn Lee\nP2\tBo Chan", "line 1 has several columns"),
        ("P1\tAnn", "line 1 has several columns"),
        ("P1,23\nP2,31", "line 1 has several columns"),
        ("Name\nAnn\nBo", "needs a header with the columns participant"),
        ("P1 P2 P3", "looks like several codes"),
    ],
)
def test_ambiguous_pasted_text_is_rejected(text, message):
    with pytest.raises(InputError, match=message):
        parse_pasted_codes(text)


def test_codes_differing_only_in_turkish_i_are_confusable():
    assert parse_distinct_codes(["P1", "P10", "Q1"]) == ["P1", "P10", "Q1"]
    with pytest.raises(InputError, match="could be taken"):
        parse_distinct_codes(["\u0130D1", "\u0131d1"])


def test_real_roster_is_parsed(external_data):
    roster = (external_data / "study/OccludedInteractionParticipants.csv").read_bytes()
    assert parse_roster(roster) == [str(n) for n in range(1, 25)]
