// Durable answer queue. Each answer is written to localStorage first, then resent under the same id until the
// server acknowledges it.

/** @import { Connection } from "./connection.js" */

// one key per answer, so that two tabs never overwrite each other's answers
const STORAGE_KEY_PREFIX = "answer:";
export const TRANSIENT_ERROR_CODES = ["storage", "memory", "internal"];
export const RETRY_DELAY_MS = 5000; // after a transient server error, such as a full disk

/**
 * Delivers answers at least once, across reconnects and page reloads. After a reconnect, `ActionQueue` resends
 * them, in order with the actions.
 */
export class AnswerQueue {
  #connection;
  #retryTimer = 0;

  /** @param {Connection} connection */
  constructor(connection) {
    this.#connection = connection;
    connection.on("ack", ({ id }) => localStorage.removeItem(STORAGE_KEY_PREFIX + id));
    connection.on("error", ({ code, about: answerId }) => {
      if (code === "refused") localStorage.removeItem(STORAGE_KEY_PREFIX + answerId);
      if (!TRANSIENT_ERROR_CODES.includes(code)) return;
      clearTimeout(this.#retryTimer);
      this.#retryTimer = setTimeout(() => this.#sendPending(), RETRY_DELAY_MS);
    });
  }

  /**
   * The answers that the server has not acknowledged yet.
   * @returns {{ type: "answer", id: string, question: string }[]}
   */
  get pending() {
    return Object.entries(localStorage).flatMap(([key, json]) =>
      key.startsWith(STORAGE_KEY_PREFIX) ? JSON.parse(json) : [],
    );
  }

  /**
   * Stores and sends an answer, unless one for the same question is already pending.
   * @param {{ question: string, value: unknown, picture: string | null, rt_ms: number, medium: string, time?: object }} fields
   */
  add(fields) {
    if (this.pending.some(({ question }) => question === fields.question)) return;
    const answer = { type: "answer", id: crypto.randomUUID(), ...fields };
    localStorage.setItem(STORAGE_KEY_PREFIX + answer.id, JSON.stringify(answer));
    this.#connection.send(answer);
  }

  #sendPending() {
    for (const answer of this.pending) this.#connection.send(answer);
  }
}
