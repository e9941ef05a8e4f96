// The cluster's topics, its partitions, and one topic's partitions.

import { menu, pageQuery, pager, switcher, textBox } from "../controls.js";
import { h } from "../dom.js";
import { bytes, counted, whole } from "../format.js";
import { answered, name, pageHead, status, under } from "../parts.js";
import { link, oneOf } from "../route.js";
import { table } from "../table.js";
import { partitionList, topicLink } from "./partitions.js";

/** @import { Choices } from "../controls.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../main.js" */
/** @import { Topic } from "../model.js" */

/** @type {Choices} */
const LISTS = [["topics", "Topics"], ["partitions", "Partitions"], ["unhealthy", "Unhealthy"]];
/** @type {Choices} */
const ORDERS = [["health", "Worst health first"], ["name", "By name"], ["traffic", "Most traffic first"]];

/** @param {Page} page */
export function topics(page) {
  const { settings, cluster: { data: cluster } } = page;
  if (settings.topic !== undefined) return oneTopic(page, settings.topic);
  const show = oneOf(settings.show, LISTS.map(([list]) => list));
  const controls = [switcher("Show", "show", show, LISTS), textBox("Search topics", "search", settings)];
  const filter = { search: settings.search, unhealthy: show === "unhealthy" };
  const size = cluster && `${counted(cluster.topics, "topic")} and ${counted(cluster.partitions, "partition")}`;
  return h("div.page", { key: "topics" },
    pageHead("Topics", `${size ?? "Those"} in the cluster. Traffic is this node's, since it started.`),
    show === "topics" ? topicList(page, controls) : partitionList(page, filter, controls));
}

/** @param {Topic} topic */
const label = (topic) => [topicLink(topic.name), topic.internal && h("span.chip", {}, "internal")];

/** @param {Topic} topic */
function state({ offline, under_replicated }) {
  if (offline > 0) return status("bad", `${whole(offline)} offline`);
  if (under_replicated > 0) return status("warn", `${whole(under_replicated)} under-replicated`);
  return status("good", "In sync");
}

/**
 * @param {Page} page
 * @param {Child[]} controls
 */
function topicList({ polls, settings }, controls) {
  const sort = oneOf(settings.sort, ORDERS.map(([order]) => order));
  const reading = polls.read("topics", { search: settings.search, sort, ...pageQuery(settings) });
  const whenEmpty = settings.search ? "No topic matches." : "No topics here. `ringmill topic create NAME` makes one.";
  return h("section.panel", { "aria-label": "Topics" },
    h("div.toolbar", {},
      controls,
      menu("Order", "sort", sort, ORDERS),
      reading.data && pager(settings, reading.data.total)),
    answered(reading, (answer) => table(answer.topics, (topic) => topic.name, whenEmpty, [
      { heading: "Topic", kind: "wide", cell: label },
      { heading: "State", cell: state },
      { heading: "Partitions", kind: "figure", cell: (topic) => whole(topic.partitions) },
      { heading: "Replication factor", kind: "figure", cell: (topic) => topic.replication_factor },
      { heading: "Records in", kind: "figure", cell: (topic) => whole(topic.records_in) },
      { heading: "Bytes in", kind: "figure", cell: (topic) => bytes(topic.bytes_in) },
      { heading: "Bytes out", kind: "figure", cell: (topic) => bytes(topic.bytes_out) },
    ])));
}

/**
 * @param {Page} page
 * @param {string} topic
 */
function oneTopic(page, topic) {
  const show = oneOf(page.settings.show, ["all", "unhealthy"]);
  return h("div.page", { key: `topic ${topic}` },
    pageHead(under(link("topics"), "Topics", name(topic)), "Each partition's leader and in-sync replicas.",
      h("a.button", { href: link("slow", { topic }) }, "Its slow requests")),
    partitionList(page, { topic, unhealthy: show === "unhealthy" }, [
      switcher("Show", "show", show, [["all", "All"], ["unhealthy", "Unhealthy"]]),
    ]));
}
