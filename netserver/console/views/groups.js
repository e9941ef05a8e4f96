// The cluster's groups with their lag, and one group's offsets.

import { menu, pageQuery, pager, textBox } from "../controls.js";
import { h } from "../dom.js";
import { whole } from "../format.js";
import { answered, caveat, facts, meter, name, pageHead, status, under } from "../parts.js";
import { link, oneOf } from "../route.js";
import { table } from "../table.js";
import { partitionKey, topicLink } from "./partitions.js";

/** @import { Choices } from "../controls.js" */
/** @import { Page } from "../main.js" */
/** @import { Group } from "../model.js" */
/** @import { Column } from "../table.js" */

/** @type {Choices} */
const ORDERS = [["lag", "Most lag first"], ["name", "By name"]];

/** @param {Group} group */
function state({ state: text }) {
  const known = text.toLowerCase();
  return status(known === "stable" ? "good" : known === "empty" || known === "dead" ? "idle" : "warn", text);
}

/**
 * @param {{ lag: number | null }[]} rows
 * @returns {Column<{ lag: number | null }>}
 */
function lagColumn(rows) {
  const most = Math.max(1, ...rows.map((row) => row.lag ?? 0));
  return {
    heading: "Lag",
    kind: "wide",
    hint: "Records between the committed offset and the end",
    cell: ({ lag }) => h("span.gauge.long", {}, meter((lag ?? 0) / most), h("span", {}, whole(lag))),
  };
}

/** @param {Page} page */
export function groups(page) {
  const { polls, settings } = page;
  if (settings.id !== undefined) return oneGroup(page, settings.id);
  const sort = oneOf(settings.sort, ORDERS.map(([order]) => order));
  const reading = polls.read("groups", { search: settings.search, sort, ...pageQuery(settings) });
  const whenEmpty = settings.search ? "No group matches." : "No consumer groups here.";
  return h("div.page", { key: "groups" },
    pageHead("Groups", "The cluster's consumer groups, and how many records each has yet to commit."),
    h("section.panel", { "aria-label": "Groups" },
      h("div.toolbar", {},
        textBox("Search groups", "search", settings),
        menu("Order", "sort", sort, ORDERS),
        reading.data && pager(settings, reading.data.total)),
      answered(reading, ({ groups: rows, unreachable }) => [
        unreachable.length > 0 && caveat(`No answer from broker ${unreachable.join(", ")}, whose groups are missing.`),
        table(rows, (group) => group.id, whenEmpty, [
          { heading: "Group", kind: "wide", cell: ({ id }) => h("a", { href: link("groups", { id }) }, name(id)) },
          lagColumn(rows),
          { heading: "State", cell: state },
          { heading: "Protocol", cell: (group) => group.protocol },
          { heading: "Members", kind: "figure", cell: (group) => whole(group.members) },
          { heading: "Partitions", kind: "figure", cell: (group) => whole(group.partitions) },
          { heading: "Coordinator", kind: "figure", cell: (group) => group.coordinator },
        ]),
      ])));
}

/**
 * @param {Page} page
 * @param {string} id
 */
function oneGroup({ polls, settings }, id) {
  const reading = polls.read("group", { id, ...pageQuery(settings) });
  const group = reading.data?.group;
  const pages = reading.data && pager(settings, reading.data.total);
  return h("div.page", { key: `group ${id}` },
    pageHead(under(link("groups"), "Groups", name(id)), "Its committed offsets, with the most lag first."),
    group && h("section.panel", { key: "summary", "aria-label": "Summary" }, facts([
      ["Lag", whole(group.lag)],
      ["State", group.state],
      ["Protocol", group.protocol],
      ["Members", whole(group.members)],
      ["Partitions", whole(group.partitions)],
      ["Coordinator", `Broker ${group.coordinator}`],
    ])),
    h("section.panel", { "aria-label": "Offsets" },
      pages && h("div.toolbar", {}, pages),
      answered(reading, ({ offsets }) => table(offsets, partitionKey, "No committed offsets here.", [
        { heading: "Topic", kind: "wide", cell: (one) => topicLink(one.topic) },
        { heading: "Partition", kind: "figure", cell: (one) => one.partition },
        lagColumn(offsets),
        { heading: "Committed", kind: "figure", cell: (one) => whole(one.committed) },
        { heading: "End", kind: "figure", cell: (one) => whole(one.end) },
      ]))));
}
