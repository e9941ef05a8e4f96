// A page of partitions, with their leaders and ISRs.

import { pageQuery, pager } from "../controls.js";
import { h } from "../dom.js";
import { ABSENT, bytes, whole } from "../format.js";
import { answered, name, status } from "../parts.js";
import { link } from "../route.js";
import { table } from "../table.js";

/** @import { Query } from "../api.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../main.js" */
/** @import { Partition } from "../model.js" */
/** @import { Tone } from "../parts.js" */

/** @type {Record<Partition["state"], [Tone, string]>} */
const STATES = {
  healthy: ["good", "In sync"],
  under_replicated: ["warn", "Under-replicated"],
  under_min_isr: ["bad", "Under min ISR"],
  offline: ["bad", "Offline"],
};

const ROLES = { leader: "leads", follower: "is in sync", behind: "is out of sync" };
const HERE = "Of the replica on this node";

/** @param {{ topic: string, partition: number }} row */
export const partitionKey = ({ topic, partition }) => `${topic}-${partition}`;

/** @param {string} topic */
export const topicLink = (topic) => h("a", { href: link("topics", { topic }) }, name(topic));

/** @param {Partition} partition */
function replicas({ replicas: brokers, isr, leader }) {
  return h("span.replicas", {}, brokers.map((broker) => {
    const kind = broker === leader ? "leader" : isr.includes(broker) ? "follower" : "behind";
    const title = `Broker ${broker} ${ROLES[kind]}`;
    return h("span.replica", { class: kind, title, role: "img", "aria-label": title }, broker);
  }));
}

/** @param {Partition} partition */
const shardLink = ({ shard }) => (shard === null ? ABSENT : h("a", { href: link("shards", { shard }) }, shard));

const key = () =>
  h("p.key.muted", {},
    h("span.replica.leader", {}, "leader"),
    h("span.replica", {}, "in the ISR"),
    h("span.replica.behind", {}, "out of sync"),
    "Shards, offsets and sizes are those of this node's replicas.");

/**
 * @param {Page} page
 * @param {Query} filter
 * @param {Child[]} controls
 */
export function partitionList({ polls, settings }, filter, controls) {
  const reading = polls.read("partitions", { ...filter, ...pageQuery(settings) });
  const unsearched = filter.unhealthy ? "No partition is unhealthy." : "No partitions here.";
  const whenEmpty = filter.search ? "No partition matches." : unsearched;
  return h("section.panel", { "aria-label": "Partitions" },
    h("div.toolbar", {}, controls, reading.data && pager(settings, reading.data.total)),
    answered(reading, ({ partitions }) => [
      table(partitions, partitionKey, whenEmpty, [
        { heading: "Topic", kind: "wide", cell: (one) => topicLink(one.topic) },
        { heading: "Partition", kind: "figure", cell: (one) => one.partition },
        { heading: "State", cell: (one) => status(...STATES[one.state]) },
        { heading: "Leader", kind: "figure", cell: (one) => one.leader ?? "none" },
        { heading: "Replicas and ISR", cell: replicas },
        { heading: "Epoch", kind: "figure", hint: "The leader epoch", cell: (one) => one.leader_epoch },
        { heading: "Shard", kind: "figure", hint: HERE, cell: shardLink },
        { heading: "Start", kind: "figure", hint: HERE, cell: (one) => whole(one.start_offset) },
        { heading: "High watermark", kind: "figure", hint: HERE, cell: (one) => whole(one.high_watermark) },
        { heading: "End", kind: "figure", hint: HERE, cell: (one) => whole(one.end_offset) },
        { heading: "Size", kind: "figure", hint: HERE, cell: (one) => bytes(one.size_bytes) },
      ]),
      partitions.length > 0 && key(),
    ]));
}
