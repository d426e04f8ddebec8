// Renders each widget type as accessible HTML. A view is created once and then updated in place, which
// preserves focus.

import { base64ToBlob } from "../encoding.js";
import { createPadView, createSliderView } from "./drag-widgets.js";
import { createKeyedList, createElement, setText } from "./dom.js";
import { createRadioGroup } from "./radio-group.js";
import { createAnalogView, createLikertView, createMatrixView } from "./scale-widgets.js";

/** @import { Button, Offer, Option, Value, Widget, Widgets } from "../protocol" */
/** @import { Session } from "../session.js" */
/**
 * @typedef {object} Controls the part of `Session` that widgets use
 * @property {(widget: string, value: Value, live?: boolean) => Promise<boolean> | void} sendInput
 * @property {(offer: Offer) => unknown} submitAnswer
 * @property {Session["recordSpeech"]} recordSpeech
 */
/**
 * @template W
 * @typedef {(widget: W & { id: string }, controls: Controls) => { element: HTMLElement, update: (widget: W) => void }} WidgetFactory
 */

/** @type {WidgetFactory<Widgets["text"]>} */
function createTextView() {
  const element = createElement("p", { ariaLive: "polite" });
  return {
    element,
    update(widget) {
      setText(element, widget.text);
      element.dataset.style = widget.style;
    },
  };
}

/** @type {WidgetFactory<Widgets["choice"]>} */
const createChoiceView = (widget, controls) =>
  createRadioGroup(
    widget,
    (id) => controls.sendInput(widget.id, id),
    (option) => [option.label],
  );

/** @type {WidgetFactory<Widgets["thumbnails"]>} */
const createThumbnailsView = (widget, controls) =>
  createRadioGroup(
    widget,
    (id) => controls.sendInput(widget.id, id),
    (/** @type {Option & { image: string }} */ { image, label }) => {
      const src = URL.createObjectURL(base64ToBlob(image));
      return [
        createElement("img", { src, alt: label, title: label, onload: () => URL.revokeObjectURL(src) }),
      ];
    },
  );

/**
 * Creates a <select>, for a choice that must fit on one line.
 * @type {WidgetFactory<Widgets["choice"]>}
 */
export function createSelectView(widget, controls) {
  const select = createElement("select", { onchange: () => controls.sendInput(widget.id, select.value) });
  const updateList = createKeyedList(
    select,
    (/** @type {Option} */ { id }) => id,
    ({ id, label }) => ({ element: createElement("option", { value: id }, label), update() {} }),
  );
  return {
    element: createElement("label", {}, createElement("span", { className: "label" }, widget.label), select),
    update({ options, value }) {
      updateList(options);
      select.value = value ?? "";
    },
  };
}

/**
 * Creates a text input. It shows the server's value, except while the user's text is being edited, is awaiting
 * a reply, or has been refused and can be corrected. `data-state` says which.
 * @type {WidgetFactory<Widgets["entry"]>}
 */
function createEntryView(widget, controls) {
  const input = createElement("input", { type: "text", id: `entry-${widget.id}` });
  Object.assign(input, { autocomplete: "off", enterKeyHint: "go", dir: "auto" });
  let serverValue = "";
  let revision = 0; // counts state changes, so that a reply to superseded text is ignored
  /** @param {"synced" | "edited" | "pending" | "refused"} state */
  const setState = (state) => {
    revision++;
    input.dataset.state = state;
    input.ariaInvalid = String(state === "refused");
    if (state === "synced" && input.value !== serverValue) input.value = serverValue;
  };
  const submitValue = async () => {
    setState("pending");
    const submittedRevision = revision;
    const isApplied = await controls.sendInput(widget.id, input.value.toWellFormed());
    if (revision === submittedRevision) setState(isApplied === false ? "refused" : "synced");
  };
  setState("synced");
  input.oninput = () => setState("edited");
  input.onblur = () => void (input.dataset.state === "edited" && document.hasFocus() && submitValue());
  input.onkeydown = ({ key, isComposing }) => void (key === "Enter" && !isComposing && submitValue());
  const inputBox = createElement(
    "div",
    { className: "input-box" },
    input,
    ...(widget.speech ? [createMicrophoneButton(widget, controls)] : []),
  );
  return {
    element: createElement(
      "div",
      {},
      createElement("label", { className: "label", htmlFor: input.id }, widget.label),
      inputBox,
    ),
    update({ value, placeholder }) {
      input.placeholder = placeholder;
      const { state } = input.dataset;
      const isAbandoned = state === "refused" && (value !== serverValue || document.activeElement !== input);
      serverValue = value;
      if (state === "synced" || isAbandoned) setState("synced");
    },
  };
}

/**
 * @param {Option} widget
 * @param {Controls} controls
 */
function createMicrophoneButton(widget, controls) {
  const title = `Say the ${widget.id}: click to start, and again to finish`;
  const button = createElement("button", {
    className: "microphone",
    title,
    ariaLabel: `Say the ${widget.id}`,
    ariaPressed: "false",
  });
  /** @type {AbortController | undefined} */
  let recordingController;
  button.onclick = async () => {
    if (recordingController) return recordingController.abort();
    recordingController = new AbortController();
    try {
      await controls.recordSpeech(widget.id, recordingController.signal, () => (button.ariaPressed = "true"));
    } finally {
      [recordingController, button.ariaPressed] = [undefined, "false"];
    }
  };
  return button;
}

/** @type {WidgetFactory<Widgets["buttons"]>} */
function createButtonsView(widget, controls) {
  const element = createElement("div", { role: "group", ariaLabel: widget.label || null });
  let pressedId = widget.value;
  const updateList = createKeyedList(
    element,
    (/** @type {Button} */ { id }) => id,
    () => {
      const button = createElement("button", {
        onkeydown: (event) => !(event.repeat && event.key === "Enter"),
      });
      return {
        element: button,
        update({ id, label, enabled, primary, answer }) {
          setText(button, label);
          Object.assign(button, { value: id, disabled: !enabled, className: primary ? "primary" : "" });
          button.ariaPressed = pressedId === null ? null : String(pressedId === id);
          button.onclick = () => (answer ? controls.submitAnswer(answer) : controls.sendInput(widget.id, id));
        },
      };
    },
  );
  return {
    element,
    update({ options, value }) {
      pressedId = value;
      updateList(options);
    },
  };
}

/**
 * Creates the list of ranks assigned so far, best first.
 * @type {WidgetFactory<Widgets["ranking"]>}
 */
function createRankingView() {
  const [label, rankList] = [createElement("p", { className: "label" }), createElement("ol")];
  return {
    element: createElement("div", {}, label, rankList),
    update({ label: text, options, value }) {
      setText(label, text);
      rankList.replaceChildren(...options.map((_, index) => createElement("li", {}, value[index] ?? "")));
    },
  };
}

/** @type {{ [Type in keyof Widgets]: WidgetFactory<Widgets[Type]> }} */
const WIDGET_FACTORIES = {
  text: createTextView,
  choice: createChoiceView,
  likert: createLikertView,
  matrix: createMatrixView,
  analog: createAnalogView,
  ranking: createRankingView,
  slider: createSliderView,
  pad: createPadView,
  entry: createEntryView,
  thumbnails: createThumbnailsView,
  buttons: createButtonsView,
};

/**
 * Creates a function that renders widgets into `parent`. Widgets of unknown type are skipped.
 * @param {HTMLElement} parent
 * @param {Controls} controls
 * @param {Record<string, WidgetFactory<any>>} factoriesById overrides the type's factory for these widget ids
 * @returns {(widgets: Widget[]) => void}
 */
export function createWidgetList(parent, controls, factoriesById = {}) {
  const updateList = createKeyedList(
    parent,
    (/** @type {Widget} */ { type, id }) => `${type} ${id}`,
    (widget) => {
      const createView = Object.hasOwn(factoriesById, widget.id)
        ? factoriesById[widget.id]
        : WIDGET_FACTORIES[widget.type];
      const view = /** @type {WidgetFactory<any>} */ (createView)(widget, controls);
      view.element.classList.add(widget.type);
      view.element.dataset.widget = widget.id;
      return view;
    },
  );
  return (widgets) => updateList(widgets.filter(({ type }) => type in WIDGET_FACTORIES));
}
