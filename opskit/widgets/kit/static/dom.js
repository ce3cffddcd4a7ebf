// Turns the kernel's trees into elements. Text only ever becomes text nodes.

const SEPARATOR = "\u0000";

function make(tag, className, parent, attributes = {}) {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

// The keys from the root down to an element, which is how the kernel knows it.
function pathOf(element) {
  const path = [];
  for (let at = element; !at.matches(".opskit"); at = at.parentElement) {
    if (at.dataset.key) path.unshift(at.dataset.key);
  }
  return path;
}

function keyedUnder(parent, prefix, found) {
  for (const child of parent.children) {
    const path = child.dataset.key ? prefix + SEPARATOR + child.dataset.key : prefix;
    if (child.dataset.key) found.set(path, [...(found.get(path) ?? []), child]);
    if (!child.dataset.island) keyedUnder(child, path, found);
  }
  return found;
}

// An element with the same keys is kept wherever it moves, and with it what was typed in it.
function paint(parent, trees, mountIsland) {
  const focused = parent.contains(document.activeElement) ? document.activeElement : null;
  const keyed = keyedUnder(parent, "", new Map());

  const patch = (element, children, path) => {
    const spare = [...element.childNodes].filter((node) => !node.dataset?.key);
    const nodes = children.map((tree) => draw(tree, spare, path));
    const kept = new Set(nodes);
    for (const node of [...element.childNodes]) if (!kept.has(node)) node.remove();
    nodes.forEach((node, index) => {
      const there = element.childNodes[index];
      if (there !== node) element.insertBefore(node, there ?? null);
    });
  };

  const take = (spare, fits) => {
    const index = spare.findIndex(fits);
    return index < 0 ? undefined : spare.splice(index, 1)[0];
  };

  const draw = (tree, spare, prefix) => {
    if (typeof tree === "string") {
      const text = take(spare, (node) => node.nodeType === Node.TEXT_NODE) ?? new Text(tree);
      if (text.data !== tree) text.data = tree;
      return text;
    }
    const [tag, attributes, children] = tree;
    const key = attributes["data-key"];
    const path = key ? prefix + SEPARATOR + key : prefix;
    const alike = (node) => node.localName === tag && node.className === (attributes.class ?? "");
    const old = key ? take(keyed.get(path) ?? [], (node) => node.localName === tag) : take(spare, alike);
    const element = old ?? document.createElement(tag);
    setAttributes(element, attributes, !old);
    if (attributes["data-island"]) mountIsland(element);
    else patch(element, children, path);
    if (attributes.name) offerValue(element, attributes["data-value"] ?? "");
    return element;
  };

  patch(parent, trees, "");
  if (focused?.isConnected && focused !== document.activeElement) focused.focus({ preventScroll: true });
}

function setAttributes(element, attributes, isNew) {
  const theUsers = (name) => name === "open" && !isNew;
  for (const name of element.getAttributeNames()) {
    if (!(name in attributes) && !theUsers(name)) element.removeAttribute(name);
  }
  for (const [name, value] of Object.entries(attributes)) {
    if (theUsers(name) || element.getAttribute(name) === value) continue;
    element.setAttribute(name, value);
  }
}

const typing = new WeakMap();

function typingIn(field) {
  if (!typing.has(field)) typing.set(field, { offered: undefined, sent: [], unsent: false });
  return typing.get(field);
}

function valueOf(field) {
  return field.type === "checkbox" ? (field.checked ? "on" : "") : field.value;
}

function noteSent(field) {
  const state = typingIn(field);
  state.sent.push(valueOf(field));
  state.unsent = false;
}

// The kernel's value is taken when it changes, unless it is an echo or the user is ahead of it.
function offerValue(field, value) {
  const state = typingIn(field);
  if (value === state.offered) return;
  state.offered = value;
  const echo = state.sent.lastIndexOf(value);
  state.sent.splice(0, echo < 0 ? Infinity : echo + 1);
  if (echo >= 0 || state.unsent) return;
  if (field.type === "checkbox") field.checked = Boolean(value);
  else field.value = value;
}
