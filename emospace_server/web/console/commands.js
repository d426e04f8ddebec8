// The console's connection and its pending commands. The pairing token is kept in sessionStorage, because a
// participant may use this browser next.

import { getElement, capitalize, setText } from "../desktop/dom.js";
import { Connection } from "../connection.js";

/** @typedef {{ action: string, [field: string]: unknown }} Command */

export const connection = new Connection(sessionStorage, "operator");

/** @type {Map<string, { message: Command & { type: string }, resolve: (stored: boolean) => void }>} */
const pendingCommands = new Map();

/**
 * Shows an error banner, or hides it if `text` is empty.
 * @param {string} text
 */
export function showError(text) {
  setText(getElement("error-text"), capitalize(text));
  getElement("error-banner").hidden = !text;
}

/**
 * Sends an operator command. Only notes are resent after a reconnect: any other command could act on a
 * session whose state has changed in the meantime.
 * @param {Command} command
 * @returns {Promise<boolean>} whether the server stored the command
 */
export function sendCommand(command) {
  const message = { type: "command", id: crypto.randomUUID(), ...command };
  if (!["focus", "note"].includes(command.action)) showError("");
  return new Promise((resolve) => {
    pendingCommands.set(message.id, { message, resolve });
    if (!connection.send(message)) failPendingCommands();
  });
}

/**
 * @param {string} id
 * @param {boolean} stored
 */
function resolveCommand(id, stored) {
  pendingCommands.get(id)?.resolve(stored);
  pendingCommands.delete(id);
}

/** Resolves every pending command except notes as not stored. */
function failPendingCommands() {
  for (const [id, { message }] of pendingCommands) {
    if (message.action === "note") continue;
    if (message.action !== "focus")
      showError("The server is out of reach. Once it is back, check and try again.");
    resolveCommand(id, false);
  }
}

connection.on("ack", ({ id }) => resolveCommand(id, true));
connection.on("error", ({ text, about: commandId }) => {
  if (connection.state !== "online") return;
  showError(text);
  resolveCommand(commandId ?? "", false);
});
connection.on("state", (state) =>
  state === "online"
    ? pendingCommands.forEach(({ message }) => connection.send(message))
    : failPendingCommands(),
);
