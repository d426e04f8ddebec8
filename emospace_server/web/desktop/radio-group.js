// Radio inputs that show only the server's selection.

import { createKeyedList, createElement, setText } from "./dom.js";

/** @import { Option } from "../protocol" */

/**
 * Creates a radio input. Clicking it when checked selects it again, which resets a mood that was sculpted from
 * it.
 * @param {Partial<HTMLInputElement>} properties
 * @param {() => void} onSelect
 */
export function createRadio(properties, onSelect) {
  const radio = createElement("input", { type: "radio", ...properties });
  radio.onclick = (event) => {
    // Only a server update checks a radio, so the checked option is always the one that Confirm sends.
    event.preventDefault();
    onSelect();
  };
  return radio;
}

/**
 * Creates a fieldset of radio inputs.
 * @template {Option} Item
 * @param {Option} widget
 * @param {(id: string) => void} onSelect
 * @param {(option: Item) => (Node | string)[]} renderOption returns the option's face, and what surrounds it
 */
export function createRadioGroup(widget, onSelect, renderOption) {
  const [legend, options] = [
    createElement("legend", { className: "label" }),
    createElement("div", { className: "options" }),
  ];
  let checkedId = "";
  const updateList = createKeyedList(
    options,
    (/** @type {Item} */ { id, label }) => `${id} ${label}`,
    (option) => {
      const radio = createRadio({ name: widget.id, value: option.id }, () => onSelect(option.id));
      const [face, ...extras] = renderOption(option);
      const element = createElement(
        "label",
        { className: "option" },
        radio,
        createElement("span", {}, face),
        ...extras,
      );
      return { element, update: () => (radio.checked = option.id === checkedId) };
    },
  );
  const element = createElement("fieldset", {}, legend, options);
  /** @param {{ label: string, options: Item[], value: string | null }} updated */
  const update = (updated) => {
    checkedId = updated.value ?? "";
    setText(legend, updated.label);
    updateList(updated.options);
    element.hidden = !updated.options.length;
  };
  return { element, update };
}
