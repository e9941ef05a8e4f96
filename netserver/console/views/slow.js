// The recorder: this node's slowest requests, and the events around them.

import { address } from "../api.js";
import { menu, switcher, textBox } from "../controls.js";
import { h } from "../dom.js";
import { bytes, clock, duration, exactClock, percent, whole } from "../format.js";
import { answered, caveat, empty, icon, name, pageHead, panel } from "../parts.js";
import { change, link, oneOf } from "../route.js";
import { STAGES, blamed, legend, requestKey, stageBar, stageLabel, subject } from "../stages.js";

/** @import { Choices } from "../controls.js" */
/** @import { Child } from "../dom.js" */
/** @import { Page } from "../main.js" */
/** @import { Event, SlowRequest } from "../model.js" */

const MOST_REQUESTS = 50;
const MOST_EVENTS = 25;

/** @type {Choices} */
const SPANS = [["900", "15 min"], ["300", "5 min"], ["60", "1 min"]];
const EVENT_LABELS = new Map([
  ["stall", "Stall"],
  ["election", "Election"],
  ["isr_change", "ISR change"],
  ["flush", "Flush"],
  ["roll", "Roll"],
  ["compaction", "Compaction"],
]);

/** @param {Event} event */
const eventLabel = ({ kind }) => EVENT_LABELS.get(kind) ?? kind;

/** @param {Page} page */
export function slow(page) {
  const seconds = oneOf(page.settings.seconds, SPANS.map(([span]) => span));
  const paused = page.settings.paused !== undefined;
  const trace = { href: address("trace", { seconds }), download: "ringmill-trace.json" };
  return h("div.page", { key: "slow" },
    pageHead("Slow requests",
      "The slowest on this node, and where their time went. A wait that the client asked for is no part of it.",
      switcher("How far back", "seconds", seconds, SPANS),
      h("button", { type: "button", "aria-pressed": String(paused), onclick: () => change({ paused: !paused }) },
        "Pause"),
      h("a.button", { ...trace, title: "A file that Perfetto opens" }, icon("download"), "Download trace")),
    h("div.recorder", {}, requestList(page, seconds, paused), eventList(page, seconds, paused)));
}

/**
 * @param {Page} page
 * @param {string} seconds
 * @param {boolean} paused
 */
function requestList({ polls, settings, node }, seconds, paused) {
  const filter = { api: settings.api, stage: settings.stage, topic: settings.topic, client: settings.client };
  const filtered = Object.values(filter).some((value) => value !== undefined);
  const reading = polls.read("slow", { ...filter, seconds, limit: MOST_REQUESTS }, paused);
  const used = (node.data?.apis ?? []).filter((one) => one.requests > 0).map((one) => one.api);
  /** @type {Choices} */
  const apis = [...new Set(filter.api ? [...used, filter.api] : used)].sort().map((api) => [api, api]);
  /** @type {Choices} */
  const stages = [...STAGES.keys()].map((stage) => [stage, `Mostly ${stageLabel(stage)}`]);

  return h("section.panel", { "aria-label": "Requests" },
    h("div.toolbar", {},
      menu("API", "api", filter.api ?? "", [["", "Any API"], ...apis]),
      menu("Dominant stage", "stage", filter.stage ?? "", [["", "Any stage"], ...stages]),
      textBox("Exact topic", "topic", settings),
      textBox("Exact client id", "client", settings),
      filtered && h("a", { href: link("slow", { seconds: settings.seconds }) }, "Clear")),
    legend(),
    answered(reading, ({ requests, total, stale_shards: stale }) => [
      stale.length > 0 && caveat(`No answer from shard ${stale.join(", ")}, whose newest requests may be missing.`),
      requests.length === 0 && empty(filtered ? "No kept request matches." : "No request in this time."),
      h("div.requests", {}, requests.map(requestRow)),
      total > requests.length &&
        h("p.key.muted", {}, `The slowest ${requests.length} of ${whole(total)} that are kept.`),
    ]));
}

/** @param {SlowRequest} request */
function requestRow(request) {
  const overlapping = [...new Set(request.during.map(eventLabel))];
  return h("details.request", { key: requestKey(request) },
    h("summary", {},
      icon("more"),
      h("strong.figure", {}, duration(request.latency_seconds)),
      subject(request),
      h("span.origin.muted", {}, `${clock(request.start_unix_ms)} · shard ${request.shard} · `, name(request.client)),
      stageBar(request),
      h("span.notes", {},
        blamed(request, request.dominant),
        request.error !== null && h("span.chip.bad", {}, request.error),
        overlapping.map((label) => h("span.chip", { title: "It overlaps this request" }, label)),
        request.wait_seconds > 0 &&
          h("span.chip.wait", { title: "The client asked for it" }, `+ ${duration(request.wait_seconds)} wait`))),
    h("div.anatomy", {}, stageList(request), particulars(request), request.during.length > 0 &&
      h("div", {}, h("h3", {}, "Meanwhile"), h("ol.events", {}, request.during.map(eventRow)))));
}

/** @param {SlowRequest} request */
function stageList(request) {
  const line = (/** @type {Child} */ label, /** @type {number} */ seconds, /** @type {string} */ share) =>
    h("li", {}, label, h("span.figure", {}, duration(seconds)), h("span.figure.muted", {}, share));
  return h("div", {}, h("h3", {}, "Stages"), h("ol.stage-times", {},
    request.stages.map(({ stage, seconds }) =>
      line(blamed(request, stage), seconds, percent(seconds / request.latency_seconds))),
    request.wait_seconds > 0 &&
      line(h("span.stage", { "data-stage": "wait" }, "asked to wait"), request.wait_seconds, "apart")));
}

/** @param {SlowRequest} request */
function particulars({ api, version, start_unix_ms, client, principal, peer, topic, group, owner_shard, ...request }) {
  /** @type {[string, Child][]} */
  const entries = [
    ["API", `${api} v${version}, ${bytes(request.bytes)}`],
    ["Began", exactClock(start_unix_ms)],
    ["Client", h("a", { href: link("slow", { client }) }, name(client))],
    ["Principal", name(principal)],
    ["From", peer],
    ["Topic", topic !== null && h("a", { href: link("topics", { topic }) }, name(topic))],
    ["Group", group !== null && h("a", { href: link("groups", { id: group }) }, name(group))],
    ["Owner", owner_shard !== null && `shard ${owner_shard}`],
  ];
  const given = entries.filter(([, value]) => value);
  return h("div", {}, h("h3", {}, "Request"),
    h("dl.particulars", {}, given.flatMap(([label, value]) => [h("dt", {}, label), h("dd", {}, value)])));
}

/** @param {Event} event */
function eventRow(event) {
  const where = event.shard === null ? "controller" : `shard ${event.shard}`;
  return h("li", { key: `${event.kind} ${event.shard} ${event.seconds} ${event.detail}` },
    h("span", {}, h("strong", {}, eventLabel(event)), event.seconds > 0 && ` ${duration(event.seconds)}`),
    h("span.muted", { title: exactClock(event.start_unix_ms) }, `${where} · ${clock(event.start_unix_ms)}`),
    event.detail !== "" && h("span.detail.muted", {}, name(event.detail)));
}

/**
 * @param {Page} page
 * @param {string} seconds
 * @param {boolean} paused
 */
function eventList({ polls, settings }, seconds, paused) {
  const reading = polls.read("events", { seconds, kind: settings.kind, limit: MOST_EVENTS }, paused);
  const kinds = menu("Kind of event", "kind", settings.kind ?? "", [["", "Any kind"], ...EVENT_LABELS]);
  return panel("Events", kinds, answered(reading, ({ events, total }) => [
    events.length === 0 ? empty("No event in this time.") : h("ol.events", {}, events.map(eventRow)),
    total > events.length && h("p.key.muted", {}, `The newest ${events.length} of ${whole(total)}.`),
  ]));
}
