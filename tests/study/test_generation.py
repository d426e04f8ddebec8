"""Tests of stimulus generation with a fake renderer and refiner."""

import itertools

import pytest

from emospace_server.core.config import RenderConfig
from emospace_server.core.emotion import RefinementRound, RefinementTrace
from emospace_server.core.renderer import Frame, Renderer, RendererInfo
from emospace_server.engine.factory import validate_options
from emospace_server.engine.selection import select_cpu_model
from emospace_server.errors import InputError, ModelError
from emospace_server.panorama.encoding import read_embedded_recipe, to_png
from emospace_server.study.preparation.draft import StudyDraft
from emospace_server.study.preparation.freeze import freeze_study
from emospace_server.study.preparation.generation import generate_stimuli
from emospace_server.study.preparation.initialization import initialize_study
from emospace_server.study.preparation.items import STIMULUS_LIST_FILENAME
from tests.study.study_helpers import create_test_image, replace_in_file

pytestmark = pytest.mark.study


class FakeStimulusModel(Renderer):
    """A fake renderer, emotion reader and refiner in one object. Every refined prompt is unique."""

    model = "klein"
    problem = None
    refinement_count = 0
    reader = property(lambda self: self)
    info = property(
        lambda self: RendererInfo(self.model, "a fake model", renders_atmosphere=self.model == "atmosphere")
    )

    def read(self, mood):
        return mood

    def render(self, recipe, tier="final"):
        yield Frame(create_test_image(recipe.model_dump_json()), 1, 1, None)

    def __call__(self, scene, mood):
        self.refinement_count += 1
        return RefinementTrace(
            (RefinementRound(f"{scene}, {mood} {self.refinement_count}", 1),), self.problem
        )


@pytest.fixture
def fake_model(monkeypatch):
    model = FakeStimulusModel()
    monkeypatch.setattr("emospace_server.engine.factory.create_renderer", lambda *_: model)
    monkeypatch.setattr("emospace_server.emotion.refinement.PromptRefiner.load", lambda *_: model)
    return model


@pytest.fixture
def study_directory(tmp_path):
    initialize_study(tmp_path)
    return tmp_path


def generate_and_list(study_directory, config=None, **options):
    """Generate the stimuli, and return "ITEM/CONDITION" for each image that was rendered and not skipped."""
    results = generate_stimuli(StudyDraft.load(study_directory), config or RenderConfig(), **options)
    return sorted(f"{result.path.stem}/{result.path.parent.name}" for result in results if not result.skipped)


def test_pair_differs_only_in_steering_and_only_stale_images_regenerate(study_directory, fake_model):
    assert len(generate_and_list(study_directory, RenderConfig(refine="openai"))) == 88
    treatment, control = (
        study_directory / f"stimuli/pairs/{name}/pair-05.png" for name in ("emospace", "baseline")
    )
    assert read_embedded_recipe(treatment).prompt.startswith("a rocky coast, wonder")
    control.unlink()
    assert generate_and_list(study_directory) == ["pair-05/baseline"]
    assert read_embedded_recipe(treatment).steered and read_embedded_recipe(control) == read_embedded_recipe(
        treatment
    ).with_changes(steered=False)

    replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {"an alpine valley,wonder": "a glacier,wonder"})
    with pytest.raises(InputError, match="does not match its row"):
        freeze_study(study_directory)
    assert generate_and_list(study_directory) == ["design-1/baseline", "design-1/emospace"]
    assert len(generate_and_list(study_directory, RenderConfig(refine="offline"), sets=["singles"])) == 16


@pytest.mark.parametrize("stage", ["__call__", "render"])
def test_generation_resumes_after_interrupt_without_repeating_refinement(
    study_directory, fake_model, monkeypatch, stage
):
    original_method, calls = getattr(FakeStimulusModel, stage), itertools.count(1)

    def interrupt_fourth_call(*args):
        if next(calls) == 4:
            raise KeyboardInterrupt
        return original_method(*args)

    monkeypatch.setattr(FakeStimulusModel, stage, interrupt_fourth_call)
    with pytest.raises(KeyboardInterrupt):
        generate_and_list(study_directory, sets=["design"])
    existing_count = len(list(study_directory.rglob("*.png")))
    assert (existing_count >= 3) == (stage == "render") and not list(study_directory.rglob("*.partial"))
    assert (
        len(generate_and_list(study_directory, sets=["design"])) == 8 - existing_count
        and fake_model.refinement_count == 4
    )


def test_redo_reseeds_both_conditions_and_is_recorded(study_directory, fake_model):
    generate_and_list(study_directory)
    before = read_embedded_recipe(study_directory / "stimuli/design/baseline/design-2.png")
    assert generate_and_list(study_directory, redo=["Design-2"]) == ["design-2/baseline", "design-2/emospace"]
    assert generate_and_list(study_directory) == []
    item = freeze_study(study_directory).manifest.trials["2"][1]
    after = item.stimuli[1].recipe
    assert item.redone == 1 and after.seed != before.seed and after.with_changes(seed=before.seed) == before
    with pytest.raises(InputError, match="no item 'design-9'"):
        generate_and_list(study_directory, redo=["design-9"])


def test_retouched_stimulus_is_kept_and_truncated_one_is_regenerated(study_directory, fake_model):
    generate_and_list(study_directory, sets=["design"])
    path, truncated_path = (study_directory / f"stimuli/design/baseline/design-{n}.png" for n in (1, 2))
    path.write_bytes(retouched := to_png(create_test_image("retouched"), read_embedded_recipe(path)))
    truncated_path.write_bytes(truncated_path.read_bytes()[:120])
    assert generate_and_list(study_directory, sets=["design"]) == ["design-2/baseline"]

    history = StudyDraft.load(study_directory).history
    for options in ({"redo": ["design-1"]}, {"config": RenderConfig(refine="openai")}):
        with pytest.raises(InputError, match=r"cannot replace .*design-1\.png"):
            generate_and_list(study_directory, sets=["design"], **options)
    assert path.read_bytes() == retouched and StudyDraft.load(study_directory).history == history


def test_different_model_replaces_images_only_in_requested_sets(study_directory, fake_model):
    generate_and_list(study_directory, sets=["singles"])
    fake_model.model = "pocket"
    assert len(generate_and_list(study_directory)) == 72
    with pytest.raises(InputError, match="made by klein, not pocket"):
        generate_and_list(study_directory, redo=["single-01"])
    manifest = freeze_study(study_directory).manifest
    assert [manifest.trials[name][0].stimuli[0].model for name in "13"] == ["pocket", "klein"]
    assert manifest.is_rehearsal
    assert len(generate_and_list(study_directory, sets=["singles"])) == 16


def test_refinement_failure_or_invalid_row_aborts_before_rendering(study_directory, fake_model):
    fake_model.problem = "no network"
    with pytest.raises(ModelError, match=r"pair-01: .*no network"):
        generate_and_list(study_directory)
    for old, new in ((",,52", ",,5.2"), (",,5.2", ',,"52,000"')):
        replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {old: new})
        with pytest.raises(InputError, match=r"line 53: seed (must be an integer|'52,000' is ambiguous)"):
            generate_and_list(study_directory)
    assert not list(study_directory.rglob("*.png"))


@pytest.fixture
def automatic_model(monkeypatch):
    """Replace the bundled models with fakes, after their real selection on a machine without a GPU."""

    def create_renderer(config, _load_image):
        validate_options(config)
        name = select_cpu_model(config) if config.model == "auto" else config.model
        model = FakeStimulusModel()
        model.model = name
        return model

    monkeypatch.setattr("emospace_server.engine.factory.create_renderer", create_renderer)
    monkeypatch.setattr(
        "emospace_server.emotion.refinement.PromptRefiner.load", lambda *_: FakeStimulusModel()
    )


def add_column(study_directory, name, get_cell):
    path = study_directory / STIMULUS_LIST_FILENAME
    header, *rows = path.read_text(encoding="utf-8").splitlines()
    path.write_text("\n".join([f"{header},{name}", *(f"{row},{get_cell(row)}" for row in rows)]), "utf-8")


@pytest.mark.usefixtures("automatic_model")
def test_template_rehearses_on_pocket_where_parameter_names_are_labels(study_directory):
    add_column(study_directory, "Sun Elevation", lambda row: "low")
    add_column(study_directory, "atmosphere", lambda row: "eerie")
    with pytest.raises(InputError, match="takes no unsteered baseline"):
        generate_and_list(study_directory, RenderConfig("atmosphere"))
    assert (
        len(generate_and_list(study_directory, sets=["singles"]) + generate_and_list(study_directory)) == 88
    )
    manifest = freeze_study(study_directory).manifest
    assert manifest.is_rehearsal and {stimulus.model for stimulus in manifest.stimuli.values()} == {"pocket"}
    assert manifest.trials["3"][0].labels["sun elevation"] == "low"


@pytest.mark.usefixtures("automatic_model")
def test_singles_on_atmosphere_are_pinned_protected_and_no_rehearsal(study_directory):
    add_column(study_directory, "fog", lambda row: "80%" * row.startswith("single"))
    add_column(study_directory, "atmosphere", lambda row: "moon=1" * row.startswith("single-01"))
    with pytest.raises(InputError, match="single-01 needs the atmosphere model"):
        generate_and_list(study_directory)
    assert len(generate_and_list(study_directory, sets=["singles"])) == 16
    generate_and_list(study_directory, RenderConfig("klein"), sets=["pairs,design"])
    manifest = freeze_study(study_directory).manifest
    [item] = [item for item in manifest.trials["3"] if item.id == "single-01"]
    assert (str(item.stimuli[0].recipe.atmosphere), item.refine) == ("fog=0.8, moon=1", "off")
    assert not manifest.is_rehearsal

    replace_in_file(study_directory / STIMULUS_LIST_FILENAME, {"80%,moon=1": "0.1,"})
    with pytest.raises(InputError, match="does not match its row"):
        freeze_study(study_directory)
    assert generate_and_list(study_directory, RenderConfig("atmosphere"), sets=["singles"]) == [
        "single-01/emospace"
    ]
    assert generate_and_list(study_directory, RenderConfig("klein")) == []


def test_conditions_of_singles_are_generated_from_their_overrides(tmp_path, fake_model):
    fake_model.model = "atmosphere"
    initialize_study(tmp_path, "induction")
    (tmp_path / STIMULUS_LIST_FILENAME).write_text(
        "item,set,valence,scene,mood,fog\n"
        "a,places,negative,a lake,grief,0.3\nb,places,neutral,a bay,calm,\nc,places,positive,a hill,joy,\n",
        encoding="utf-8",
    )
    protocol_path = tmp_path / "protocol.toml"
    replace_in_file(protocol_path, {'order = "latin"': 'conditions = ["day", "dusk", "storm"]'})
    with pytest.raises(InputError, match=r"day and dusk would have the same images; add \[generate.dusk\]"):
        generate_and_list(tmp_path)
    overrides = '[generate.dusk]\natmosphere = "sun_elevation=2"\n[generate.storm]\nmood = "fear"\n'
    replace_in_file(protocol_path, {"[attention]": f"{overrides}[attention]"})
    assert len(generate_and_list(tmp_path)) == 9
    recipes = [stimulus.recipe for stimulus in freeze_study(tmp_path).manifest.trials["viewing"][0].stimuli]
    assert [(recipe.mood, recipe.atmosphere.root, recipe.steered) for recipe in recipes] == [
        ("grief", {"fog": 0.3}, True),
        ("grief", {"fog": 0.3, "sun_elevation": 2}, True),
        ("fear", {"fog": 0.3}, True),
    ]
    replace_in_file(protocol_path, {"sun_elevation=2": "sun_elevation=5"})
    with pytest.raises(InputError, match="does not match its row"):
        freeze_study(tmp_path)
    assert generate_and_list(tmp_path) == ["a/dusk", "b/dusk", "c/dusk"]
