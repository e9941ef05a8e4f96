// Inputs. Each shows one setting of the route, and changes it.

import { h } from "./dom.js";
import { whole } from "./format.js";
import { change } from "./route.js";

/** @import { Route } from "./route.js" */

/** @typedef {[value: string, label: string][]} Choices */

export const PAGE_ROWS = 50;
const TYPING_PAUSE_MS = 200;

let typing = 0;

/** @param {Event} event */
const valueOf = (event) => /** @type {HTMLInputElement} */ (event.target).value;

/**
 * @param {string} label
 * @param {string} setting
 * @param {Route["settings"]} settings
 */
export function textBox(label, setting, settings) {
  const commit = (/** @type {Event} */ event) => {
    clearTimeout(typing);
    if (/** @type {Element} */ (event.target).isConnected) change({ [setting]: valueOf(event) || null });
  };
  return h("input", {
    key: setting,
    type: "search",
    name: setting,
    placeholder: label,
    "aria-label": label,
    autocomplete: "off",
    spellcheck: "false",
    value: settings[setting] ?? "",
    // Leaving the box must not lose the last letters, nor turn back a page that has been turned since.
    onchange: (/** @type {Event} */ event) => valueOf(event) === (settings[setting] ?? "") || commit(event),
    oninput: (/** @type {Event} */ event) => {
      clearTimeout(typing);
      typing = setTimeout(commit, TYPING_PAUSE_MS, event);
    },
  });
}

/**
 * @param {string} label
 * @param {string} setting
 * @param {string} value
 * @param {Choices} choices
 */
export function menu(label, setting, value, choices) {
  const onchange = (/** @type {Event} */ event) => change({ [setting]: valueOf(event) || null });
  return h("select", { key: setting, name: setting, "aria-label": label, value, onchange },
    choices.map(([choice, text]) => h("option", { key: choice, value: choice }, text)));
}

/**
 * The first choice is the default.
 * @param {string} label
 * @param {string} setting
 * @param {string} value
 * @param {Choices} choices
 */
export function switcher(label, setting, value, choices) {
  return h("div.switcher", { key: setting, role: "group", "aria-label": label }, choices.map(([choice, text], at) => {
    const onclick = () => change({ [setting]: at > 0 && choice });
    return h("button", { type: "button", "aria-pressed": String(choice === value), onclick }, text);
  }));
}

/** @param {Route["settings"]} settings */
const pageNumber = ({ page = "" }) => (/^[1-9]\d{0,6}$/.test(page) ? Number(page) : 1);

/**
 * The query for the rows of the current page.
 * @param {Route["settings"]} settings
 */
export const pageQuery = (settings) => ({ offset: (pageNumber(settings) - 1) * PAGE_ROWS, limit: PAGE_ROWS });

/**
 * @param {Route["settings"]} settings
 * @param {number} total
 */
export function pager(settings, total) {
  const [page, last] = [pageNumber(settings), Math.max(1, Math.ceil(total / PAGE_ROWS))];
  if (page === 1 && last === 1) return null;
  const turn = (/** @type {string} */ label, /** @type {string} */ sign, /** @type {number} */ wanted) => {
    const to = Math.min(Math.max(wanted, 1), last);
    // Not `disabled`, which would drop the focus at the last page.
    const props = { "aria-label": label, title: label, "aria-disabled": String(to === page) };
    return h("button", { ...props, type: "button", onclick: () => change({ page: to > 1 && to }) }, sign);
  };
  const rows = `${whole((page - 1) * PAGE_ROWS + 1)}–${whole(Math.min(page * PAGE_ROWS, total))}`;
  return h("div.pager", { role: "group", "aria-label": "Pages" },
    h("span.muted", {}, page > last ? "Past the last page" : `${rows} of ${whole(total)}`),
    turn("First page", "«", 1),
    turn("Previous page", "‹", page - 1),
    turn("Next page", "›", page + 1),
    turn("Last page", "»", last));
}
