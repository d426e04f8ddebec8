// The enrollment form. A list or a file is previewed first, because a code outlives an erasure.

import { blobToBase64 } from "../encoding.js";
import { getElement, createElement, setText } from "../desktop/dom.js";
import { connection, sendCommand, showError } from "./commands.js";

const MAX_ROSTER_BYTES = 4 * 2 ** 20; // enough for 10,000 participants with their details
const SEPARATOR_PATTERN = /[\n\t,;]/;

const form = /** @type {HTMLFormElement} */ (getElement("enroll-form"));
const codesInput = /** @type {HTMLTextAreaElement} */ (getElement("codes"));
const fileInput = /** @type {HTMLInputElement} */ (getElement("file-input"));
const dialog = /** @type {HTMLDialogElement} */ (getElement("preview-dialog"));
let shownCodes = "";

connection.on("overview", ({ preview: codes }) => {
  const count = codes.length;
  setText(
    getElement("preview-title"),
    count ? `Enroll ${count} participant${count === 1 ? "" : "s"}?` : "Everyone is enrolled already",
  );
  getElement("preview-confirm").hidden = !count;
  if (shownCodes === codes.join("\n")) return;
  shownCodes = codes.join("\n");
  getElement("preview-codes").replaceChildren(...codes.map((code) => createElement("li", {}, code)));
});
dialog.querySelector(".cancel")?.addEventListener("click", () => dialog.close());

/**
 * Shows the codes in `source`, and enrolls them if the operator confirms.
 * @param {{ track: string, text?: string, file?: string }} source
 * @returns {Promise<boolean>} whether they were enrolled
 */
async function previewAndEnroll(source) {
  if (!(await sendCommand({ action: "preview", ...source })) || dialog.open) return false;
  dialog.returnValue = "";
  dialog.showModal();
  await new Promise((resolve) => (dialog.onclose = resolve));
  return dialog.returnValue === "enroll" && sendCommand({ action: "enrol", ...source });
}

/**
 * Binds the enrollment form.
 * @param {() => string} getTrack returns the id of the roster that is shown
 */
export function bindEnrollmentForm(getTrack) {
  form.onsubmit = async (event) => {
    event.preventDefault();
    const source = { track: getTrack(), text: codesInput.value };
    const isList = SEPARATOR_PATTERN.test(source.text);
    if (await (isList ? previewAndEnroll(source) : sendCommand({ action: "enrol", ...source })))
      codesInput.value = "";
  };
  codesInput.onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  getElement("import").onclick = () => fileInput.click();
  fileInput.onchange = async () => {
    const file = fileInput.files?.[0];
    if (file && (!file.size || file.size > MAX_ROSTER_BYTES))
      showError("A roster is a CSV file, neither empty nor over 4 MB.");
    else if (file) await previewAndEnroll({ track: getTrack(), file: await blobToBase64(file) });
    fileInput.value = "";
  };
}
