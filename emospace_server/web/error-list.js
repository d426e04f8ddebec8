// The errors that are currently displayed to the user.

import { capitalize } from "./desktop/dom.js";

const MAX_VISIBLE_COUNT = 4;

/** Collects errors until they are cleared, so that a burst of them does not show only the last. */
export class ErrorList {
  /** @type {{ text: string, keepUntilMs: number }[]} */
  #errors = [];

  /** The latest errors, one per line. */
  get text() {
    const lines = this.#errors.slice(-MAX_VISIBLE_COUNT).map(({ text }) => capitalize(text));
    const omittedCount = this.#errors.length - lines.length;
    return [...lines, ...(omittedCount ? [`Earlier errors not shown: ${omittedCount}.`] : [])].join("\n");
  }

  /**
   * Appends an error, unless `text` is empty. It replaces an equal one.
   * @param {string} text
   * @param {number} minDurationMs how long `clear` keeps it
   */
  add(text, minDurationMs = 0) {
    this.remove(text);
    if (text) this.#errors.push({ text, keepUntilMs: performance.now() + minDurationMs });
  }

  /** @param {string} text */
  remove(text) {
    this.#errors = this.#errors.filter((error) => error.text !== text);
  }

  /**
   * Removes the errors whose minimum duration has ended by `nowMs`.
   * @param {number} nowMs
   */
  clear(nowMs = performance.now()) {
    this.#errors = this.#errors.filter(({ keepUntilMs }) => keepUntilMs > nowMs);
  }
}
