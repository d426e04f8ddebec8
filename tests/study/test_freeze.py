"""Tests of item selection, image import and the validation that a freeze performs."""

import io
import random
import shutil
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from emospace_server.core.geometry import BAND_FOV, SPHERE_FOV
from emospace_server.errors import InputError
from emospace_server.panels import fonts
from emospace_server.panorama.encoding import to_png
from emospace_server.recipe import Recipe
from emospace_server.study.design import PROTOCOL_FILENAME
from emospace_server.study.manifest import Study
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.imports import import_panoramas, import_ranking
from emospace_server.study.preparation.items import STIMULUS_LIST_FILENAME, ItemSpec, shuffle_stratified
from tests.study.log_helpers import log_session
from tests.study.study_helpers import (
    create_draft_study,
    create_frozen_study,
    create_test_image,
    replace_in_file,
)

pytestmark = pytest.mark.study
RANKING_ROWS = "1,ranking,a hill,wonder,awe,positive,,\n2,ranking,a cave,dread,fear,negative,,\n"


@pytest.fixture(scope="module")
def base_study_directory(tmp_path_factory):
    return create_draft_study(tmp_path_factory.mktemp("study") / "draft", short=True)


@pytest.fixture
def study_directory(base_study_directory, tmp_path):
    return shutil.copytree(base_study_directory, tmp_path / "study")


def save_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    image.save(path)


def prepare_ranking_import(study_directory, source_directory, sizes=((64, 64), (96, 96))):
    """Add two ranking items to the study, write their images to `source_directory`, and return the draft."""
    with (study_directory / STIMULUS_LIST_FILENAME).open("a", encoding="utf-8") as file:
        file.write(RANKING_ROWS)
    for method, size in zip(("FLUX.2+IPR", "ours"), sizes, strict=True):
        for name in ("001.JPG", "002.png"):
            save_image(source_directory / method / name, create_test_image(method + name, size))
        (source_directory / method / "._001.JPG").write_bytes(b"left by macOS")
    return StudyDraft.load(study_directory)


def test_item_selection_is_balanced_seeded_and_disjoint_from_practice(tmp_path):
    study = create_frozen_study(tmp_path)
    trials, practice = study.manifest.trials, study.manifest.practice
    assert Counter(item.labels["valence"] for item in trials["1"]) == {"positive": 10, "negative": 10}
    assert sorted(Counter(item.labels["category"] for item in trials["1"]).values()) == [2] * 4 + [3] * 4
    assert not {item.id for item in practice["1"] + practice["3"]} & {item.id for item in trials["1"]}
    assert study.manifest.get_blocks("ranking") == ()
    assert freeze_study(tmp_path).digest == study.digest
    replace_in_file(tmp_path / PROTOCOL_FILENAME, {"seed = 2026": "seed = 1"})
    assert freeze_study(tmp_path).manifest.trials["1"] != trials["1"]


@given(st.integers(1, 5), st.integers(1, 5), st.integers())
def test_every_prefix_of_stratified_shuffle_is_balanced(group_count, group_size, seed):
    items = [
        ItemSpec(str(n), "set", {"kind": str(n % group_count)}, None) for n in range(group_count * group_size)
    ]
    order = shuffle_stratified(items, ["kind"], random.Random(seed))
    assert sorted(item.id for item in order) == sorted(item.id for item in items)
    for end in range(len(order)):
        counts = [
            sum(item.labels["kind"] == str(kind) for item in order[:end]) for kind in range(group_count)
        ]
        assert max(counts) - min(counts) <= 1


def test_load_rejects_modified_image_protocol_or_manifest(study_directory):
    study = freeze_study(study_directory)
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"# in seconds": "# any comment"})
    assert Study.load(study_directory).digest == study.digest
    image_path = study_directory / "frozen" / f"{study.manifest.trials['1'][0].stimuli[0].digest}.jpg"
    for path, old, new in [
        (image_path, b"JFIF", b"JFIX"),
        (study_directory / PROTOCOL_FILENAME, b"Very weak", b"Weak"),
        (study_directory / "frozen/manifest.json", b'"baseline"', b'"other"'),
    ]:
        original_data = path.read_bytes()
        path.write_bytes(original_data.replace(old, new))
        with pytest.raises(InputError, match="changed since the freeze"):
            Study.load(study_directory)
        path.write_bytes(original_data)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"trials = 2\nbalance": "trials = 33\nbalance"}, "needs 33 items of the set pairs, .* has 32"),
        ({"trials = 2\nbalance": "trials = 32\nbalance"}, "unused items"),
        ({"Very weak": "很弱"}, r"has no '很' \(U\+5F88\)"),
        ({"How activating is it?": "How activating is this {emotion}?"}, "answer key"),
        ({"subtle emotion?": "subtle {feeling}?"}, r"shows \{feeling\}, but that column"),
        ({"subtle emotion?": "subtle emotion than the Baseline?"}, "participants would read 'baseline'"),
        ({"subtle emotion?": "{time of day}?"}, r"shows \{time of day\}, but that column"),
        ({"Very weak": "No {emotion}"}, r"\{emotion\} only in a question's text"),
        ({"subtle emotion?": "very " * 300}, "screen"),
    ],
)
def test_freeze_rejects_invalid_protocol(study_directory, changes, message):
    replace_in_file(study_directory / PROTOCOL_FILENAME, changes)
    with pytest.raises(InputError, match=message):
        freeze_study(study_directory)
    assert not (study_directory / "frozen/manifest.json").exists()


def test_label_typo_that_unbalances_selection_is_reported(tmp_path):
    replace_in_file(
        create_draft_study(tmp_path) / STIMULUS_LIST_FILENAME,
        {"amusement,positive,,1\n": "amusement,postive,,1\n"},
    )
    with pytest.raises(InputError, match=r"cannot be balanced by valence: .* 1 'postive'"):
        freeze_study(tmp_path)


def test_unused_set_prints_warning(study_directory, run_cli, capsys):
    replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {"design-4,design": "Cafe\u0301,other"})
    assert not run_cli("study", "freeze", str(study_directory))
    assert (
        capsys.readouterr().err == "No block uses the set 'other', so its rows in stimuli.csv are ignored.\n"
    )


def test_custom_font_is_frozen(study_directory):
    shutil.copy(fonts.load_default_font().path, study_directory / "own.ttf")
    replace_in_file(study_directory / PROTOCOL_FILENAME, {'# font = "NotoSansSC.ttf"': 'font = "own.ttf"'})
    assert freeze_study(study_directory).font_path.read_bytes() == (study_directory / "own.ttf").read_bytes()


def test_duplicate_or_incomplete_pair_is_rejected(study_directory):
    for treatment in (study_directory / "stimuli/design/emospace").iterdir():
        recompressed = io.BytesIO()
        Image.open(treatment).save(recompressed, "JPEG", quality=95, subsampling=0)
        Image.open(recompressed).save(study_directory / "stimuli/design/baseline" / treatment.name)
    with pytest.raises(InputError, match="emospace and baseline are the same image"):
        freeze_study(study_directory)
    shutil.rmtree(study_directory / "stimuli/design/baseline")
    with pytest.raises(InputError, match="is missing"):
        freeze_study(study_directory)


def test_imported_panoramas_keep_model_id_and_lose_metadata(study_directory, tmp_path):
    replace_in_file(study_directory / PROTOCOL_FILENAME, {'set = "design"\ntrials = 1': 'set = "design"'})
    replace_in_file(
        study_directory / STIMULUS_LIST_FILENAME, {f"design-{n},design": f"design-{n},unused" for n in (3, 4)}
    )
    for path in study_directory.glob("stimuli/design/*/design-[12].png"):  # they have no checksum
        path.unlink()
    for condition in ("EmoSpace", "Baseline"):
        (tmp_path / "own" / condition).mkdir(parents=True)
        for name, size in (("Design_01", (256, 64)), ("Design_02", (256, 128))):
            recipe = Recipe(mood="secret", model=f"{condition}-model")
            (tmp_path / "own" / condition / f"{name}.png").write_bytes(
                to_png(create_test_image(condition, size), recipe)
            )
    assert import_panoramas(StudyDraft.load(study_directory), tmp_path / "own") == 4
    study = freeze_study(study_directory)
    band, sphere = study.manifest.trials["2"]
    assert [(stimulus.model, stimulus.fov) for stimulus in band.stimuli] == [
        ("EmoSpace-model", BAND_FOV),
        ("Baseline-model", BAND_FOV),
    ]
    assert sphere.stimuli[0].fov == SPHERE_FOV
    frozen_image = Image.open(io.BytesIO(study.read_image(band.stimuli[0])))
    assert [marker for marker, _ in frozen_image.applist] == ["APP0"]


def test_ranking_images_are_frozen_at_equal_size(study_directory, tmp_path):
    assert import_ranking(prepare_ranking_import(study_directory, tmp_path / "own"), tmp_path / "own") == 4
    manifest = freeze_study(study_directory).manifest
    assert [block.experiment for block in manifest.get_blocks("ranking")] == ["intake", "ranking"]
    stimuli = manifest.trials["ranking"][0].stimuli
    assert [(stimulus.condition, stimulus.width, stimulus.fov) for stimulus in stimuli] == [
        ("FLUX.2+IPR", 64, None),
        ("ours", 64, None),
    ]


def test_ranking_rejects_missing_unlisted_or_mismatched_images(study_directory, tmp_path):
    source_directory = tmp_path / "own"
    draft = prepare_ranking_import(study_directory, source_directory, sizes=((64, 64), (96, 64)))
    (source_directory / "ours/002.png").rename(source_directory / "ours/003.png")
    with pytest.raises(InputError, match=r"003\.png has no row"):
        import_ranking(draft, source_directory)
    (source_directory / "ours/003.png").rename(tmp_path / "aside.png")
    with pytest.raises(InputError, match="ours has no image for item 2"):
        import_ranking(draft, source_directory)
    (tmp_path / "aside.png").rename(source_directory / "ours/002.png")
    import_ranking(draft, source_directory)
    with pytest.raises(InputError, match=r"aspect ratio of ours .* would reveal its condition"):
        freeze_study(study_directory)


def test_refreeze_cannot_change_what_real_participant_saw(study_directory, tmp_path):
    log_session(freeze_study(study_directory), "pilot", 0, mode="pilot")
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"Very weak": "Weak"})
    log_session(freeze_study(study_directory), "P1", 0)
    import_ranking(prepare_ranking_import(study_directory, tmp_path / "own"), tmp_path / "own")
    study = freeze_study(study_directory)
    log_session(study, "P2", 1, until="2")
    replace_in_file(study_directory / PROTOCOL_FILENAME, {"participants = 26": "participants = 30"})
    with pytest.raises(InputError, match="P2 is in the middle of a session"):
        freeze_study(study_directory)
    replace_in_file(study_directory / PROTOCOL_FILENAME, {'"Weak"': '"Faint"'})
    with pytest.raises(InputError, match="P1 has already taken part"):
        freeze_study(study_directory)
    assert Study.open(study_directory).digest == study.digest
