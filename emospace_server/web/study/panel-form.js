// Renders the server's panel as a form that can be operated by mouse or keyboard.

import { getElement, createElement } from "../desktop/dom.js";
import { createWidgetList } from "../desktop/widgets.js";
import { isTimedPanel } from "../panel-widgets.js";

/** @import { Panel, Widget } from "../protocol" */
/** @import { Session } from "../session.js" */
/** @import { Controls } from "../desktop/widgets.js" */

const FOOTER_WIDGET_IDS = ["stop", "actions", "enter_vr"];

/** Owns the #panel-form element and its keyboard shortcuts. */
export class PanelForm {
  #element = getElement("panel-form");
  #panelId = "";
  /** @type {Widget[]} */
  #widgets = [];
  /** @type {ReturnType<typeof createWidgetList>[]} */
  #sectionUpdaters = [];
  /** @type {Controls | undefined} */
  #controls;

  constructor() {
    addEventListener("keydown", (event) => this.#handleKeyDown(event));
    // Confirm submits the last value that the server received, so send every keystroke.
    this.#element.addEventListener("input", () => {
      if (this.#textInput && this.#panelId !== "pairing")
        this.#controls?.sendInput("answer", this.#textInput.value);
    });
  }

  get #textInput() {
    return /** @type {HTMLInputElement | null} */ (this.#element.querySelector("input[type=text]"));
  }

  /**
   * Hides the form while a Stop is pending. In VR it is not updated, so it must not take the keyboard's input.
   * @param {Session} session
   */
  updateAvailability({ isStopPending, connection }) {
    this.#element.hidden = isStopPending && connection.state !== "unpaired";
    this.#element.inert = connection.client === "webxr";
  }

  /**
   * Renders a panel. If its id is unchanged, the widgets are updated in place.
   * @param {Pick<Panel, "id" | "title" | "widgets">} panel
   * @param {Controls} controls
   */
  show({ id, title, widgets }, controls) {
    const isNewPanel = id !== this.#panelId;
    [this.#panelId, this.#widgets, this.#controls] = [id, widgets, controls];
    if (isNewPanel) this.#rebuild(title, controls);
    this.#sectionUpdaters.forEach((updateSection, sectionIndex) =>
      updateSection(widgets.filter(({ id }) => FOOTER_WIDGET_IDS.includes(id) === Boolean(sectionIndex))),
    );
    if (!isNewPanel) return;
    // Set the layout before the image arrives, to avoid a layout shift while it is visible.
    document.body.dataset.layout = id.match(/^(panorama|lineup|timed|gray)-/)?.[1] ?? "page";
    const questionText = this.#element.querySelector("[data-widget=asking]")?.textContent;
    if (questionText) this.#textInput?.setAttribute("aria-label", questionText);
    const defaultTarget = isTimedPanel(id) ? getElement("panorama") : this.#element.querySelector("h1");
    (this.#textInput ?? defaultTarget)?.focus({ preventScroll: true });
  }

  /**
   * @param {string} title
   * @param {Controls} controls
   */
  #rebuild(title, controls) {
    const panelId = this.#panelId;
    /** @type {Controls} */
    const guardedControls = {
      sendInput: (widget, value) => {
        const result = panelId === this.#panelId ? controls.sendInput(widget, value) : undefined;
        // Each keystroke in a text field is sent too, so the field does not track one reply.
        return this.#textInput ? undefined : result;
      },
      submitAnswer: (offer) => controls.submitAnswer(offer),
      async recordSpeech() {},
    };
    const sections = [
      createElement("div", { className: "form" }),
      createElement("div", { className: "footer" }),
    ];
    this.#element.replaceChildren(createElement("h1", { tabIndex: -1 }, title), ...sections);
    this.#sectionUpdaters = sections.map((section) => createWidgetList(section, guardedControls));
  }

  /** @param {KeyboardEvent} event */
  #handleKeyDown(event) {
    const { key, target, repeat, ctrlKey, metaKey, altKey, isComposing } = event;
    if (this.#element.hidden || this.#element.inert) return;
    if (ctrlKey || metaKey || altKey || isComposing || document.querySelector("dialog[open]")) return;
    const isButtonFocused =
      target instanceof HTMLButtonElement && !target.matches(".select-button, [data-widget=view] *");
    const confirmButton = /** @type {HTMLElement | null} */ (this.#element.querySelector(".footer .primary"));
    if (key === "Enter" && !isButtonFocused) {
      event.preventDefault();
      if (!repeat) confirmButton?.click();
    }
    if (repeat || target === this.#textInput) return;
    const letter = key.toUpperCase();
    for (const widget of this.#widgets) {
      const sendValue = (/** @type {string | number} */ value) => this.#controls?.sendInput(widget.id, value);
      const pointIndex = widget.type === "likert" && /^\d$/.test(key) ? Number(key) - widget.first : -1;
      if (widget.type === "likert" && pointIndex >= 0 && pointIndex < widget.points) sendValue(Number(key));
      if (widget.type === "ranking" && key === "Backspace" && widget.value.length)
        sendValue(widget.value.at(-1) ?? "");
      if ((widget.type === "ranking" || widget.id === "view") && "options" in widget)
        if (widget.options.some(({ id }) => id === letter)) sendValue(letter);
    }
  }
}
