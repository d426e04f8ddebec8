// The frame-by-frame timing of one run of a sequence. It reads no clock: the caller passes each frame's time.

/** @import { Interruption, Phase } from "./protocol" */
/** @typedef {(timeMs: number, fields: object) => void} ReportPhase receives the fields of a `phase` message */

// After a longer gap between frames, the device was suspended and its display may have been off.
const MAX_FRAME_GAP_MS = 2000;

/** Steps through phases, and ends each at the frame that is nearest to its duration. */
export class SequenceRun {
  /** The picture's opacity in the current frame, from 0 to 1. */
  opacity = 0;
  #phases;
  #report;
  #index = 0;
  #onsetMs = 0;
  #lastFrameMs;
  #frameCount = 0;
  #maxFrameMs = 0;

  /**
   * Starts the first phase in the frame at `nowMs`.
   * @param {Phase[]} phases
   * @param {number} nowMs
   * @param {ReportPhase} report
   */
  constructor(phases, nowMs, report) {
    this.#phases = phases;
    this.#report = report;
    this.#lastFrameMs = nowMs;
    this.#startPhase(0, nowMs);
    this.#updateOpacity(nowMs);
  }

  /**
   * The phase to draw, or undefined once the run has ended.
   * @returns {Phase | undefined}
   */
  get phase() {
    return this.#phases[this.#index];
  }

  /**
   * Advances to the frame at `nowMs`. Call it before each draw.
   * @param {number} nowMs
   */
  advance(nowMs) {
    const [{ phase }, frameMs, elapsedMs] = [this, nowMs - this.#lastFrameMs, nowMs - this.#onsetMs];
    if (!phase) return;
    if (frameMs > MAX_FRAME_GAP_MS) return this.interrupt("away", nowMs);
    this.#lastFrameMs = nowMs;
    this.#maxFrameMs = Math.max(this.#maxFrameMs, frameMs);
    // The mean limits the estimate, so that one late frame does not end the phase early.
    const nextFrameMs = Math.min(frameMs, elapsedMs / this.#frameCount);
    if (elapsedMs + nextFrameMs / 2 < phase.duration_ms) this.#frameCount++;
    else {
      this.#reportOffset(nowMs, null);
      this.#startPhase(this.#index + 1, nowMs);
    }
    this.#updateOpacity(nowMs);
  }

  /**
   * Ends the run early, unless it has ended.
   * @param {Interruption} interruption
   * @param {number} nowMs
   */
  interrupt(interruption, nowMs) {
    if (!this.phase) return;
    const gapMs = nowMs - this.#lastFrameMs;
    this.#reportOffset(gapMs < 0 || gapMs > MAX_FRAME_GAP_MS ? this.#lastFrameMs : nowMs, interruption);
    [this.#index, this.opacity] = [this.#phases.length, 0];
  }

  /**
   * @param {number} index
   * @param {number} nowMs
   */
  #startPhase(index, nowMs) {
    [this.#index, this.#onsetMs, this.#frameCount, this.#maxFrameMs] = [index, nowMs, 1, 0];
    if (this.phase) this.#report(nowMs, { index, event: "onset" });
  }

  /**
   * @param {number} nowMs
   * @param {Interruption | null} interruption
   */
  #reportOffset(nowMs, interruption) {
    this.#report(nowMs, {
      index: this.#index,
      event: "offset",
      duration_ms: nowMs - this.#onsetMs,
      frame_count: this.#frameCount,
      max_frame_ms: this.#maxFrameMs,
      interruption,
    });
  }

  /** @param {number} nowMs */
  #updateOpacity(nowMs) {
    const [{ phase }, elapsedMs] = [this, nowMs - this.#onsetMs];
    if (phase?.kind !== "stimulus") this.opacity = 0;
    else if (!phase.fade_ms) this.opacity = 1;
    else this.opacity = Math.min(1, Math.min(elapsedMs, phase.duration_ms - elapsedMs) / phase.fade_ms);
  }
}
