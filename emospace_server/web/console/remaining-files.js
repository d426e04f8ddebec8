// The list of exported files that still hold erased participants' data.

import { getElement, createKeyedList, createElement, setText } from "../desktop/dom.js";
import { sendCommand } from "./commands.js";

/** @import { Overview } from "../protocol" */

const INSTRUCTIONS = {
  edited: "It was edited, so it was kept. Save your own work elsewhere, then delete it.",
  locked: "It cannot be deleted. Close any program that has it open, or delete it yourself.",
  missing: "What was written here has been moved or deleted. Find it, and delete it.",
};

const updateList = createKeyedList(
  getElement("remaining-files"),
  (/** @type {Overview["remaining_files"][0]} */ { path, state }) => `${state} ${path}`,
  ({ path, state }) => {
    const hint = createElement("small");
    const element = createElement("li", {}, createElement("div", {}, createElement("code", {}, path), hint));
    if (state === "missing") {
      // The next row moves under the pointer, so the second click of a double click is ignored.
      const button = createElement("button", {}, "It is deleted");
      button.onclick = ({ detail: clickCount }) =>
        clickCount < 2 && sendCommand({ action: "confirm_deleted", text: path });
      element.append(button);
    }
    return {
      element,
      update: ({ participants }) => setText(hint, `${participants.join(", ")} · ${INSTRUCTIONS[state]}`),
    };
  },
);

/** @param {Overview} overview */
export function updateRemainingFiles({ remaining_files: files }) {
  getElement("remaining").hidden = !files.length;
  updateList(files);
}
