// Text entry with the headset's system keyboard, which opens when a text input receives focus.

import { createElement } from "../desktop/dom.js";

// Taking the headset off also closes the keyboard, and the order of the two events is unspecified. So a close
// submits the text only if the XR session is visible this much later.
const SUBMIT_DELAY_MS = 300;

/** Submits text only when the user closes the keyboard. Interrupted text is kept as its field's draft. */
export class SystemKeyboard {
  /**
   * The text of each interrupted entry, by field key.
   * @type {Map<string, string>}
   */
  #drafts = new Map();
  /** @type {((isInterrupted: boolean) => void) | undefined} */
  #close;

  get isOpen() {
    return this.#close !== undefined;
  }

  /** Closes the keyboard, if it is open, without submitting its text. */
  interrupt() {
    this.#close?.(true);
  }

  /**
   * Opens the keyboard and waits until it is closed.
   * @param {XRSession} xrSession
   * @param {string} fieldKey identifies the field whose draft is restored
   * @param {string} fieldValue the initial text if there is no draft
   * @param {(text: string) => void} onChange receives the initial text and each edit
   * @returns {Promise<{ text?: string, isInterrupted: boolean }>} no `text` if nothing was typed
   */
  async promptText(xrSession, fieldKey, fieldValue, onChange) {
    if (!xrSession.isSystemKeyboardSupported) {
      throw new Error("This browser has no keyboard in VR. Speak instead, or leave VR to type.");
    }
    let text = this.#drafts.get(fieldKey);
    const input = document.body.appendChild(
      createElement("input", { id: "keyboard", type: "text", value: text ?? fieldValue }),
    );
    const closeController = new AbortController();
    const { signal } = closeController;
    /** @type {Promise<boolean>} */
    const closed = new Promise((resolve) => (this.#close = resolve));
    const submitIfVisible = () =>
      setTimeout(
        () => !signal.aborted && xrSession.visibilityState === "visible" && this.#close?.(false),
        SUBMIT_DELAY_MS,
      );
    input.oninput = () => onChange((text = input.value));
    input.onkeydown = ({ key, isComposing }) =>
      void (key === "Enter" && !isComposing && this.#close?.(false));
    input.onblur = submitIfVisible;
    xrSession.addEventListener(
      "visibilitychange",
      () => {
        if (xrSession.visibilityState === "hidden") this.interrupt();
        if (xrSession.visibilityState === "visible") submitIfVisible();
      },
      { signal },
    );
    xrSession.addEventListener("end", () => this.interrupt(), { signal });
    input.focus();
    if (text === undefined) input.select();
    else input.setSelectionRange(text.length, text.length);
    onChange(input.value);

    const isInterrupted = await closed;
    this.#close = undefined;
    closeController.abort();
    input.remove();
    if (isInterrupted && text !== undefined) this.#drafts.set(fieldKey, text);
    else this.#drafts.delete(fieldKey);
    return { text, isInterrupted };
  }
}
