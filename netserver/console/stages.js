// Where a slow request's time went, as a bar and in words.

import { h } from "./dom.js";
import { duration } from "./format.js";
import { name } from "./parts.js";

/** @import { SlowRequest } from "./model.js" */

/** Every stage of latency, in order, with its meaning. */
export const STAGES = new Map([
  ["read", "Receiving the request, from its first byte to its last"],
  ["queue", "Waiting for the shard, or behind earlier requests of the connection"],
  ["validate", "Decoding and checking the batches"],
  ["hop", "On the way to the shard that owns the partition, and back"],
  ["handle", "Finding records, or asking a coordinator or the controller"],
  ["append", "Writing to the page cache"],
  ["fsync", "Waiting for the leader's disk"],
  ["follower", "Waiting for the last follower"],
  ["cold_read", "Reading pages that were not in the page cache"],
  ["send", "Writing the response"],
]);

/** @param {string} stage */
export const stageLabel = (stage) => stage.replace("_", " ");

/**
 * @param {string} stage
 * @param {string} text
 */
export const stageTag = (stage, text = stageLabel(stage)) =>
  h("span.stage", { "data-stage": stage, title: STAGES.get(stage) }, text);

export const legend = () => h("div.legend", {}, [...STAGES.keys()].map((stage) => stageTag(stage)));

/**
 * A stage, with whom the request waited for in it.
 * @param {SlowRequest} request
 * @param {string} stage
 */
export function blamed(request, stage) {
  if (stage === "follower" && request.follower !== null) return stageTag(stage, `follower ${request.follower}`);
  if (stage === "hop" && request.owner_shard !== null) return stageTag(stage, `hop to shard ${request.owner_shard}`);
  return stageTag(stage);
}

/**
 * Each bar is its own request's latency. On a common scale, one outlier would make all the others unreadable.
 * @param {SlowRequest} request
 */
export function stageBar({ stages, latency_seconds }) {
  const texts = stages.map(({ stage, seconds }) => `${stageLabel(stage)} ${duration(seconds)}`);
  const pieces = stages.map(({ stage, seconds }, at) =>
    h("span", { "data-stage": stage, title: texts[at], vars: { share: seconds / latency_seconds } }));
  return h("span.bar", { role: "img", "aria-label": texts.join(", ") }, pieces);
}

/**
 * Its API, and what it was about.
 * @param {SlowRequest} request
 */
export function subject({ api, topic, partition, group }) {
  const about = topic === null ? group : partition === null ? topic : `${topic}-${partition}`;
  return h("span.subject", {}, h("strong", {}, api), about !== null && [" ", name(about)]);
}

/** @param {SlowRequest} request */
export const requestKey = ({ shard, api, peer, latency_seconds }) => `${shard} ${api} ${peer} ${latency_seconds}`;
