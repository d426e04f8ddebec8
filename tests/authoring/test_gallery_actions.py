"""Tests of the authoring actions that use the gallery."""

import pytest

from emospace_server import protocol as p
from emospace_server.authoring import gallery_actions
from emospace_server.authoring.state import DEFAULT_RECIPE
from emospace_server.panels.draw import check
from tests.authoring.crashing_deletion import add_noise_take, upload_photo
from tests.authoring.simulated_author import SimulatedAuthor


def test_search_opens_take_of_other_author():
    first = SimulatedAuthor().send_input("scene", "dunes").send_input("mood", "fear").press_button("seed")
    second = SimulatedAuthor(gallery=first.gallery).send_input("search", "dun FEAR")
    assert second.listed_labels == ["fear", "fear"]
    assert (
        second.send_input("takes", second.find_widget("takes").options[0].id).state.displayed_take
        == first.state.displayed_take
    )
    assert second.press_button("undo").mood == DEFAULT_RECIPE.mood


def test_starred_shelf_lists_starred_takes():
    author = (
        SimulatedAuthor()
        .send_input("mood", "fear")
        .press_button("star")
        .send_input("mood", "joy")
        .send_input("shelf", "starred")
    )
    assert author.listed_labels == ["fear"]
    assert author.send_input("star", author.find_widget("takes").options[0].id).listed_labels == []


def test_pagination_is_stable_when_takes_are_added():
    author, page_size = SimulatedAuthor("vr").send_input("tabs", "takes"), gallery_actions.PAGE_SIZE["vr"]
    for number in range(2 * page_size):
        author.send_input("mood", f"m{number}")
    second_page = author.send_input("pages", "older").listed_labels
    assert second_page == [f"m{number}" for number in reversed(range(page_size))]
    assert author.send_input("mood", "new").listed_labels == second_page
    assert author.send_input("pages", "older").send_input("pages", "older").listed_labels == ["awe"]
    assert author.send_input("pages", "newer").listed_labels == second_page
    assert author.send_input("search", "new").listed_labels == ["new"]


@pytest.mark.parametrize("medium", ["desktop", "vr"])
def test_remix_applies_mood_to_current_scene(medium):
    author = SimulatedAuthor(medium).send_input("mood", "fear").send_input("intensity", 0.5)
    source_picture = author.picture
    author.send_input("scene", "dunes").send_input("mood", "joy").send_input("intensity", 1)
    if medium == "vr":
        author.send_input("take", "remix").send_input("takes", source_picture)
    else:
        author.send_input("remix", source_picture)
    assert author.state.recipe == DEFAULT_RECIPE.with_changes(
        scene="dunes", mood="fear", intensity=0.5, model="fake"
    )
    assert author.send_input("takes", source_picture).picture == source_picture


def test_restored_take_keeps_star():
    author = SimulatedAuthor().send_input("mood", "fear").press_button("star").send_input("take", "delete")
    assert (author.mood, author.listed_labels, author.send_input("shelf", "starred").listed_labels) == (
        "fear",
        ["awe"],
        [],
    )
    assert author.send_input("shelf", "bin").listed_labels == ["fear"]
    assert author.send_input("delete", author.picture).send_input("shelf", "starred").listed_labels == [
        "fear"
    ]


def test_empty_bin_requires_confirmation_and_prunes_history():
    author = (
        SimulatedAuthor("vr")
        .send_input("mood", "fear")
        .send_input("take", "delete")
        .send_input("shelf", "bin")
        .send_input("pages", "empty")
    )
    binned_picture = author.picture
    check(author.panel)
    assert author.press_button("back").gallery.find_entry(binned_picture)
    # late input for a panel that has been replaced
    author.apply_action(p.Input(panel="empty", widget="actions", value="confirm"))
    assert author.gallery.find_entry(binned_picture)
    author.send_input("pages", "empty").press_button("confirm")
    assert (author.gallery.find_entry(binned_picture), [take.recipe.mood for take in author.state.takes]) == (
        None,
        ["awe"],
    )


def test_deleting_all_takes_renders_default_recipe():
    author = (
        SimulatedAuthor().send_input("take", "delete").send_input("pages", "empty").press_button("confirm")
    )
    assert author.state.is_settled and author.listed_labels == ["awe"]


def create_author_with_moods(moods, medium="desktop"):
    author = SimulatedAuthor(medium)
    for mood in moods:
        author.send_input("mood", mood)
    return author


def test_repeated_delete_does_not_restore_take():
    author = SimulatedAuthor()
    for widget, value in 2 * [("delete", author.picture)] + 2 * [("take", "delete")]:
        assert author.send_input(widget, value).gallery.get_entry(author.picture).binned
    assert author.send_input("take", "restore").listed_labels == ["awe"]


def test_star_that_is_resent_after_a_crash_toggles_once():
    author = SimulatedAuthor()
    for action_id, expected in [("a", True), ("a", True), ("b", False)]:
        author.apply_action(p.Input(id=action_id, panel="author", widget="actions", value="star"))
        assert author.gallery.get_entry(author.picture).starred == expected


@pytest.mark.parametrize("medium", ["desktop", "vr"])
def test_empty_bin_dialog_lists_takes_that_the_search_hides(medium):
    moods = [f"m{number}" for number in range(9)]
    author = create_author_with_moods(moods, medium).press_button("star").send_input("tabs", "takes")
    author.gallery.set_flags(author.gallery.list_pictures("all", "m")[:9], "binned", True)
    author.send_input("shelf", "bin").send_input("search", "m3").send_input("pages", "empty")
    assert author.find_widget("count").text.startswith("9 takes (")
    assert author.find_widget("warning").text == "This includes 1 starred take. Your search hides 8 of them."
    labels = author.listed_labels
    while author.find_widget("pages").options[-1].enabled:
        labels += author.send_input("pages", "older").listed_labels
    assert [label.removeprefix("★ ") for label in labels] == moods[::-1]


def test_fullest_gallery_screens_fit_a_headset():
    author = create_author_with_moods([f"m{number}" for number in range(9)], "vr").press_button("star")
    check(author.send_input("tabs", "takes").send_input("take", "delete").panel)
    check(author.send_input("pages", "delete_all").panel)
    check(author.press_button("confirm").send_input("shelf", "bin").panel)
    check(
        author.send_input("search", "m3")
        .send_input("pages", "empty")
        .send_input("takes", author.picture)
        .panel
    )


def test_empty_bin_dialog_says_which_photos_are_deleted_and_which_stay():
    author = SimulatedAuthor("vr")
    for seed, (photo, is_binned) in enumerate([(b"unshared", True), (b"shared", True), (b"shared", False)]):
        upload_photo(author.gallery, photo)
        author.gallery.set_flag(add_noise_take(author.gallery, seed, photo).picture, "binned", is_binned)
    check(author.send_input("pages", "empty").panel)
    assert author.find_widget("count").text.startswith("2 takes and 1 photo (")
    assert "still use 1 photo." in author.find_widget("note").text


def test_confirm_deletes_nothing_that_was_binned_after_the_dialog_opened():
    author = create_author_with_moods(["fear"]).send_input("take", "delete").send_input("pages", "empty")
    SimulatedAuthor(gallery=author.gallery).send_input("mood", "joy").send_input("take", "delete")
    assert author.press_button("confirm").listed_labels == ["joy", "fear"]
    assert "has changed" in author.find_widget("warning").text
    assert author.press_button("confirm").find_widget("usage").text.startswith("1 take · ")


def test_delete_all_bins_unstarred_matches_and_restore_all_reverts_it():
    author = create_author_with_moods(["cold dread", "warm joy", "cold awe"]).press_button("star")
    author.send_input("search", "cold").send_input("pages", "delete_all")
    assert author.listed_labels == ["cold dread"]
    assert author.press_button("confirm").send_input("search", "").listed_labels == [
        "cold awe",
        "warm joy",
        "awe",
    ]
    assert author.find_widget("usage").text.startswith("4 takes, 1 in the bin · ")
    author.send_input("shelf", "bin").send_input("pages", "restore_all")
    assert len(author.send_input("shelf", "all").listed_labels) == 4


def test_deletion_leaves_no_repeated_take_to_compare_or_undo():
    author = create_author_with_moods(["joy", "fear", "joy", "fear", "joy"]).press_button("undo")
    author.press_button("undo").send_input("delete", author.state.undone[-1].picture)
    author.send_input("pages", "empty").press_button("confirm")
    assert ([take.recipe.mood for take in author.state.takes], author.state.undone) == (["awe", "joy"], ())
    assert len(set(author.press_button("compare").state.asking.question.pictures)) == 2


def test_take_from_other_model_shows_notice_and_disables_sharpen():
    backbone = SimulatedAuthor(generates_scenes=True).send_input("mood", "fear")
    author = SimulatedAuthor(gallery=backbone.gallery).send_input("takes", backbone.picture)
    assert "Made with fake-backbone; a change will use fake." in author.find_widget("notes").text
    assert not author.find_widget("anchor").options[1].enabled
    assert author.send_input("mood", "joy").state.recipe == DEFAULT_RECIPE.with_changes(
        mood="joy", model="fake"
    )


def test_live_input_omits_thumbnail_images():
    author = SimulatedAuthor().send_input("intensity", 0.5, live=True)
    assert [option.image for option in author.find_widget("takes").options] == [b""]
    assert all(option.image for option in author.send_input("intensity", 0.5).find_widget("takes").options)
