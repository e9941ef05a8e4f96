// The view and all its settings live in the URL's fragment, so that any screen can be bookmarked or sent.

import { queryString } from "./api.js";

/** @import { Query } from "./api.js" */

/** @typedef {{ view: string, settings: Record<string, string | undefined> }} Route */

/** @returns {Route} */
export function current() {
  const [view, ...query] = location.hash.replace(/^#\/?/, "").split("?");
  return { view, settings: Object.fromEntries(new URLSearchParams(query.join("?"))) };
}

/**
 * @param {string} view
 * @param {Query} settings
 */
export const link = (view, settings = {}) => `#/${view}${queryString(settings)}`;

/**
 * Changes some settings of this view, with no new entry in the history. It goes back to the first page.
 * @param {Query} changes
 */
export function change(changes) {
  const { view, settings } = current();
  history.replaceState(null, "", link(view, { ...settings, page: null, ...changes }));
  dispatchEvent(new HashChangeEvent("hashchange"));
}

/**
 * The setting if it is one of `choices`, or else the first of them.
 * @param {string | undefined} setting
 * @param {string[]} choices
 */
export const oneOf = (setting, choices) => choices.find((choice) => choice === setting) ?? choices[0];
