// Rates and quantiles for the last minutes, from the differences between the node's counters.

/** @import { Node, Shard } from "./model.js" */

/**
 * @typedef {object} Load What a shard did lately. Amounts are per second.
 * @property {number} busy
 * @property {number} requests
 * @property {number} errors
 * @property {number} bytesIn
 * @property {number} bytesOut
 * @property {number} stalls
 * @property {number | null} crossing
 *
 * @typedef {{ p50: number | null, p99: number | null }} Latency
 *
 * @typedef {object} Point
 * @property {number} at Seconds on the page's own clock.
 * @property {boolean} joined Whether it follows the point before it with no gap.
 * @property {number} requests
 * @property {number} errors
 * @property {number} bytesIn
 * @property {number} bytesOut
 * @property {Record<string, Latency>} latency By each of `LATENCY_CHOICES`.
 */

export const KEPT_SECONDS = 300;
export const LATENCY_CHOICES = ["All", "Produce", "Fetch"];

/** Each point averages over about this long. One second holds too few requests for a steady p99. */
const SMOOTHING_SECONDS = 4;
/** A browser may wake a hidden page only once a minute. */
const LONGEST_STEP_SECONDS = 90;

export class History {
  /** @type {Point[]} */
  points = [];
  /** @type {Map<number, Load>} */
  loads = new Map();
  /** @type {Node[]} The answers that the next point is measured against, oldest first. */
  #recent = [];

  /** Leaves a gap, as nothing is known of what happens until the next answer. */
  interrupt() {
    this.#recent = [];
  }

  /**
   * @param {Node} node
   * @param {number} at
   */
  add(node, at) {
    const last = this.#recent.at(-1);
    if (last && !continues(last, node)) this.interrupt();
    const joined = this.#recent.length > 1;
    this.#recent.push(node);
    while (this.#recent.length > 2 && node.uptime_seconds - this.#recent[1].uptime_seconds >= SMOOTHING_SECONDS) {
      this.#recent.shift();
    }
    const [base] = this.#recent;
    this.loads = new Map();
    if (base === node) return;

    node.shards.forEach((shard, place) => {
      const before = base.shards[place];
      if (shard.elapsed_seconds > before.elapsed_seconds) this.loads.set(shard.id, load(before, shard));
    });
    const sum = (/** @type {"requests" | "errors" | "bytesIn" | "bytesOut"} */ figure) =>
      [...this.loads.values()].reduce((total, one) => total + one[figure], 0);
    this.points = this.points.filter((point) => point.at >= at - KEPT_SECONDS);
    this.points.push({
      at,
      joined,
      requests: sum("requests"),
      errors: sum("errors"),
      bytesIn: sum("bytesIn"),
      bytesOut: sum("bytesOut"),
      latency: Object.fromEntries(LATENCY_CHOICES.map((api) => [api, latency(base, node, api)])),
    });
  }
}

/**
 * Whether both come from one run of one node, not long apart.
 * @param {Node} before
 * @param {Node} after
 */
function continues(before, after) {
  const step = after.uptime_seconds - before.uptime_seconds;
  const wallStep = (after.now_unix_ms - before.now_unix_ms) / 1000;
  const alike = before.node_id === after.node_id && before.shards.length === after.shards.length;
  // A young node can restart and pass its old uptime between two answers, but then it falls behind the wall clock.
  return alike && step > 0 && step < LONGEST_STEP_SECONDS && Math.abs(wallStep - step) < 1;
}

/**
 * By the shard's own clock, so that figures which came late make no spike.
 * @param {Shard} before
 * @param {Shard} after
 * @returns {Load}
 */
function load(before, after) {
  const seconds = after.elapsed_seconds - before.elapsed_seconds;
  const rate = (/** @type {Exclude<keyof Shard, "cpu" | "stale">} */ counter) =>
    Math.max(0, after[counter] - before[counter]) / seconds;
  const moved = rate("crossing_bytes") + rate("local_bytes");
  return {
    busy: Math.min(1, rate("busy_seconds")),
    requests: rate("requests"),
    errors: rate("errors"),
    bytesIn: rate("bytes_in"),
    bytesOut: rate("bytes_out"),
    stalls: rate("stalls"),
    crossing: moved > 0 ? rate("crossing_bytes") / moved : null,
  };
}

/**
 * @param {Node} before
 * @param {Node} after
 * @param {string} api
 * @returns {Latency}
 */
function latency(before, after, api) {
  const bounds = after.latency_bounds_seconds;
  const count = (/** @type {Node} */ node, /** @type {number} */ bucket) =>
    node.apis.reduce((total, one) => total + (api === "All" || api === one.api ? one.latency_buckets[bucket] : 0), 0);
  const counts = [...bounds, Infinity].map((_, bucket) => Math.max(0, count(after, bucket) - count(before, bucket)));
  return { p50: quantile(bounds, counts, 0.5), p99: quantile(bounds, counts, 0.99) };
}

/**
 * It takes a bucket's durations to be spread evenly, as Prometheus does, so that the two agree.
 * @param {number[]} bounds
 * @param {number[]} counts
 * @param {number} share
 */
function quantile(bounds, counts, share) {
  let rank = share * counts.reduce((total, count) => total + count, 0);
  if (rank === 0) return null;
  for (const [bucket, upper] of bounds.entries()) {
    const lower = bounds[bucket - 1] ?? 0;
    if (rank <= counts[bucket]) return lower + ((upper - lower) * rank) / counts[bucket];
    rank -= counts[bucket];
  }
  return bounds[bounds.length - 1];
}
