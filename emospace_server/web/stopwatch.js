/** A pausable timer on the monotonic clock. */
export class Stopwatch {
  #accumulatedMs = 0;
  /** @type {number | undefined} */
  #startedAtMs;

  get elapsedMs() {
    return (
      this.#accumulatedMs + (this.#startedAtMs === undefined ? 0 : performance.now() - this.#startedAtMs)
    );
  }

  /**
   * Resumes or pauses the timer.
   * @param {boolean} isRunning
   */
  setRunning(isRunning) {
    this.#accumulatedMs = this.elapsedMs;
    this.#startedAtMs = isRunning ? performance.now() : undefined;
  }
}
