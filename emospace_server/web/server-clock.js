// Maps this device's monotonic clock to the server's. See "Timed sequences" in protocols/README.md.

/** @import { Connection } from "./connection.js" */
/** @import { EventTime } from "./protocol" */

const SYNC_INTERVAL_MS = 2000;
const INITIAL_SYNC_COUNT = 5; // sent back to back after each welcome
const SAMPLE_COUNT = 16; // two crystals drift apart by about 2 ms over these
const DRIFT_TOLERANCE_MS = 5;

/** Measures the offset between the clocks for as long as the device is a participant's. */
export class ServerClock {
  /** @type {{ offsetMs: number, uncertaintyMs: number }[]} */
  #samples = [];
  #replyCount = 0; // since the last welcome
  #timer = 0;

  /** @param {Connection} connection */
  constructor(connection) {
    const sendSync = () => connection.send({ type: "sync", device_ms: performance.now() });
    connection.on("welcome", ({ role }) => {
      clearTimeout(this.#timer);
      this.#replyCount = 0;
      if (role === "participant") sendSync();
    });
    connection.on("clock", ({ device_ms: sentMs, server_ms: serverMs }) => {
      this.addSample(sentMs, serverMs, performance.now());
      this.#timer = setTimeout(sendSync, ++this.#replyCount < INITIAL_SYNC_COUNT ? 0 : SYNC_INTERVAL_MS);
    });
  }

  /** Whether the offset has been measured on this connection. */
  get isSynchronized() {
    return this.#replyCount > 0;
  }

  /**
   * Records one round trip. Samples that contradict it are dropped, because a clock has stepped since.
   * @param {number} sentMs
   * @param {number} serverMs
   * @param {number} receivedMs
   */
  addSample(sentMs, serverMs, receivedMs) {
    const [offsetMs, uncertaintyMs] = [serverMs - (sentMs + receivedMs) / 2, (receivedMs - sentMs) / 2];
    const consistentSamples = this.#samples.filter(
      (sample) =>
        Math.abs(sample.offsetMs - offsetMs) <= sample.uncertaintyMs + uncertaintyMs + DRIFT_TOLERANCE_MS,
    );
    this.#samples = [...consistentSamples, { offsetMs, uncertaintyMs }].slice(-SAMPLE_COUNT);
  }

  /**
   * Returns `deviceMs` on both clocks, or undefined before the first round trip.
   * @param {number} [deviceMs]
   * @returns {EventTime | undefined}
   */
  createEventTime(deviceMs = performance.now()) {
    const [best] = this.#samples.toSorted((first, second) => first.uncertaintyMs - second.uncertaintyMs);
    return (
      best && { device_ms: deviceMs, server_ms: deviceMs + best.offsetMs, uncertainty_ms: best.uncertaintyMs }
    );
  }
}
