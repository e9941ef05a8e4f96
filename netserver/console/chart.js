// Lines over time. The plot stretches with its box and the labels are plain text, so nothing is ever measured.

import { h } from "./dom.js";
import { KEPT_SECONDS } from "./history.js";

/** @import { Figure } from "./format.js" */
/** @import { Point } from "./history.js" */

/**
 * @typedef {{ label: string, color: string, dashed?: boolean, value: (point: Point) => number | null }} Series
 * @typedef {{ ticks: number[], height: (value: number) => number }} Axis Heights run from 0 to 1.
 *
 * @typedef {object} Chart
 * @property {Series[]} series
 * @property {(value: Figure) => string} format
 * @property {(values: number[]) => Axis} axis
 */

const SIZE = 1000;
/** A mouse left lying on a wall's chart must not keep old figures up. */
const CURSOR_LIFE_MS = 20_000;
/** The time axis grows with what the page has seen. Each span has its step between labels. */
const SPANS_SECONDS = [[60, 15], [120, 30], [180, 60], [KEPT_SECONDS, 60]];

/** @type {number | null} Where the user points, from 0 to 1. It is the same in every chart. */
let cursor = null;
let cursorTimer = 0;

/**
 * From zero, in round steps.
 * @param {number} leastTop
 * @returns {Chart["axis"]}
 */
export const linear = (leastTop) => (values) => {
  const most = Math.max(leastTop, ...values);
  const power = 10 ** Math.floor(Math.log10(most / 4));
  const step = power * ([1, 2, 2.5, 5].find((factor) => factor * power * 4 >= most) ?? 10);
  const steps = Math.ceil(most / step);
  return { ticks: Array.from({ length: steps + 1 }, (_, at) => at * step), height: (value) => value / (steps * step) };
};

/**
 * In powers of ten, as a median and a tail can be a thousand times apart.
 * @type {Chart["axis"]}
 */
export function logarithmic(values) {
  const powers = values.length > 0 ? values.map(Math.log10) : [-3.5];
  const low = Math.floor(Math.min(...powers));
  const steps = Math.max(2, Math.ceil(Math.max(...powers)) - low);
  const ticks = Array.from({ length: steps + 1 }, (_, at) => 10 ** (low + at));
  return { ticks, height: (value) => (Math.log10(value) - low) / steps };
}

/** @param {number} seconds */
function ago(seconds) {
  if (seconds === 0) return "now";
  return seconds % 60 === 0 ? `−${seconds / 60} min` : `−${seconds} s`;
}

/** @param {number} share */
const coordinate = (share) => (share * SIZE).toFixed(1);

/**
 * The stretches that have no gap, as coordinates.
 * @param {Point[]} points
 * @param {Series} series
 * @param {(point: Point) => number} across
 * @param {Axis} axis
 */
function stretches(points, series, across, axis) {
  /** @type {[x: string, y: string][][]} */
  const found = [[]];
  for (const point of points) {
    const value = series.value(point);
    if (value === null || !point.joined) found.push([]);
    if (value !== null) found.at(-1)?.push([coordinate(across(point)), coordinate(1 - axis.height(value))]);
  }
  return found.filter((stretch) => stretch.length > 0);
}

/**
 * @param {Series} series
 * @param {ReturnType<typeof stretches>} found
 * @param {boolean} filled
 */
function paths(series, found, filled) {
  const lines = found.map((stretch) => `M${stretch.join("L")}h0`);
  const areas = found.map((stretch, at) => `${lines[at]}V${SIZE}H${stretch[0][0]}z`);
  return [
    filled && h("path.area", { class: series.color, d: areas.join("") }),
    h(series.dashed ? "path.line.dashed" : "path.line", { class: series.color, d: lines.join("") }),
  ];
}

/** @param {() => void} redraw */
function pointing(redraw) {
  const point = (/** @type {number | null} */ at) => {
    cursor = at === null ? null : Math.min(1, Math.max(0, at));
    clearTimeout(cursorTimer);
    if (at !== null) cursorTimer = setTimeout(point, CURSOR_LIFE_MS, null);
    redraw();
  };
  return {
    onpointermove: (/** @type {PointerEvent} */ event) => {
      const box = /** @type {Element} */ (event.currentTarget).getBoundingClientRect();
      point((event.clientX - box.left) / box.width);
    },
    onkeydown: (/** @type {KeyboardEvent} */ event) => {
      if (event.key === "ArrowLeft") point((cursor ?? 1) - 0.02);
      if (event.key === "ArrowRight") point((cursor ?? 1) + 0.02);
      if (event.key === "Escape") point(null);
    },
    onpointerleave: () => point(null),
    // A plot also loses the focus when a redraw removes it, and that redraw must end first.
    onblur: () => queueMicrotask(() => point(null)),
  };
}

/**
 * The newest figures, or those under the cursor, and the plot.
 * @param {Point[]} points
 * @param {Chart} chart
 * @param {() => void} redraw
 */
export function chart(points, { series, format, axis: makeAxis }, redraw) {
  const end = points.at(-1)?.at ?? 0;
  const seen = end - (points[0]?.at ?? 0);
  const [span, step] = SPANS_SECONDS.find(([seconds]) => seconds >= seen) ?? SPANS_SECONDS[SPANS_SECONDS.length - 1];
  const across = (/** @type {Point} */ point) => 1 - (end - point.at) / span;
  const axis = makeAxis(series.flatMap(({ value }) => points.map(value)).filter((value) => value !== null));
  const shown = points.find((point) => across(point) >= (cursor ?? 1));
  const times = Array.from({ length: span / step + 1 }, (_, at) => at * step);
  const label = `${series.map((one) => one.label).join(" and ")} over time. The arrow keys show earlier figures.`;

  return [
    h("dl.readout", {}, series.map((one) =>
      h("div", { class: one.color }, h("dt", {}, one.label), h("dd", {}, format(shown && one.value(shown)))))),
    h("div.plot", { tabindex: 0, role: "img", "aria-label": label, ...pointing(redraw) },
      axis.ticks.map((tick) => h("div.level", { vars: { at: axis.height(tick) } },
        h("span", {}, tick === 0 ? "0" : format(tick)))),
      times.map((seconds) => h("span.time", { vars: { at: 1 - seconds / span } }, ago(seconds))),
      h("svg", { viewBox: `0 0 ${SIZE} ${SIZE}`, preserveAspectRatio: "none" },
        series.flatMap((one, at) => paths(one, stretches(points, one, across, axis), at === 0))),
      cursor !== null && shown && h("div.cursor", { vars: { at: across(shown) } },
        h("span", {}, ago(Math.round(end - shown.at))))),
  ];
}
