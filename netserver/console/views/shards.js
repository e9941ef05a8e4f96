// This node's shards and disks, and one shard's partitions.

import { textBox } from "../controls.js";
import { h } from "../dom.js";
import { ABSENT, byteRate, bytes, duration, percent, rate, whole } from "../format.js";
import { answered, facts, gauge, name, pageHead, panel, status, under } from "../parts.js";
import { link } from "../route.js";
import { table } from "../table.js";
import { partitionList } from "./partitions.js";

/** @import { Load } from "../history.js" */
/** @import { Page } from "../main.js" */
/** @import { Disk, Shard } from "../model.js" */

const BUSY = "The share of time spent working";
const IN = "Produced to its partitions";
const OUT = "Fetched through its connections";
const CROSSING = "The share of bytes whose partition is on another shard";
const LIFETIME = "Since the node started";

/**
 * @param {Shard} shard
 * @param {Load | undefined} load
 */
function stalls(shard, load) {
  const text = shard.stalls > 0 ? `${whole(shard.stalls)} (${duration(shard.stall_seconds)})` : "0";
  return load?.stalls ? status("warn", text) : text;
}

/**
 * @param {Shard} shard
 * @param {Load | undefined} load
 */
const busy = (shard, load) => (shard.stale ? status("bad", "Not answering") : gauge(load?.busy));

/** @param {Disk} disk */
const used = ({ total_bytes: total, free_bytes: free }) => (total && free !== null ? 1 - free / total : null);

/** @param {Page} page */
export function shards(page) {
  if (page.settings.shard !== undefined) return oneShard(page, page.settings.shard);
  const load = (/** @type {Shard} */ shard) => page.history.loads.get(shard.id);
  const node = { ...page.node, failure: page.outage };
  return h("div.page", { key: "shards" },
    pageHead("Shards", "Each is one thread of this node, with its own partitions. Rates are of the last few seconds."),
    h("section.panel", { "aria-label": "Shards" }, answered(node, (answer) =>
      table(answer.shards, (shard) => shard.id, "A dedicated controller has no shards.", [
        { heading: "Shard", cell: ({ id }) => h("a", { href: link("shards", { shard: id }) }, `Shard ${id}`) },
        { heading: "CPU", kind: "figure", hint: "The CPU that it is pinned to", cell: (shard) => shard.cpu ?? ABSENT },
        { heading: "Busy", kind: "wide", hint: BUSY, cell: (shard) => busy(shard, load(shard)) },
        { heading: "Requests", kind: "figure", cell: (shard) => rate(load(shard)?.requests) },
        { heading: "In", kind: "figure", hint: IN, cell: (shard) => byteRate(load(shard)?.bytesIn) },
        { heading: "Out", kind: "figure", hint: OUT, cell: (shard) => byteRate(load(shard)?.bytesOut) },
        { heading: "Crossing", kind: "figure", hint: CROSSING, cell: (shard) => percent(load(shard)?.crossing) },
        { heading: "Stalls", kind: "figure", hint: LIFETIME, cell: (shard) => stalls(shard, load(shard)) },
        { heading: "Cold reads", kind: "figure", hint: LIFETIME, cell: (shard) => whole(shard.cold_reads) },
        { heading: "Connections", kind: "figure", cell: (shard) => whole(shard.connections) },
        { heading: "Partitions", kind: "figure", cell: (shard) => whole(shard.partitions) },
        { heading: "Leads", kind: "figure", cell: (shard) => whole(shard.leaders) },
      ]))),
    panel("Disks", null, answered(node, (answer) =>
      table(answer.disks, (disk) => disk.path, "This node has no log directory.", [
        { heading: "Directory", kind: "wide", cell: (disk) => name(disk.path) },
        { heading: "State", cell: (disk) => (disk.online ? status("good", "Online") : status("bad", "Offline")) },
        { heading: "Used", kind: "wide", cell: (disk) => gauge(used(disk)) },
        { heading: "Free", kind: "figure", cell: (disk) => bytes(disk.free_bytes) },
        { heading: "Size", kind: "figure", cell: (disk) => bytes(disk.total_bytes) },
      ]))));
}

/**
 * @param {Page} page
 * @param {string} id
 */
function oneShard(page, id) {
  const shard = page.node.data?.shards.find((one) => String(one.id) === id);
  const load = shard && page.history.loads.get(shard.id);
  return h("div.page", { key: `shard ${id}` },
    pageHead(under(link("shards"), "Shards", `Shard ${id}`), "Its load, and the replicas that it hosts."),
    shard && h("section.panel", { key: "load", "aria-label": "Load" }, facts([
      ["Busy", shard.stale ? "Not answering" : percent(load?.busy), shard.stale && "bad"],
      ["In", byteRate(load?.bytesIn)],
      ["Out", byteRate(load?.bytesOut)],
      ["Crossing", percent(load?.crossing)],
      ["Stalls", whole(shard.stalls), Boolean(load?.stalls) && "warn"],
      ["Connections", whole(shard.connections)],
      ["Partitions", whole(shard.partitions)],
      ["Leads", whole(shard.leaders)],
    ])),
    partitionList(page, { shard: id, search: page.settings.search },
      [textBox("Search topics", "search", page.settings)]));
}
