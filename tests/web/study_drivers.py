"""Drivers for the participant's page and the operator's console."""

from tests.web.quest_emulator import QuestEmulator

TEXT_ANSWERS = {"What is your occupation?": "Interior designer"}
ANALOG_POSITION = 0.75  # fraction of the width at which an analog scale is pressed
MATRIX_COLUMN = 3


class ParticipantDriver:
    """Responds to the latest panel: by mouse and keyboard on the desktop, and by controller in VR."""

    def __init__(self, tab, url, headset=False, pairing_code=None):
        self.tab, self.page = tab, tab.page
        self.quest = QuestEmulator(tab) if headset else None
        self.page.goto(url)
        if pairing_code:
            tab.submit_text("Pairing code", pairing_code)
        self.station_number = int(
            self.wait_for_panel(lambda panel: panel["id"].startswith("station-"))["id"].partition("-")[2]
        )

    @property
    def panel(self):
        return (self.tab.get_messages("panel") or [{"id": "", "widgets": [], "drawing": None}])[-1]

    def wait_for_panel(self, condition):
        return self.tab.wait_until(lambda: condition(panel := self.panel) and panel)

    def find_widget(self, widget_id):
        return next((widget for widget in self.panel["widgets"] if widget["id"] == widget_id), None)

    def get_offer(self):
        """Return the question and value that Confirm would submit, or None if it is disabled."""
        actions = self.find_widget("actions")
        return actions and actions["options"][-1]["answer"]

    def _get_next_action(self):
        """Return the (widget, option) to activate next, or None if the panel needs no input yet."""
        control = self.find_widget("answer") or self.find_widget("consent") or self.find_widget("sickness")
        hint, last_action = (
            self.find_widget("hint"),
            (self.find_widget("actions") or {"options": [{}]})["options"][-1],
        )
        if self.quest and (vr_switch := self.find_widget("enter_vr") or self.find_widget("leave_vr")):
            return vr_switch, vr_switch["options"][0]
        if last_action.get("enabled"):
            return self.find_widget("actions"), last_action
        if hint and hint["text"].startswith("Now look"):
            return self.find_widget("view"), self.find_widget("view")["options"]["AB".index(hint["text"][-2])]
        if control and control["type"] == "matrix":
            row = [*control["value"], None].index(None)
            return control, {"id": row}
        if not control or control["value"]:
            return None
        if control["type"] == "likert":
            rating = 1 if control["id"] == "sickness" else 5
            return control, {"id": rating, "label": str(rating)}
        if control["type"] == "analog":
            return control, {"id": None}
        return control, control.get("options", [None])[0]

    def _activate_option(self, widget, option):
        if self.panel["drawing"] and widget["type"] == "analog":
            self.quest.click_target(widget["id"], x=ANALOG_POSITION)
        elif self.panel["drawing"]:
            self.quest.click_target(widget["id"], value=option["id"])
        elif widget["type"] == "analog":
            box = self.page.get_by_role("slider").bounding_box()
            self.page.mouse.click(box["x"] + ANALOG_POSITION * box["width"], box["y"] + box["height"] / 2)
        elif widget["type"] == "matrix":
            self.page.locator("tbody tr").nth(option["id"]).get_by_role("radio").nth(MATRIX_COLUMN).click()
        elif widget["type"] == "likert":
            self.page.locator(f"input[value='{option['id']}']").click()
        elif widget["type"] == "entry":
            self.page.get_by_role("textbox").fill(TEXT_ANSWERS.get(self.find_widget("asking")["text"], "27"))
        elif widget["type"] == "ranking":
            self.page.keyboard.type("cafbed")
        elif widget["type"] == "buttons":
            self.page.locator("#panel-form").get_by_role("button", name=option["label"], exact=True).click()
        else:
            self.tab.get_radio(option["label"]).click()

    def perform_step(self):
        """Perform the next action and wait for the panel to change."""
        widget, option = self.tab.wait_until(self._get_next_action)
        previous_panel = self.panel
        self._activate_option(widget, option)
        self.wait_for_panel(lambda panel: panel is not previous_panel)

    def run_until(self, should_stop=lambda: False, last_panel_id="thanks"):
        """Perform steps until `last_panel_id`, or until `should_stop()` on a panel that takes input."""
        while (
            self.tab.wait_until(lambda: self.panel["id"] == last_panel_id or self._get_next_action())
            is not True
            and not should_stop()
        ):
            self.perform_step()

    def advance_to_question(self, question_text):
        """Perform steps until a question containing `question_text` is ready to be confirmed."""
        self.run_until(
            lambda: (
                question_text in str(self.panel["widgets"]) and self._get_next_action()[1].get("answer")
                if self._get_next_action()[1]
                else False
            )
        )


class ConsoleDriver:
    """Operates the console page, paired with the server's operator code."""

    def __init__(self, tab, study_server):
        self.tab, self.page = tab, tab.page
        self.page.goto(f"{study_server.url}console#{study_server.console_code}")
        tab.wait_until(lambda: tab.get_messages("overview"))

    def enroll_participants(self, codes):
        self.tab.get_textbox("Codes to add").fill(codes)
        self.tab.get_button("Add").click()

    def select_participant(self, participant_id):
        self.page.locator("#participants").get_by_role("button", name=participant_id).click()
        self.page.get_by_role("heading", name=participant_id, exact=True).wait_for()

    def start_session(self, participant_id, pilot=False, **stations):
        self.select_participant(participant_id)
        for medium, number in stations.items():
            self.page.locator(f"#start [name={medium}]").select_option(str(number))
        self.page.locator("#pilot").set_checked(pilot)
        self.tab.get_button("Start").click()
        self.page.locator("#start").wait_for(state="hidden")
