// Views describe a page, and this makes the document match with the fewest changes, so that focus, selection and
// scrolling outlive a refresh. A string only ever becomes a text node or an attribute's value.

/**
 * @typedef {object} Tag
 * @property {string} name
 * @property {Props} props
 * @property {(Tag | string)[]} children
 *
 * @typedef {Record<string, unknown>} Props Attributes, and `key`, `value`, `vars` (CSS variables) and `on<event>`.
 * @typedef {Tag | string | number | false | null | undefined} Child
 */

const SVG_NAMES = new Set(["svg", "path"]);

/** Characters that show nothing, break a line or turn the text around. */
export const INVISIBLE = /([\p{Cc}\p{Cf}\p{Zl}\p{Zp}])/gu;
const ESCAPES = new Map([["\n", "\\n"], ["\r", "\\r"], ["\t", "\\t"]]);

/** @type {WeakMap<Node, Tag>} */
const drawnFrom = new WeakMap();

/** @param {string} text */
function visible(text) {
  return text.replace(INVISIBLE, (found) => ESCAPES.get(found) ?? `\\u{${found.codePointAt(0)?.toString(16)}}`);
}

/**
 * @param {string} selector A name and its classes: `span.chip.bad`.
 * @param {Props} props
 * @param {(Child | Child[])[]} children
 * @returns {Tag}
 */
export function h(selector, props = {}, ...children) {
  const [name, ...classes] = selector.split(".");
  const shown = children.flat().filter((child) => child !== false && child !== null && child !== undefined);
  return {
    name,
    props: { ...props, class: [...classes, props.class].filter(Boolean).join(" ") || null },
    children: shown.map((child) => (typeof child === "object" ? child : visible(String(child)))),
  };
}

/**
 * @param {Element} element
 * @param {Tag} tag
 */
export function draw(element, tag) {
  const before = drawnFrom.get(element)?.props ?? {};
  drawnFrom.set(element, tag);
  drawChildren(element, tag.children);
  for (const name of Object.keys({ ...before, ...tag.props })) {
    if (name === "value" && (element instanceof HTMLInputElement || element instanceof HTMLSelectElement)) {
      if (element !== document.activeElement || before.value !== tag.props.value) setValue(element, tag.props.value);
    } else if (before[name] !== tag.props[name]) {
      setProp(element, name, tag.props[name]);
    }
  }
}

/**
 * @param {HTMLInputElement | HTMLSelectElement} element
 * @param {unknown} value
 */
function setValue(element, value) {
  if (element.value !== value) element.value = String(value);
}

/**
 * @param {Element} element
 * @param {string} name
 * @param {unknown} value
 */
function setProp(element, name, value) {
  if (name === "key") return;
  if (name.startsWith("on")) {
    Reflect.set(element, name, value ?? null);
  } else if (name === "vars") {
    const { style } = /** @type {HTMLElement} */ (element);
    for (const [variable, figure] of Object.entries(value ?? {})) style.setProperty(`--${variable}`, String(figure));
  } else if (value === null || value === undefined || value === false) {
    element.removeAttribute(name);
  } else {
    element.setAttribute(name, value === true ? "" : visible(String(value)));
  }
}

/**
 * Siblings that are alike are told apart by their order.
 * @param {(Tag | string | undefined)[]} siblings
 */
function identities(siblings) {
  /** @type {Map<string, number>} */
  const seen = new Map();
  return siblings.map((sibling) => {
    const kind = typeof sibling === "object" ? `${sibling.name} ${sibling.props.key ?? sibling.props.class}` : "";
    const count = seen.get(kind) ?? 0;
    seen.set(kind, count + 1);
    return `${count} ${kind}`;
  });
}

/** @param {Tag | string} child */
function create(child) {
  if (typeof child === "string") return document.createTextNode(child);
  if (SVG_NAMES.has(child.name)) return document.createElementNS("http://www.w3.org/2000/svg", child.name);
  return document.createElement(child.name);
}

/**
 * @param {Element} parent
 * @param {(Tag | string)[]} children
 */
function drawChildren(parent, children) {
  const present = [...parent.childNodes];
  const spare = new Map(identities(present.map((node) => drawnFrom.get(node))).map((id, at) => [id, present[at]]));
  const nodes = identities(children).map((id, at) => {
    const child = children[at];
    const found = spare.get(id);
    const node = found && (typeof child === "object" || found instanceof Text) ? found : create(child);
    if (node === found) spare.delete(id);
    if (typeof child === "object") draw(/** @type {Element} */ (node), child);
    else if (node.nodeValue !== child) node.nodeValue = child;
    return node;
  });
  for (const node of spare.values()) node.remove();
  if (nodes.some((node, at) => node !== parent.childNodes[at])) arrange(parent, nodes);
}

/**
 * A node that is moved loses the focus and the selection, so the others move around the one that has them.
 * @param {Element} parent
 * @param {ChildNode[]} nodes
 */
function arrange(parent, nodes) {
  const holding = (/** @type {Node | null} */ held) => nodes.find((node) => node.contains(held));
  const fixed = holding(document.activeElement) ?? holding(getSelection()?.anchorNode ?? null);
  let next = parent.firstChild;
  for (const node of nodes) {
    if (node === next || node === fixed) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}
