// Small pieces that several views show.

import { INVISIBLE, h } from "./dom.js";
import { capitalized, percent } from "./format.js";

/** @import { Child } from "./dom.js" */
/** @import { Reading } from "./poll.js" */

/** @typedef {"good" | "warn" | "bad" | "idle"} Tone */

/** @type {Record<string, Tone>} */
export const HEALTH_TONES = { healthy: "good", degraded: "warn", unavailable: "bad" };

const RING = "M12 3a9 9 0 1 0 0 18a9 9 0 1 0 0-18";

/** Each tone has a shape, so that none rests on its colour. */
const ICONS = {
  good: `${RING}M8 12.3l2.8 2.8l5.2-5.7`,
  warn: "M12 3.5L2.5 20h19zM12 10v4.5M12 17.2v.1",
  bad: "M8.3 3h7.4L21 8.3v7.4L15.7 21H8.3L3 15.7V8.3zM9 9l6 6M15 9l-6 6",
  idle: `${RING}M8.5 12h7`,
  dark: "M20 14.5A8.5 8.5 0 0 1 9.5 4A8.5 8.5 0 1 0 20 14.5z",
  light: "M12 8a4 4 0 1 0 0 8a4 4 0 1 0 0-8M12 2v2M12 20v2M2 12h2M20 12h2" +
    "M5 5l1.4 1.4M17.6 17.6L19 19M5 19l1.4-1.4M17.6 6.4L19 5",
  download: "M12 4v11M7.5 11l4.5 4.5l4.5-4.5M5 20h14",
  more: "M9 6l6 6l-6 6",
};

/** @param {keyof ICONS} shape */
export const icon = (shape) =>
  h("svg.icon", { viewBox: "0 0 24 24", "aria-hidden": "true" }, h("path", { d: ICONS[shape] }));

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const status = (tone, text) => h("span.status", { class: tone }, icon(tone), text);

const LONGEST_NAME = 300;

/**
 * Text that a client chose. Its escapes are marked, so that a newline differs from a backslash and an `n`.
 * @param {string} text
 */
export function name(text) {
  if (text === "") return h("span.muted", {}, "(empty)");
  const shown = text.length > LONGEST_NAME ? `${text.slice(0, LONGEST_NAME)}…` : text;
  const pieces = shown.split(INVISIBLE).map((piece, at) => (at % 2 ? h("span.escape", {}, piece) : piece || null));
  return h("bdi.name", { title: shown }, pieces);
}

/**
 * @param {number} share
 * @param {Tone | null} tone
 */
export const meter = (share, tone = null) => h("span.meter", { class: tone, vars: { share } }, h("span"));

/** @param {number | null | undefined} share */
export const fullness = (share) => (!share || share < 0.75 ? null : share < 0.9 ? "warn" : "bad");

/**
 * How much of something is used up.
 * @param {number | null | undefined} share
 */
export const gauge = (share) => h("span.gauge", {}, meter(share ?? 0, fullness(share)), h("span", {}, percent(share)));

/**
 * @param {string} heading
 * @param {Child | Child[]} aside
 * @param {(Child | Child[])[]} content
 */
export const panel = (heading, aside, ...content) =>
  h("section.panel", { key: heading, "aria-label": heading }, h("header", {}, h("h2", {}, heading), aside), ...content);

/**
 * @param {Child | Child[]} heading
 * @param {Child | Child[]} explanation
 * @param {Child[]} actions
 */
export const pageHead = (heading, explanation, ...actions) =>
  h("div.page-head", {},
    h("div", {}, h("h1", {}, heading), h("p.muted", {}, explanation)),
    actions.length > 0 && h("div.actions", {}, actions));

/**
 * A heading under another.
 * @param {string} href
 * @param {string} parent
 * @param {Child} heading
 */
export const under = (href, parent, heading) => [h("a", { href }, parent), icon("more"), heading];

/** @param {[label: string, value: Child, tone?: Tone | false][]} entries */
export const facts = (entries) =>
  h("dl.facts", {}, entries.map(([label, value, tone]) =>
    h("div", { key: label }, h("dt", {}, label), h("dd", { class: tone }, value))));

/** @param {string} text */
export const empty = (text) => h("p.empty", {}, text);

/** @param {string} text */
export const caveat = (text) => h("p.caveat", {}, icon("warn"), text);

/**
 * What `show` makes of an answer, or why there is none.
 * @template T
 * @param {Reading<T>} reading
 * @param {(data: T) => Child | Child[]} show
 * @returns {Child[]}
 */
export function answered({ data, failure }, show) {
  if (!data) return [empty(failure ? `${capitalized(failure.message)}.` : "Loading…")];
  return [failure && h("p.caveat.old", {}, icon("warn"), `Not up to date: ${failure.message}.`), show(data)].flat();
}
