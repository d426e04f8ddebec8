"""Tests that a mistake in a protocol, a scale or a stimulus list is reported with its location."""

import pytest

from emospace_server.errors import InputError
from emospace_server.study.design import PROTOCOL_FILENAME
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.preparation.items import STIMULUS_LIST_FILENAME
from emospace_server.study.preparation.selection import select_items
from tests.study.study_helpers import replace_in_file

pytestmark = pytest.mark.study
PHASES = "phases = { fixation = 2, view = 30, rest = 5 }"
GROUPS = 'groups = ["attend", "reappraise"]'
SLIDER = "block 'viewing' question 'intensity'"


@pytest.fixture
def study_directory(tmp_path):
    initialize_study(tmp_path, "induction")
    return tmp_path


def get_error_message(study_directory, file_name, changes):
    replace_in_file(study_directory / file_name, changes)
    with pytest.raises(InputError) as error:
        select_items(StudyDraft.load(study_directory))
    assert "\n" not in str(error.value)
    return str(error.value)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("participants =", "partcipants =", "toml: partcipants: no such key; did you mean participants?"),
        ('order = "latin"', 'ordre = "latin"', "block 'viewing' ordre: no such key; did you mean order?"),
        (
            'order = "latin"',
            "randomize = true",
            "block 'viewing' randomize: no such key; did you mean order?",
        ),
        (
            'order = "latin"',
            'order = "latn"',
            "block 'viewing' order: 'latn' is not valid; did you mean latin?",
        ),
        ("view = 30", "veiw = 30", "block 'viewing' phases veiw: no such key; did you mean view?"),
        ("view = 30", "view = 30000", "block 'viewing' phases view: must be a number of seconds from 0 to"),
        ("view = 30", 'view = "30 s"', "phases view: must be a number of seconds"),
        ("view = 30, ", "", "block 'viewing' phases view: is missing"),
        ("view = 30", "view = 1, fade = 0.6", "phases: fade (0.6) must be at most half of view (1)"),
        ("fixation = 2", "fixation = [3, 1]", "phases fixation: must be a number of seconds, or [shortest,"),
        (PHASES, "duration = 30", "block 'viewing' duration: is not valid in a singles block; use phases"),
        ("duration = 60", "duration = 60\nduration = 9", "give each key and table once"),
        ("duration = 60", "", "block 'baseline' duration: is missing"),
        (
            'kind = "rest"',
            'kind = "baseline"',
            "block 'baseline' kind: 'baseline' is not valid; did you mean rest",
        ),
        ('kind = "rest"', 'type = "rest"', "block 'baseline' type: no such key; did you mean kind?"),
        ('media = ["vr"]', 'media = "vr"', "block 'baseline' media: must be a list in brackets, not 'vr'"),
        ('type = "slider"', 'type = "vas"', f"{SLIDER} type: 'vas' is not valid; did you mean slider?"),
        ("most = 100", "max = 100", f"{SLIDER} max: no such key; did you mean most?"),
        ("most = 100", "most = 100\nstep = 7", f"{SLIDER}: step (7) must divide the range from 0 to 100"),
        ("most = 100", "most = 100\nexpected = 101", f"{SLIDER} expected: 101 cannot be answered"),
        (
            "most = 100",
            "most = 100\ntrials = 6",
            f"{SLIDER} trials: no such key here; it belongs in the [[block]]",
        ),
        ('dimension = "arousal"', "", "block 'viewing' question 'arousal' dimension: is missing"),
        (
            'dimension = "arousal"',
            'pictures = ["a", "b", "c", "d"]',
            "pictures: 4 cannot be spaced evenly over 9",
        ),
        (
            'options = "gender"',
            'options = "gendr"',
            "question 'gender' options: needs a list [options.gendr]; did",
        ),
        (GROUPS, 'groups = ["attend"]', "groups: needs at least two names"),
        (
            GROUPS,
            f'{GROUPS}\ncounterbalance = [["before", "aftr"]]',
            "'aftr' is not in the blocks; did you mean after",
        ),
        (
            "most_failed = 0",
            "most_failed = 0\nseed = 1",
            "attention seed: no such key here; it belongs at the top",
        ),
        ("[factors]", f"[factors]\n{GROUPS}", "factors groups: this key belongs at the top of the file"),
        (
            "[factors]",
            '[factors]\nsize = ["s", "l"]',
            'factors size: no block lists it; add factors = ["size"]',
        ),
        (
            "instructions.attend",
            "instructions.atend",
            "block 'viewing' instructions: 'atend' is not in the block's",
        ),
        ("instructions.attend", "# ", "block 'viewing' instructions: has no text for a group; add attend ="),
        (
            "duration = 60",
            'duration = 60\ngroups = ["atend"]',
            "block 'baseline' groups: 'atend' is not in the",
        ),
        (
            'factors = ["valence"]',
            'factors = ["valance"]',
            "factors: 'valance' is not in [factors]; did you mean",
        ),
        (
            'increasing = ["negative"',
            'increasing = ["negativ"',
            "question 'pleasure' manipulation_check increasing",
        ),
        (PHASES, f'{PHASES}\nassign = "rotate"', """block 'viewing': assign = "rotate" needs at least two"""),
        (
            'scales = ["presence"]',
            'scales = ["presense"]',
            "block 'presence' scales: 'presense' is not in [scales]",
        ),
        ('file = "mood.csv"', 'file = "moods.csv"', "moods.csv: there is no such file"),
        (
            "most = 5",
            "most = 7",
            "[scales.mood] labels: has 5 entries, but the scale from 1 to 7 has 7 points",
        ),
        ("most = 3", "max = 3", "[scales.presence] max: no such key; did you mean most?"),
        ('low = "Fully disagree"', "", "presence.csv, line 2: low: is missing; give low and high, or labels"),
        ("\nconfirm =", "\nconfrim =", "[words] has no key 'confrim'; did you mean confirm?"),
    ],
)
def test_protocol_error_names_location_and_remedy(study_directory, old, new, expected):
    assert expected in get_error_message(study_directory, PROTOCOL_FILENAME, {old: new})


@pytest.mark.parametrize(
    ("file_name", "old", "new", "expected"),
    [
        ("presence.csv", "place,yes", "place,maybe", "line 3: reverse must be yes or no, got 'maybe'"),
        ("presence.csv", ",,,-2", ",,,4", "line 5: expected must be an integer from -3 to 3"),
        ("presence.csv", "room,", "Screen,", "line 7: item 'screen' occurs twice"),
        ("presence.csv", ",reverse,", ",revers,", "unknown column 'revers'; did you mean reverse?"),
        (
            "presence.csv",
            "attention,yes",
            "atention,yes",
            "line 7: the subscale 'atention' has only this item",
        ),
        (STIMULUS_LIST_FILENAME, ",places,", ",photos,", "write places in the set column of its rows"),
        ("presence.csv", "room,", "room?,", "line 7: id: may have only letters"),
        (STIMULUS_LIST_FILENAME, "places,neutral", "places,nuetral", "line 3: valence 'nuetral' is not in"),
        (STIMULUS_LIST_FILENAME, "places,neutral", "places,", "line 3: valence is a factor of block viewing"),
        (STIMULUS_LIST_FILENAME, "places,neutral", "places,positive", "has no item whose valence is neutral"),
    ],
)
def test_table_error_names_line_and_remedy(study_directory, file_name, old, new, expected):
    assert expected in get_error_message(study_directory, file_name, {old: new})
