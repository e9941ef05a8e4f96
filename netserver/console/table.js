// A table with a row for each of a list's items.

import { h } from "./dom.js";
import { empty } from "./parts.js";

/** @import { Child } from "./dom.js" */

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} heading
 * @property {(row: Row) => Child | Child[]} cell
 * @property {"figure" | "wide"} [kind] Figures stand to the right, and a wide column takes the spare room.
 * @property {string} [hint]
 */

/**
 * @template Row
 * @param {Row[]} rows
 * @param {(row: Row) => string | number} key
 * @param {string} whenEmpty
 * @param {Column<Row>[]} columns
 */
export function table(rows, key, whenEmpty, columns) {
  if (rows.length === 0) return empty(whenEmpty);
  const headings = columns.map(({ heading, kind, hint }) =>
    h("th", { scope: "col", class: kind, title: hint }, heading));
  const cells = (/** @type {Row} */ row) => columns.map(({ cell, kind }) => h("td", { class: kind }, cell(row)));
  return h("div.scroller", {},
    h("table", {},
      h("thead", {}, h("tr", {}, headings)),
      h("tbody", {}, rows.map((row) => h("tr", { key: key(row) }, cells(row))))));
}
