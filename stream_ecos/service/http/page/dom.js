// Building and updating the page. Text only ever enters it as text nodes, so users' names cannot become markup.

export const $ = (id) => document.getElementById(id);

function build(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) if (value != null) node.setAttribute(name, value);
  node.append(...children.filter((child) => child != null && child !== false));
  return node;
}

// `attributes` may be just the class.
export const html = (tag, attributes, ...children) =>
  build(document.createElement(tag), typeof attributes === "string" ? { class: attributes || null } : attributes, children);
export const shape = (tag, attributes, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const note = (...children) => html("span", "note", ...children);
export const empty = (text) => html("p", "empty", text);
export const chip = (name, value) => html("span", "", name, html("b", "", value));
export const pill = (text, tone) => html("span", `pill ${tone}`, text);

export function legendEntry(symbol, text, tone) {
  return html("span", tone, html("i", "", symbol), text);
}

// Each bar is a name, a length from 0 to 1, and the text after it.
export function bars(rows, tone) {
  return rows.map(([name, length, text]) => {
    const bar = shape("rect", { width: `${100 * Math.max(0, length)}%`, height: 6, rx: 3 });
    return html("div", { "data-id": name }, html("span", "", name), shape("svg", { class: `track ${tone}` }, bar), note(text));
  });
}

// Figures in `main` that the reader has selected stay as they are, so that they can be copied.
function isHeld(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(node, true) && document.querySelector("main").contains(node);
}

const identity = (node) => `${node.nodeName} ${node.dataset?.id ?? ""}`;

// Make `box` hold `children`, changing only what differs: a selection, a hover, the focus and an opened note all stay.
export function show(box, ...children) {
  const wanted = [...html("div", "", ...children).childNodes];
  const spare = Map.groupBy(box.childNodes, identity);
  const nodes = wanted.map((node) => {
    const present = spare.get(identity(node))?.shift();
    if (present && !present.isEqualNode(node)) update(present, node);
    return present ?? node;
  });
  for (const node of [...spare.values()].flat()) node.remove();
  let next = box.firstChild;
  for (const node of nodes) {
    if (node === next) next = node.nextSibling;
    else box.insertBefore(node, next);
  }
}

function update(present, wanted) {
  if (present.nodeType === Node.TEXT_NODE) {
    if (!isHeld(present)) present.data = wanted.data;
    return;
  }
  for (const name of present.getAttributeNames()) if (name !== "open" && !wanted.hasAttribute(name)) present.removeAttribute(name);
  for (const { name, value } of wanted.attributes) if (present.getAttribute(name) !== value) present.setAttribute(name, value);
  show(present, ...wanted.childNodes);
}
