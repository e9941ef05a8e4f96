// What surrounds every view: the navigation, the node's state, and the notice that it does not answer.

import { h } from "./dom.js";
import { age, capitalized, clock } from "./format.js";
import { HEALTH_TONES, icon, status } from "./parts.js";
import { link } from "./route.js";
import { otherTheme, switchTheme } from "./theme.js";

/** @import { Failure } from "./api.js" */
/** @import { Tag } from "./dom.js" */
/** @import { Page, View } from "./main.js" */

/**
 * Trouble comes first, to show in a narrow tab.
 * @param {Page} page
 * @param {View} view
 */
export function title({ node, cluster, outage }, view) {
  const health = outage ? "no answer" : (cluster.data?.health ?? "healthy");
  const where = node.data ? `Ringmill node ${node.data.node_id}` : "Ringmill";
  return [...(health === "healthy" ? [] : [capitalized(health)]), view.label, where].join(" · ");
}

/**
 * @param {Page} page
 * @param {View[]} views
 * @param {View} shown
 * @param {Tag} content
 */
export function frame(page, views, shown, content) {
  const tabs = views.map((view) =>
    h("a", { href: link(view.route), "aria-current": view === shown && "page" }, view.label));
  return h("body", {},
    h("header.top", {},
      h("span.brand", {}, h("img", { src: "console/icon.svg", alt: "" }), "Ringmill"),
      h("nav", { "aria-label": "Views" }, tabs),
      identity(page),
      themeButton(page)),
    page.outage && outageNotice(page, page.outage),
    h("main", { key: "main", tabindex: -1, class: page.outage && "outdated" }, content));
}

/** @param {Page} page */
function identity({ node: { data: node }, cluster: { data: cluster }, outage }) {
  return h("span.identity", {},
    outage ? status("bad", "No answer") : cluster && status(HEALTH_TONES[cluster.health], capitalized(cluster.health)),
    node && h("strong", {}, `Node ${node.node_id}`),
    node && !outage && h("span.muted.roomy", {}, node.ready ? `up ${age(node.uptime_seconds)}` : "not ready"),
    node && h("span.muted.roomy", {}, `v${node.version}`));
}

/** @param {Page} page */
function themeButton({ redraw }) {
  const label = `Switch to the ${otherTheme()} theme`;
  const onclick = () => {
    switchTheme();
    redraw();
  };
  return h("button.theme", { type: "button", "aria-label": label, title: label, onclick }, icon(otherTheme()));
}

/**
 * @param {Page} page
 * @param {Failure} failure
 */
function outageNotice({ node, heardUnixMs }, failure) {
  const who = node.data ? `Node ${node.data.node_id}` : "This node";
  const headline = failure.status === 401 ? `${who} asks for a password` : `${who} is not answering`;
  const since = `The figures below are from ${clock(heardUnixMs)}, ${age((Date.now() - heardUnixMs) / 1000)} ago. `;
  return h("div.outage", {},
    icon("bad"),
    h("strong", { role: "alert" }, headline),
    h("span", {}, `${capitalized(failure.message)}. `, node.data && since, "The console keeps trying."));
}
