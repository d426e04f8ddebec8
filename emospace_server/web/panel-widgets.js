// Queries on the widgets of a panel, independent of how they are displayed.

/** @import { Value, Widget } from "./protocol" */

const MAX_QUOTED_LENGTH = 40; // characters of user text in an error message

/**
 * Returns whether the panel belongs to a timed sequence, and so has only a Stop button.
 * @param {string} panelId
 */
export const isTimedPanel = (panelId) => panelId.startsWith("timed-");

/**
 * Returns the answer that the panel's Confirm button holds, if any.
 * @param {Widget[]} widgets
 */
export const findOffer = (widgets) =>
  widgets.flatMap((widget) => (widget.type === "buttons" ? widget.options : [])).find(({ answer }) => answer)
    ?.answer;

/**
 * Returns why the server would refuse `value`, or an empty string.
 * @param {Widget | undefined} widget
 * @param {Value | null} value
 */
export function validateInput(widget, value) {
  const length = [...String(value)].length; // the server counts code points
  if (widget?.type !== "entry" || length <= widget.max_length) return "";
  const name = widget.label || "The text";
  return `${name} has ${length} characters, and the limit is ${widget.max_length}. Shorten it.`;
}

/**
 * Names an input in an error message, such as `Mood "dread"` or `"Undo"`.
 * @param {Widget | undefined} widget undefined for a control that only the page has, such as a take's star
 * @param {string} widgetId
 * @param {Value | null} value
 */
export function describeInput(widget, widgetId, value) {
  if (!widget || widget.type === "text") return widgetId;
  const option = "options" in widget ? widget.options.find(({ id }) => id === value) : undefined;
  const characters = [...(option?.label ?? (typeof value === "object" ? "" : String(value)))];
  const text = characters.slice(0, MAX_QUOTED_LENGTH).join("");
  const quotedText = text && `"${text}${characters.length > MAX_QUOTED_LENGTH ? "…" : ""}"`;
  return `${widget.label} ${quotedText}`.trim();
}
