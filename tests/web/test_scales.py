"""Tests of the rating scales on the participant's page, against a mock server."""

import pytest
from playwright.sync_api import expect

from emospace_server.panels.scale_images import draw_manikins
from emospace_server.panels.widgets import AnalogScale, Likert, Matrix
from tests.panels.samples import GERMAN_LABELS
from tests.web.mock_socket import MockSocketServer

pytestmark = pytest.mark.study


@pytest.fixture
def socket(blank_tab, shared_server):
    return MockSocketServer(blank_tab, f"{shared_server.url}study/index.html")


def show_widget(socket, widget, panel_id="page-1"):
    socket.send_message("panel", id=panel_id, widgets=[widget.model_dump(mode="json")])


def test_points_are_named_and_selected_by_mouse_and_keyboard(socket):
    page = socket.tab.page
    show_widget(socket, Likert(id="answer", label="Frage", first=-3, labels=GERMAN_LABELS))
    page.get_by_role("radio", name="\N{MINUS SIGN}3 Trifft überhaupt nicht zu").click()
    page.keyboard.type(" 40")  # Space presses the focused point, and 4 is off the scale
    socket.wait_for_message("input", value=0)

    manikins = Likert(id="answer", points=9, images=draw_manikins("valence", 5))
    show_widget(socket, manikins, "page-2")
    expect(page.locator("img")).to_have_count(5)
    page.locator("img").nth(3).click(force=True)
    socket.wait_for_message("input", panel="page-2")

    matrix = Matrix(id="answer", rows=("<b>ruhig</b>", "wach"), first=0, points=4, low="nie", value=(0, None))
    show_widget(socket, matrix, "page-3")
    expect(page.get_by_role("radio", checked=True)).to_have_accessible_name("<b>ruhig</b>: 0 nie")
    socket.tab.get_radio("wach: 3").click()
    socket.wait_for_message("input", panel="page-3")
    assert [message["value"] for message in socket.get_received("input")] == [-3, -3, 0, 7, "1=3"]


def test_analog_scale_has_no_value_until_used_even_at_its_center(socket):
    page, scale = socket.tab.page, AnalogScale(id="answer", label="Stärke", step=5)
    show_widget(socket, scale)
    slider = page.get_by_role("slider", name="Stärke")
    slider.focus()
    expect(slider).to_have_class("unset")
    socket.acknowledges_inputs = False
    slider.click()
    socket.wait_for_message("input", value=50)
    expect(slider).not_to_have_class("unset")
    page.keyboard.press("ArrowRight")
    socket.wait_for_message("input", value=55)

    show_widget(socket, scale.model_copy(update={"value": 50}))
    first, second = socket.get_received("input")
    socket.send_message("ack", id=first["id"])
    socket.send_message("error", code="refused", about=second["id"])
    expect(slider).to_have_value("50")  # the value that Confirm would send
