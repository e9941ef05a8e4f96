// Everything that matters, on one screen for a wall.

import { chart, linear, logarithmic } from "../chart.js";
import { switcher } from "../controls.js";
import { h } from "../dom.js";
import { byteRate, capitalized, compact, counted, duration, percent, rate, whole } from "../format.js";
import { LATENCY_CHOICES } from "../history.js";
import { HEALTH_TONES, answered, caveat, empty, facts, fullness, gauge, icon, meter, name, panel } from "../parts.js";
import { link, oneOf } from "../route.js";
import { blamed, requestKey, stageBar, subject } from "../stages.js";

/** @import { Page } from "../main.js" */
/** @import { Broker, Cluster, Shard } from "../model.js" */
/** @import { Tone } from "../parts.js" */

const ROWS = 6;
const MOST_PROBLEMS = 4;
const MOST_BROKER_TILES = 3;
const MOST_BROKER_CHIPS = 23;
const MOST_SHARD_ROWS = 8;

/** @type {Record<Broker["state"], Tone>} */
const BROKER_TONES = { up: "good", stopping: "warn", down: "bad" };

/** @param {Page} page */
export function overview(page) {
  return h("div.overview", { key: "overview" },
    health(page),
    charts(page),
    h("div.machines", {}, brokers(page), shardLoad(page)),
    slowest(page),
    lag(page));
}

/**
 * @param {string} view
 * @param {string} text
 */
const more = (view, text) => h("a.more", { href: link(view) }, text, icon("more"));

/** @param {Page} page */
function health({ cluster: { data: cluster, failure }, node, outage }) {
  // A wall must never show a calm green that is out of date.
  const known = cluster && !failure && !outage;
  const tone = known ? HEALTH_TONES[cluster.health] : "idle";
  const lostDisks = (node.data?.disks ?? []).filter((disk) => !disk.online).map((disk) => disk.path);
  const told = cluster?.problems ?? [];
  const untold = lostDisks.filter((path) => !told.some((problem) => problem.includes(path)));
  const problems = [...told, ...untold.map((path) => `the disk ${path} is offline`)].map(capitalized);
  if (problems.length > MOST_PROBLEMS) problems.push(`${problems.splice(MOST_PROBLEMS - 1).length} more problems`);
  const lastSeen = cluster && `Last seen ${cluster.health}`;
  const otherwise = known ? "Every broker is up, and every replica is in sync" : lastSeen;

  return h("section.health", { key: "health", class: tone, "aria-label": "Cluster health" },
    icon(tone),
    h("div.verdict", { role: "status" },
      h("h1", {}, known ? capitalized(cluster.health) : failure || outage ? "Unknown" : "Loading…"),
      h("ul", {}, (known && problems.length > 0 ? problems : [otherwise]).map((line) => h("li", {}, line)))),
    cluster && totals(cluster));
}

/** @param {Cluster} cluster */
function totals(cluster) {
  const up = cluster.brokers.filter((broker) => broker.state === "up").length;
  const unhealthy = (/** @type {number} */ count) =>
    count > 0 ? h("a", { href: link("topics", { show: "unhealthy" }) }, whole(count)) : "0";
  return facts([
    ["Brokers up", `${up} of ${cluster.brokers.length}`, up < cluster.brokers.length && "warn"],
    ["Topics", whole(cluster.topics)],
    ["Partitions", whole(cluster.partitions)],
    ["Under-replicated", unhealthy(cluster.under_replicated), cluster.under_replicated > 0 && "warn"],
    ["Under min ISR", unhealthy(cluster.under_min_isr), cluster.under_min_isr > 0 && "bad"],
    ["Offline", unhealthy(cluster.offline), cluster.offline > 0 && "bad"],
  ]);
}

/** @param {Page} page */
function charts({ history: { points }, settings, redraw }) {
  const api = oneOf(settings.latency, LATENCY_CHOICES);
  const scope = h("span.muted", {}, "this node");
  const apis = switcher("API", "latency", api, LATENCY_CHOICES.map((choice) => [choice, choice]));
  return [
    panel("Throughput", scope, chart(points, {
      format: byteRate,
      axis: linear(1000),
      series: [
        { label: "In", color: "first", value: (point) => point.bytesIn },
        // With one consumer, it lies exactly on the other.
        { label: "Out", color: "second", dashed: true, value: (point) => point.bytesOut },
      ],
    }, redraw)),
    panel("Requests", scope, chart(points, {
      format: rate,
      axis: linear(4),
      series: [
        { label: "Requests", color: "first", value: (point) => point.requests },
        { label: "Errors", color: "second", value: (point) => point.errors },
      ],
    }, redraw)),
    panel("Latency", apis, chart(points, {
      format: duration,
      axis: logarithmic,
      series: [
        { label: "p50", color: "first", value: (point) => point.latency[api].p50 },
        { label: "p99", color: "second", value: (point) => point.latency[api].p99 },
      ],
    }, redraw)),
  ];
}

/** @param {Page} page */
function brokers({ cluster }) {
  const controller = cluster.data?.in_contact ? cluster.data.controller_id : null;
  const aside = cluster.data &&
    h("span.muted", {}, controller === null ? "no controller" : `controller: node ${controller}`);
  return panel("Brokers", aside, answered(cluster, ({ brokers: all }) => {
    if (all.length === 0) return empty("No broker has joined yet.");
    if (all.length <= MOST_BROKER_TILES) return h("ul.brokers", {}, all.map(brokerTile));
    const troubledFirst = [...all].sort((a, b) => Number(a.state === "up") - Number(b.state === "up") || a.id - b.id);
    return h("ul.brokers.many", {},
      troubledFirst.slice(0, MOST_BROKER_CHIPS).map(brokerChip),
      all.length > MOST_BROKER_CHIPS && h("li.muted", {}, `+${all.length - MOST_BROKER_CHIPS}`));
  }));
}

/** @param {Broker} broker */
function brokerProps({ id, state, address, rack, leaders, replicas }) {
  const title = [`Broker ${id} is ${state}`, address, rack && `rack ${rack}`, `leads ${leaders} of ${replicas}`];
  return { key: id, class: BROKER_TONES[state], title: title.filter(Boolean).join(", ") };
}

/** @param {Broker} broker */
const brokerTile = (broker) =>
  h("li", brokerProps(broker),
    h("strong", {}, icon(BROKER_TONES[broker.state]), `Broker ${broker.id}`),
    h("span", {}, broker.state === "up" ? `leads ${whole(broker.leaders)}` : broker.state),
    h("span.muted", {}, broker.address));

/** @param {Broker} broker */
const brokerChip = (broker) =>
  h("li", brokerProps(broker), h("strong", {}, icon(BROKER_TONES[broker.state]), broker.id));

/** @param {Page} page */
function shardLoad({ node, history }) {
  // A shard that does not answer is as busy as can be.
  const busy = (/** @type {Shard} */ shard) => (shard.stale ? 1 : history.loads.get(shard.id)?.busy);
  const props = (/** @type {Shard} */ shard) => {
    const title = `Shard ${shard.id}: ${shard.stale ? "not answering" : `${percent(busy(shard))} busy`}`;
    return { key: shard.id, href: link("shards", { shard: shard.id }), title, "aria-label": title };
  };
  return panel("Shard load", more("shards", "Shards"), answered({ ...node, failure: null }, ({ shards }) => {
    if (shards.length === 0) return empty("A dedicated controller has no shards.");
    if (shards.length <= MOST_SHARD_ROWS) {
      return h("div.shard-rows", { class: shards.length > MOST_SHARD_ROWS / 2 && "paired" },
        shards.map((shard) => h("a", props(shard), `Shard ${shard.id}`, gauge(busy(shard)))));
    }
    const shares = shards.map((shard) => busy(shard) ?? 0);
    const most = Math.max(...shares);
    const mean = shares.reduce((total, share) => total + share) / shares.length;
    return [
      h("div.shard-columns", {}, shards.map((shard, at) =>
        h("a", { ...props(shard), tabindex: -1 }, meter(shares[at], fullness(shares[at]))))),
      h("p.muted", {}, `${counted(shards.length, "shard")}, ${percent(mean)} busy on average. `,
        `Shard ${shards[shares.indexOf(most)].id} is at ${percent(most)}.`),
    ];
  }));
}

/** @param {Page} page */
function slowest({ polls }) {
  const reading = polls.read("slow", { limit: ROWS, seconds: 300 });
  return panel("Slowest requests", more("slow?seconds=300", "Last 5 minutes"), answered(reading, ({ requests }) => {
    if (requests.length === 0) return empty("No request in the last 5 minutes.");
    return h("ol.ranking", {}, requests.map((request) =>
      h("li", { key: requestKey(request) },
        subject(request),
        blamed(request, request.dominant),
        h("strong.figure", {}, duration(request.latency_seconds)),
        stageBar(request))));
  }));
}

/** @param {Page} page */
function lag({ polls }) {
  const reading = polls.read("groups", { sort: "lag", limit: ROWS });
  return panel("Consumer lag", more("groups", "Groups"), answered(reading, ({ groups, unreachable }) => [
    unreachable.length > 0 && caveat(`The groups of broker ${unreachable.join(", ")} are missing.`),
    groups.length === 0 ? empty("There are no groups.") : h("ol.ranking", {}, groups.map((group) =>
      h("li", { key: group.id },
        h("a.subject", { href: link("groups", { id: group.id }) }, name(group.id)),
        h("span.muted", {}, counted(group.members, "member")),
        h("strong.figure", {}, compact(group.lag)),
        meter((group.lag ?? 0) / (groups[0].lag || 1))))),
  ]));
}
