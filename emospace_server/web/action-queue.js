// The ordered queue of discrete user actions. Each is resent under the same id until the server acknowledges
// or refuses it. See "Actions" in protocols/README.md.

import { RETRY_DELAY_MS, TRANSIENT_ERROR_CODES } from "./answer-queue.js";

/** @import { AnswerQueue } from "./answer-queue.js" */
/** @import { Connection } from "./connection.js" */
/** @import { ClientMessage, Messages } from "./protocol" */
/**
 * @typedef {object} QueueEntry
 * @property {ClientMessage & { id: string }} message
 * @property {string} description names the action in an error message
 * @property {number} index the position in the queue, which localStorage does not keep
 * @property {string[]} precedingAnswerIds the answers that were pending when it was added
 * @property {(isApplied: boolean) => void} [resolve] absent after a page reload
 * @property {boolean} isDelayed whether it has waited for the connection
 */

// one key per action, so that two tabs never overwrite each other's actions
const STORAGE_KEY_PREFIX = "action:";
const UNSTORED_TYPES = ["upload", "speech"]; // too large for localStorage, and private
// An action that has had no response for longer than this is assumed to be waiting for the connection.
const MAX_RESPONSE_TIME_MS = 300;

/**
 * Delivers actions in order and exactly once, across reconnects and page reloads. Dispatches "change", and
 * `applied ${type}` for each acknowledged action.
 */
export class ActionQueue extends EventTarget {
  #connection;
  #answerQueue;
  #onRefusal;
  /** @type {QueueEntry[]} */
  #entries = Object.entries(localStorage)
    .flatMap(([key, json]) => (key.startsWith(STORAGE_KEY_PREFIX) ? JSON.parse(json) : []))
    .sort((first, second) => first.index - second.index);
  /** The time of the first action that was sent after the last message from the server. */
  #unansweredSinceMs = Infinity;
  #retryTimer = 0;

  /**
   * @param {Connection} connection
   * @param {AnswerQueue} answerQueue
   * @param {(text: string, isDelayed: boolean) => void} onRefusal called for each action that had no effect
   */
  constructor(connection, answerQueue, onRefusal) {
    super();
    this.#connection = connection;
    this.#answerQueue = answerQueue;
    this.#onRefusal = onRefusal;
    connection.on("message", () => (this.#unansweredSinceMs = Infinity));
    connection.on("state", (state) => {
      if (state !== "online") for (const entry of this.#entries) entry.isDelayed = true;
    });
    connection.on("welcome", ({ resumed }) => this.#resendAll(resumed));
    connection.on("ack", ({ id }) => this.#settle(id, true));
    addEventListener("beforeunload", (event) => {
      if (this.pending.some(({ type }) => UNSTORED_TYPES.includes(type))) event.preventDefault();
    });
  }

  /** The messages that the server has not replied to, oldest first. */
  get pending() {
    return this.#entries.map(({ message }) => message);
  }

  /**
   * Appends an action, and sends it if a socket is open.
   * @param {ClientMessage} message without an id
   * @param {string} description names the action if it is refused after a delay; empty to report no refusal
   * @returns {Promise<boolean>} whether the server applied it
   */
  add(message, description) {
    const nowMs = performance.now();
    /** @type {QueueEntry} */
    const entry = {
      message: { ...message, id: crypto.randomUUID() },
      description,
      index: (this.#entries.at(-1)?.index ?? 0) + 1,
      precedingAnswerIds: this.#answerQueue.pending.map(({ id }) => id),
      isDelayed:
        this.#connection.state !== "online" ||
        nowMs - this.#unansweredSinceMs > MAX_RESPONSE_TIME_MS ||
        this.#entries.some(({ isDelayed, message }) => isDelayed && message.type === "input"),
    };
    if (!UNSTORED_TYPES.includes(message.type))
      localStorage.setItem(STORAGE_KEY_PREFIX + entry.message.id, JSON.stringify(entry));
    this.#entries = [...this.#entries, entry];
    this.#unansweredSinceMs = Math.min(this.#unansweredSinceMs, nowMs);
    this.#send(entry);
    this.dispatchEvent(new Event("change"));
    return new Promise((resolve) => (entry.resolve = resolve));
  }

  /**
   * Sends the pending actions and answers in the order in which the user made them.
   * @param {boolean} isResumed whether the server has resumed the session
   */
  #resendAll(isResumed) {
    const answers = new Set(this.#answerQueue.pending);
    for (const entry of this.#entries) {
      for (const answer of answers)
        if (entry.precedingAnswerIds.includes(answer.id) && answers.delete(answer))
          this.#connection.send(answer);
      // An input refers to a panel of its own session, whereas a file or a take is valid in any.
      if (isResumed || !("panel" in entry.message)) this.#send(entry);
      else this.#refuse(entry.message.id, "the server has started a new session; repeat the action");
    }
    for (const answer of answers) this.#connection.send(answer);
  }

  /** @param {QueueEntry} entry */
  #send({ message, isDelayed }) {
    this.#connection.send(message.type === "input" ? { ...message, queued: isDelayed } : message);
  }

  /**
   * Handles an error about an action. A phase report is data, like an answer, so only "refused" removes it.
   * @param {Messages["error"]} error
   * @returns whether the error was about a pending action
   */
  handleError({ code, text, about }) {
    const getReports = () => this.#entries.filter(({ message }) => message.type === "phase");
    if (code === "refused" || !getReports().some(({ message }) => message.id === about))
      return this.#refuse(about, text);
    if (TRANSIENT_ERROR_CODES.includes(code)) {
      clearTimeout(this.#retryTimer);
      this.#retryTimer = setTimeout(() => getReports().forEach((entry) => this.#send(entry)), RETRY_DELAY_MS);
    }
    return true;
  }

  /**
   * Removes an action that had no effect, and reports it.
   * @param {string | null} id
   * @param {string} reason
   * @returns whether `id` was a pending action
   */
  #refuse(id, reason) {
    const entry = this.#settle(id, false);
    if (entry?.description) {
      const { description, isDelayed } = entry;
      this.#onRefusal(isDelayed ? `${description} was not applied: ${reason}` : reason, isDelayed);
    }
    return entry !== undefined;
  }

  /**
   * Removes and returns the entry with this id, if there is one.
   * @param {string | null} id
   * @param {boolean} isApplied
   */
  #settle(id, isApplied) {
    const entry = this.#entries.find(({ message }) => message.id === id);
    if (!entry) return undefined;
    this.#entries = this.#entries.filter((other) => other !== entry);
    localStorage.removeItem(STORAGE_KEY_PREFIX + id);
    entry.resolve?.(isApplied);
    if (isApplied) this.dispatchEvent(new Event(`applied ${entry.message.type}`));
    this.dispatchEvent(new Event("change"));
    return entry;
  }
}
