// Draws the page again whenever an answer comes or the route changes.

import { draw } from "./dom.js";
import { frame, title } from "./frame.js";
import { History } from "./history.js";
import { Polls } from "./poll.js";
import { current } from "./route.js";
import { followSystemTheme } from "./theme.js";
import { groups } from "./views/groups.js";
import { overview } from "./views/overview.js";
import { shards } from "./views/shards.js";
import { slow } from "./views/slow.js";
import { topics } from "./views/topics.js";

/** @import { Failure } from "./api.js" */
/** @import { Tag } from "./dom.js" */
/** @import { Cluster, Node } from "./model.js" */
/** @import { Reading } from "./poll.js" */
/** @import { Route } from "./route.js" */

/**
 * @typedef {object} Page All that a view is drawn from.
 * @property {Route["settings"]} settings
 * @property {Polls} polls
 * @property {History} history
 * @property {Reading<Node>} node
 * @property {Reading<Cluster>} cluster
 * @property {Failure | null} outage Why the node does not answer.
 * @property {number} heardUnixMs When it last did.
 * @property {() => void} redraw
 *
 * @typedef {object} View
 * @property {string} route
 * @property {string} label
 * @property {(page: Page) => Tag} draw Another `key` on its result makes it another screen.
 */

/** @type {View[]} */
const VIEWS = [
  { route: "", label: "Overview", draw: overview },
  { route: "shards", label: "Shards", draw: shards },
  { route: "slow", label: "Slow requests", draw: slow },
  { route: "topics", label: "Topics", draw: topics },
  { route: "groups", label: "Groups", draw: groups },
];

const polls = new Polls(redraw);
const history = new History();

/** @type {Reading<Node>} */
let seen = { data: null, failure: null };
/** @type {Failure | null} */
let outage = null;
let heardUnixMs = 0;
/** @type {unknown} */
let screen = null;

/** @param {Reading<Node>} node */
function follow(node) {
  if (node.failure && node.failure !== seen.failure) {
    // One failure may be only a connection that the node closed for its age.
    if (seen.failure || !node.data) outage = node.failure;
    history.interrupt();
  } else if (node.data && node.data !== seen.data) {
    // An upgraded node has a console of its own.
    if (seen.data && seen.data.version !== node.data.version) location.reload();
    if (outage) polls.hurry();
    outage = null;
    heardUnixMs = Date.now();
    history.add(node.data, performance.now() / 1000);
  }
  seen = node;
}

function redraw() {
  const { view: route, settings } = current();
  const view = VIEWS.find((one) => one.route === route) ?? VIEWS[0];
  const node = polls.read("node");
  follow(node);
  const page = { settings, polls, history, node, cluster: polls.read("cluster"), outage, heardUnixMs, redraw };
  const content = view.draw(page);
  polls.dropUnread();
  document.title = title(page, view);
  draw(document.body, frame(page, VIEWS, view, content));

  if (screen !== null && screen !== content.props.key) {
    scrollTo(0, 0);
    if (document.activeElement === document.body) document.querySelector("main")?.focus({ preventScroll: true });
  }
  screen = content.props.key;
}

followSystemTheme(redraw);
addEventListener("hashchange", redraw);
document.addEventListener("visibilitychange", () => {
  if (!document.hidden) polls.hurry();
});
redraw();
