// The rating scales as accessible HTML: a row of points, a matrix of them, and an analog scale.

import { base64ToBlob } from "../encoding.js";
import { createElement, setText } from "./dom.js";
import { createRadio, createRadioGroup } from "./radio-group.js";

/** @import { PointScale, Widgets } from "../protocol" */
/** @import { WidgetFactory } from "./widgets.js" */

const MAX_POINTS_PER_ROW = 21;

/**
 * Returns the text of a point. On a scale with a negative `minimum`, every value but 0 has a sign.
 * @param {number} value
 * @param {number} minimum
 */
const formatPoint = (value, minimum) =>
  value && minimum < 0 ? `${value < 0 ? "−" : "+"}${Math.abs(value)}` : String(value);

/**
 * Returns each point's value, number and label.
 * @param {PointScale} scale
 */
const listPoints = ({ first, points, labels }) =>
  Array.from({ length: points }, (_, index) => ({
    value: first + index,
    number: formatPoint(first + index, first),
    label: labels[index] ?? "",
  }));

/**
 * Describes the ends of a scale for a screen reader, without words of any one language.
 * @param {number} minimum
 * @param {number} maximum
 * @param {{ low: string, high: string }} anchors
 */
const describeEnds = (minimum, maximum, { low, high }) =>
  low || high ? `${minimum}: ${low}; ${maximum}: ${high}` : null;

/** @param {{ low: string, high: string }} anchors */
const createAnchors = ({ low, high }) =>
  createElement(
    "div",
    { className: "scale-labels", hidden: !low && !high },
    createElement("span", {}, low),
    createElement("span", {}, high),
  );

/**
 * Returns the picture above the point at `index`, or an empty placeholder. The anchors give its meaning.
 * @param {Widgets["likert"]} widget
 * @param {number} index
 */
function createPointImage({ images, points }, index) {
  const image = images[(index * (images.length - 1)) / (points - 1)];
  const figure = createElement("figure");
  if (image) {
    const src = URL.createObjectURL(base64ToBlob(image));
    figure.append(createElement("img", { src, alt: "", onload: () => URL.revokeObjectURL(src) }));
  }
  return figure;
}

/** @type {WidgetFactory<Widgets["likert"]>} */
export function createLikertView(widget, controls) {
  const options = listPoints(widget).map((point) => ({ ...point, id: String(point.value) }));
  const { element, update } = createRadioGroup(
    widget,
    (id) => controls.sendInput(widget.id, Number(id)),
    (/** @type {(typeof options)[number]} */ { value, number, label }) => [
      number,
      ...(widget.images.length ? [createPointImage(widget, value - widget.first)] : []),
      ...(widget.labels.length ? [createElement("small", {}, label)] : []),
    ],
  );
  const columnCount = Math.ceil(widget.points / Math.ceil(widget.points / MAX_POINTS_PER_ROW));
  element.style.setProperty("--column-count", String(columnCount));
  element.ariaDescription = describeEnds(widget.first, widget.first + widget.points - 1, widget);
  element.append(createAnchors(widget));
  return { element, update: ({ label, value }) => update({ label, options, value: `${value}` }) };
}

/** @type {WidgetFactory<Widgets["matrix"]>} */
export function createMatrixView(widget, controls) {
  const points = listPoints(widget);
  for (const [point, anchor] of /** @type {const} */ ([
    [points[0], widget.low],
    [points[points.length - 1], widget.high],
  ]))
    point.label ||= anchor;
  const radios = widget.rows.map((text, row) =>
    points.map(({ value, number, label }) =>
      createRadio(
        {
          name: `${widget.id}-${row}`,
          value: String(value),
          ariaLabel: `${text}: ${number} ${label}`.trim(),
        },
        () => controls.sendInput(widget.id, `${row}=${value}`),
      ),
    ),
  );
  const headings = widget.labels.length
    ? points.map(({ label }) => createElement("th", { scope: "col" }, label))
    : [createElement("th", { colSpan: points.length }, createAnchors(widget))];
  const rows = widget.rows.map((text, row) =>
    createElement(
      "tr",
      {},
      createElement("th", { scope: "row" }, text),
      ...radios[row].map((radio, column) =>
        createElement(
          "td",
          {},
          createElement(
            "label",
            { className: "option" },
            radio,
            createElement("span", {}, points[column].number),
          ),
        ),
      ),
    ),
  );
  const element = createElement(
    "table",
    {},
    createElement("caption", { className: "label" }, widget.label),
    createElement("thead", {}, createElement("tr", {}, createElement("td"), ...headings)),
    createElement("tbody", {}, ...rows),
  );
  return {
    element,
    update({ value }) {
      radios.forEach((rowRadios, row) =>
        rowRadios.forEach((radio, column) => (radio.checked = points[column].value === value[row])),
      );
    },
  };
}

/**
 * Creates a range input whose knob is invisible until it is used, so that no position is suggested.
 * @type {WidgetFactory<Widgets["analog"]>}
 */
export function createAnalogView(widget, controls) {
  const { minimum, maximum, step } = widget;
  const input = createElement("input", {
    type: "range",
    min: `${minimum}`,
    max: `${maximum}`,
    step: `${step}`,
  });
  input.ariaDescription = describeEnds(minimum, maximum, widget);
  const readout = createElement("output", { hidden: !widget.shows_value, ariaHidden: "true" });
  const label = createElement("label", { className: "label", htmlFor: (input.id = `analog-${widget.id}`) });
  const element = createElement("div", {}, label, readout, input, createAnchors(widget));
  /** @type {number | null} */
  let serverValue = null;
  let [isHeld, pendingCount] = [false, 0];

  /** @param {number | null} value */
  function showValue(value) {
    input.valueAsNumber = value ?? (minimum + maximum) / 2;
    input.classList.toggle("unset", value === null);
    input.ariaValueText = value === null ? "–" : null;
    setText(readout, value === null ? "" : formatPoint(value, minimum));
  }

  async function sendValue() {
    pendingCount++;
    await controls.sendInput(widget.id, input.valueAsNumber);
    if (!--pendingCount && !isHeld) showValue(serverValue);
  }

  input.oninput = () => {
    showValue(input.valueAsNumber);
    if (!isHeld) sendValue();
  };
  input.onpointerdown = ({ button }) => void (isHeld = button === 0);
  // A press at the invisible knob's position changes nothing, but is an answer too.
  input.onpointerup = input.onpointercancel = ({ type }) => {
    const isSelection = isHeld && type === "pointerup";
    isHeld = false;
    showValue(isSelection ? input.valueAsNumber : serverValue);
    if (isSelection) sendValue();
  };
  return {
    element,
    update({ label: text, value }) {
      setText(label, text);
      serverValue = value;
      if (!isHeld && !pendingCount) showValue(value);
    },
  };
}
