// Draws the element tree that the kernel sends, and reports what the user does.
// Text only ever becomes text nodes. Nothing is decided here.

const SILENCE_MS = 7000;

// Elements are reused, so that typing survives an update, unless their tag or key differs.
function patch(parent, trees) {
  const old = [...parent.childNodes];
  const keyed = new Map(old.filter((n) => n.dataset?.key).map((n) => [n.dataset.key, n]));
  const nodes = trees.map((tree, index) => {
    const key = tree[1]?.["data-key"];
    const unkeyed = old[index]?.dataset?.key ? null : old[index];
    return draw(key ? keyed.get(key) : unkeyed, tree);
  });
  old.filter((node) => !nodes.includes(node)).forEach((node) => node.remove());
  nodes.forEach((node, index) => {
    if (parent.childNodes[index] !== node) parent.insertBefore(node, parent.childNodes[index]);
  });
}

function draw(node, tree) {
  if (typeof tree === "string") {
    if (node?.nodeType !== Node.TEXT_NODE) return document.createTextNode(tree);
    if (node.data !== tree) node.data = tree;
    return node;
  }
  const [tag, attributes, children] = tree;
  const element = node?.localName === tag ? node : document.createElement(tag);
  for (const name of element.getAttributeNames()) {
    if (!(name in attributes) && name !== "open") element.removeAttribute(name);
  }
  for (const [name, value] of Object.entries(attributes)) {
    if (element.getAttribute(name) !== value) element.setAttribute(name, value);
  }
  patch(element, children);
  return element;
}

function watchKernel(model, el) {
  let heard = Date.now();
  const hear = () => (heard = Date.now());
  const timer = setInterval(() => {
    el.closest(".opskit")?.classList.toggle("ok-dead", Date.now() - heard > SILENCE_MS);
  }, 500);
  model.on("change:beat", hear);
  return () => {
    clearInterval(timer);
    model.off("change:beat", hear);
  };
}

function render({ model, el }) {
  el.classList.add("ok-view");
  el.dataset.lmSuppressShortcuts = "true";
  const show = () => patch(el, model.get("tree"));
  const send = (source) => {
    const fields = [...el.querySelectorAll("[name]")];
    const values = fields.map((f) => [f.name, f.type === "checkbox" ? f.checked : f.value]);
    const { action, argument = "" } = source.dataset;
    model.send({ action, argument, values: Object.fromEntries(values) });
  };
  el.addEventListener("click", (event) => {
    const button = event.target.closest("button[data-action]");
    // The second half of a double click may land on whatever has replaced the first's button.
    if (button && event.detail < 2) send(button);
  });
  let typing;
  el.addEventListener("input", ({ target }) => {
    clearTimeout(typing);
    if (target.dataset.on === "input") typing = setTimeout(() => send(target), 250);
  });
  el.addEventListener("change", ({ target }) => target.dataset.on === "change" && send(target));
  el.addEventListener("keydown", (event) => {
    // JupyterLab swallows Enter before the browser makes a change of it. Leaving the field does.
    if (event.key === "Enter" && event.target.localName === "input") event.target.blur();
  });
  model.on("change:tree", show);
  show();
  const stopWatching = model.get("beats") ? watchKernel(model, el) : () => {};
  return () => {
    stopWatching();
    model.off("change:tree", show);
  };
}

export default { render };
