// Keeps fresh the answers that the page shows, and no others.

import { Failure, address, get } from "./api.js";

/** @import { Query } from "./api.js" */
/** @import { Answers } from "./model.js" */

/**
 * @template T
 * @typedef {object} Reading
 * @property {T | null} data The last answer.
 * @property {Failure | null} failure Why the latest request had none.
 */

/** Groups cost a request to every broker. */
const PERIOD_SECONDS = { node: 1, cluster: 2, topics: 3, partitions: 3, groups: 5, group: 5, slow: 2, events: 2 };
const HIDDEN_PERIOD_SECONDS = 15;
const NODE_LIMIT_SECONDS = 4;
const LIMIT_SECONDS = 20;

/** One route. Its next request is planned only once the last has ended. */
class Poll {
  /** @type {object | null} */
  data = null;
  /** @type {Failure | null} */
  failure = null;
  url = "";
  paused = false;
  #answeredUrl = "";
  #timer = 0;
  /** @type {AbortController | null} */
  #request = null;
  #route;
  #changed;

  /**
   * @param {keyof Answers} route
   * @param {() => void} changed
   */
  constructor(route, changed) {
    this.#route = route;
    this.#changed = changed;
  }

  stop() {
    clearTimeout(this.#timer);
    this.#request?.abort();
    this.#request = null;
  }

  hurry() {
    if (!this.#request && (!this.paused || this.failure)) void this.ask();
  }

  async ask() {
    this.stop();
    const request = (this.#request = new AbortController());
    const answer = await get(this.url, request, this.#route === "node" ? NODE_LIMIT_SECONDS : LIMIT_SECONDS);
    if (request !== this.#request) return;
    this.#request = null;
    this.#take(answer);
    const seconds = document.hidden ? HIDDEN_PERIOD_SECONDS : PERIOD_SECONDS[this.#route];
    this.#timer = setTimeout(() => this.hurry(), seconds * 1000);
    this.#changed();
  }

  /** @param {object | Failure} answer */
  #take(answer) {
    if (answer instanceof Failure) {
      this.failure = answer;
      // The last answer is worth showing, unless it is to another question, or about something that is gone.
      if (this.url !== this.#answeredUrl || (answer.status === 404 && this.#route !== "node")) this.data = null;
    } else {
      [this.data, this.failure, this.#answeredUrl] = [answer, null, this.url];
    }
  }
}

export class Polls {
  /** @type {Map<keyof Answers, Poll>} */
  #running = new Map();
  /** @type {Set<keyof Answers>} */
  #read = new Set();
  #changed;

  /** @param {() => void} changed Called after each answer or failure. */
  constructor(changed) {
    this.#changed = changed;
  }

  /**
   * What is known now. Reading a route is what keeps it polled.
   * @template {keyof Answers} Route
   * @param {Route} route
   * @param {Query} query
   * @param {boolean} paused Ask only when the query changes.
   * @returns {Reading<Answers[Route]>}
   */
  read(route, query = {}, paused = false) {
    const poll = this.#running.get(route) ?? new Poll(route, this.#changed);
    const url = address(route, query);
    const mustAsk = poll.url !== url || (poll.paused && !paused);
    this.#running.set(route, poll);
    this.#read.add(route);
    poll.url = url;
    poll.paused = paused;
    if (mustAsk) void poll.ask();
    return { data: /** @type {Answers[Route] | null} */ (poll.data), failure: poll.failure };
  }

  /** Ends those that were not read since the last call. */
  dropUnread() {
    for (const [route, poll] of this.#running) {
      if (this.#read.has(route)) continue;
      poll.stop();
      this.#running.delete(route);
    }
    this.#read.clear();
  }

  hurry() {
    for (const poll of this.#running.values()) poll.hurry();
  }
}
