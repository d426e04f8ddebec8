// The status bar and error banner: render progress, connection state and the last error.

import { STATE_LABELS } from "../connection.js";
import { getElement, setText } from "./dom.js";

/** @import { Messages } from "../protocol" */
/** @import { Session } from "../session.js" */

/**
 * Binds the status bar and the error banner to the session's events.
 * @param {Session} session
 */
export function initStatusBar(session) {
  const { connection, actionQueue } = session;
  const [statusLabel, cancelButton, reconnectButton, progressBar] = [
    "status",
    "cancel",
    "reconnect",
    "progress",
  ].map(getElement);

  /**
   * The server's last status on the open socket.
   * @type {Messages["status"] | undefined}
   */
  let serverStatus;
  function updateStatus() {
    const { state } = connection;
    const status = state === "online" ? serverStatus : undefined;
    const unsentCount = state === "lost" ? actionQueue.pending.length : 0;
    const unsentText = unsentCount ? ` (${unsentCount} unsent)` : "";
    document.body.dataset.state = status?.state ?? state;
    statusLabel.title = status ? status.text || "Ready" : STATE_LABELS[state] + unsentText;
    setText(statusLabel, statusLabel.title);
    cancelButton.hidden = !status?.job;
    reconnectButton.hidden = state !== "stopped";
  }
  connection.on("state", updateStatus);
  actionQueue.addEventListener("change", updateStatus);
  connection.on("status", (status) => {
    serverStatus = status;
    setText(getElement("loading-message"), status.text);
    progressBar.style.width = "0";
    updateStatus();
  });
  cancelButton.onclick = () => connection.send({ type: "cancel", job: serverStatus?.job });
  connection.on("preview", ({ step, steps }) => (progressBar.style.width = `${(100 * step) / steps}%`));
  connection.on("welcome", () => {
    serverStatus = undefined;
    updateStatus();
    document.body.classList.toggle("participant", session.isParticipant);
  });
  connection.on("final", ({ mood }) => {
    getElement("panorama").ariaLabel = mood ? `Panorama: ${mood.descriptors.join(", ")}` : "Panorama";
  });
  reconnectButton.onclick = () => connection.connect();
  document.addEventListener(
    "keydown",
    ({ key }) => key === "Escape" && !cancelButton.hidden && cancelButton.click(),
  );

  session.addEventListener("errorchange", () => {
    setText(getElement("error-text"), session.errorMessage);
    getElement("error-banner").hidden = !session.errorMessage;
  });
  getElement("dismiss").onclick = () => session.dismissErrors();
}
