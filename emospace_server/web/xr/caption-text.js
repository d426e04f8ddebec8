// Composes the VR caption from everything that the user needs to know and the server's panel does not show.

import { STATE_LABELS } from "../connection.js";
import { getConnectionNotice } from "../connection-notice.js";
import { Stopwatch } from "../stopwatch.js";

/** @import { Messages } from "../protocol" */
/** @import { Session } from "../session.js" */
/** @import { WorldQuad } from "./world-quad.js" */

const NOTICE_DURATION_MS = 8000; // for hints and errors
const PANEL_VISIBLE_YAW_DEGREES = 60; // beyond this, the panel is out of view
// The direction hint needs this angle beyond the image's edge, so that it never covers a stimulus, and this
// delay, so that it does not flash in the gray interval between two stimuli.
const DIRECTION_HINT = { marginDegrees: 30, delayMs: 2000 };

/** Tracks the lines of the caption. All of them are shown together, so none hides another. */
export class CaptionText {
  /** The typed text or the recording prompt. */
  activity = "";
  /** Runs only while the user is present, so that a notice does not expire with the headset off. */
  #clock = new Stopwatch();
  #notice = { text: "", expiresAtMs: 0 };
  #errorsExpireAtMs = 0;
  #lastFacingContentMs = 0;
  #imageWidthDegrees = 0;
  /** @type {Messages["status"]} */
  #status = { state: "ready", text: "", job: null };
  #session;
  #quad;

  /**
   * @param {Session} session
   * @param {WorldQuad} quad the panel
   * @param {AbortSignal} signal removes the listeners when aborted
   */
  constructor(session, quad, signal) {
    this.#session = session;
    this.#quad = quad;
    const { connection } = session;
    session.addEventListener("presencechange", () => this.#clock.setRunning(!session.isAway), { signal });
    session.addEventListener("errorchange", () => (this.#errorsExpireAtMs = this.#computeExpiryMs()), {
      signal,
    });
    connection.on("status", (status) => (this.#status = status), signal);
    connection.on("clear", () => (this.#imageWidthDegrees = 0), signal);
    for (const type of /** @type {const} */ (["preview", "final"]))
      connection.on(type, ({ fov }) => (this.#imageWidthDegrees = fov.horizontal), signal);
  }

  /**
   * Shows a hint for NOTICE_DURATION_MS, replacing the previous one.
   * @param {string} text empty to only remove the previous hint
   */
  showNotice(text) {
    this.#notice = { text, expiresAtMs: this.#computeExpiryMs() };
  }

  /**
   * Returns this frame's caption, with one message per line.
   * @param {number} headYaw degrees from the center of the image
   * @param {boolean} hasController false if only hands are tracked, which have no recenter button
   */
  update(headYaw, hasController) {
    const nowMs = this.#clock.elapsedMs;
    const maxYaw = Math.max(
      PANEL_VISIBLE_YAW_DEGREES,
      this.#imageWidthDegrees / 2 + DIRECTION_HINT.marginDegrees,
    );
    const { isStopPending, sequencePlayer } = this.#session;
    if (Math.abs(headYaw) <= maxYaw || isStopPending || sequencePlayer.phaseKind)
      this.#lastFacingContentMs = nowMs;
    if (sequencePlayer.phaseKind) return ""; // a run needs no connection, and nothing may cover its picture
    const isFacingAway = nowMs - this.#lastFacingContentMs > DIRECTION_HINT.delayMs;
    return [
      isFacingAway && (hasController ? "Turn around, or press B or Y to recentre." : "Turn around."),
      this.activity,
      nowMs < this.#notice.expiresAtMs && this.#notice.text,
      nowMs < this.#errorsExpireAtMs && this.#session.errorMessage,
      ...this.#getServerLines(headYaw),
    ]
      .filter(Boolean)
      .join("\n");
  }

  #computeExpiryMs() {
    return this.#clock.elapsedMs + NOTICE_DURATION_MS;
  }

  /**
   * Returns the state of the connection or else, unless the panel shows it, the server's status.
   * @param {number} headYaw
   */
  #getServerLines(headYaw) {
    const { connection, actionQueue } = this.#session;
    const connectionLines = getConnectionNotice(this.#session);
    if (connection.state === "unpaired") return [STATE_LABELS.unpaired, "Leave VR to type the code."];
    if (connection.state === "stopped") return [...connectionLines, "Leave VR to connect again."];
    const isSendingSpeech = actionQueue.pending.some(({ type }) => type === "speech");
    if (connectionLines.length)
      return [isSendingSpeech && "Your recording is sent when the connection returns.", ...connectionLines];
    const { state, text } = this.#status;
    if (state === "ready") return [isSendingSpeech && "Sending…"];
    const isPanelInView = !this.#quad.hidden && Math.abs(headYaw) <= PANEL_VISIBLE_YAW_DEGREES;
    return state === "working" && isPanelInView ? [] : [text];
  }
}
