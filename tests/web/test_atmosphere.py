"""Tests of the atmosphere's controls on the page and in emulated WebXR."""

import pytest
from playwright.sync_api import expect

from tests.servers import LoopbackServer
from tests.web.quest_emulator import QuestEmulator


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with LoopbackServer(tmp_path_factory.mktemp("data"), "--renders-atmosphere") as started_server:
        yield started_server


def test_page_sliders_follow_mood_until_dragged(tab):
    page, pin = tab.page, tab.get_button("Pin Time of day")
    sun, clouds = (page.get_by_role("slider", name=name) for name in ("Time of day", "Clouds"))
    page.set_viewport_size({"width": 1280, "height": 720})
    tab.submit_text("Scene", "dragons at night")
    expect(page.get_by_text('Understood "at night" as night.')).to_be_in_viewport()
    expect(page.get_by_text("cannot show: dragons")).to_be_in_viewport()
    expect(sun).to_have_attribute("aria-valuetext", "night, -20")
    expect(sun).to_be_in_viewport(ratio=1)

    box = sun.bounding_box()
    page.mouse.move(box["x"] + 8, box["y"] + 9)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] + 5, box["y"] + 9)
    tab.wait_until(lambda: tab.get_messages("preview")[-1]["atmosphere"]["values"]["sun_elevation"] == 60)
    expect(pin).to_have_attribute("aria-pressed", "true")
    assert sun.bounding_box() == box
    page.mouse.up()
    tab.wait_for_final(atmosphere={"sun_elevation": 60})

    page.mouse.click(*tab.get_pad_position(-0.5, 0.96))
    expect(page.locator("[data-widget=cloud_cover]")).to_contain_text("overcast")
    expect(sun).to_have_value("60")
    pin.click()
    expect(sun).to_have_value("-20")
    tab.get_button("Pin Clouds").click()
    tab.wait_for_final(atmosphere={"cloud_cover": float(clouds.input_value())})

    tab.get_button("Color").click()
    page.get_by_label("Sky tint", exact=True).fill("#ff4030")
    expect(tab.get_button("Color (1)")).to_be_visible()
    tab.get_button("Unpin all").click()
    expect(page.get_by_label("Sky tint", exact=True)).to_have_value("#ffffff")


@pytest.mark.headset
def test_headset_sky_tab_pins_and_unpins(blank_tab, server):
    quest = QuestEmulator(blank_tab).open_in_vr(server.url)
    quest.click_target("tabs", value="sky")
    quest.hold_trigger("fog", action="slide")
    quest.aim_at("fog", 1.02, action="slide")
    blank_tab.wait_until(lambda: blank_tab.get_messages("preview")[-1]["atmosphere"]["values"]["fog"] == 1)
    quest.set_button("trigger", 0)
    blank_tab.wait_for_final(atmosphere={"fog": 1})
    quest.click_target("fog", value="auto")
    blank_tab.wait_until(lambda: "atmosphere" not in blank_tab.get_messages("final")[-1]["recipe"])
    quest.wait_for_hit("fog", action="slide", value=0)
