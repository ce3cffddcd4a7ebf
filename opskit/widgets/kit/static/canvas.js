// Draws what the kernel sends, and reports what the user does. Nothing is decided here.

const CHUNK_BYTES = 2 ** 20; // Jupyter's server refuses a message of over 10 MiB.
const PATIENCE_MS = 1000;
const TYPING_MS = 250;

function frozenSince(time) {
  const how = document.querySelector(".jp-NotebookPanel") ? "choose Run > Run All Cells" : "reload the page";
  const clock = time.toISOString().slice(11, 19);
  return `The kernel has not answered since ${clock} UTC, so this view is frozen. If it has died or been restarted, ${how}. An action that it was running can then be resumed.`;
}

// A short word beside the control that it is about, or where that was.
function sayAt(el, box, text) {
  const bubble = make("div", "ok-bubble", el, { role: "status" });
  const outer = el.getBoundingClientRect();
  bubble.textContent = text;
  bubble.style.left = `${Math.max(0, Math.min(box.left - outer.left, outer.width - 440))}px`;
  bubble.style.top = `${box.top - outer.top + Math.min(box.height, 28) + 4}px`;
  return bubble;
}

// Arrows move among the tiles of a map, which is one stop for the Tab key.
function rove(event) {
  const from = event.target.getBoundingClientRect();
  const tiles = [...event.target.closest("[data-roving]").querySelectorAll("button:enabled")];
  const distance = (tile) => {
    const to = tile.getBoundingClientRect();
    const down = (to.top - from.top) * (event.key === "ArrowDown" ? 1 : -1);
    return down > 4 ? down * 1000 + Math.abs(to.left - from.left) : Infinity;
  };
  if (!tiles.includes(event.target)) return tiles[0]?.focus();
  const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
  const nearest = () => tiles.filter((tile) => distance(tile) < Infinity).sort((a, b) => distance(a) - distance(b))[0];
  (step ? tiles[tiles.indexOf(event.target) + step] : nearest())?.focus();
}

function listen(el, { send, say }, signal) {
  const on = (name, listener) => el.addEventListener(name, listener, { signal });
  const report = (field) => {
    noteSent(field);
    send(field, { value: valueOf(field) });
  };
  const press = (control, { ctrlKey, metaKey, shiftKey }) => {
    const fields = [...(control.closest(".ok-form")?.querySelectorAll("[name]") ?? [])];
    const values = Object.fromEntries(fields.map((field) => [field.name, valueOf(field)]));
    send(control, { values, adding: ctrlKey || metaKey || shiftKey });
  };
  const upload = async (input, files) => {
    for (const file of files) {
      const { name, size } = file;
      const wanted = size > Number(input.dataset.most) ? 0 : size;
      let offset = 0;
      do {
        const end = Math.min(offset + CHUNK_BYTES, wanted);
        const content = await file.slice(offset, end).arrayBuffer();
        const last = file === files.at(-1) && end === wanted;
        if (!(await send(input, { name, size, offset, last }, [content]))) return;
        offset = end;
      } while (offset < wanted);
    }
  };
  let uploads = Promise.resolve();
  const queueUpload = (input) => {
    const files = [...input.files];
    const fail = (error) => say(input.getBoundingClientRect(), `The upload failed. ${error.message}`);
    input.value = "";
    uploads = uploads.then(() => upload(input, files)).catch(fail);
  };

  on("mousedown", (event) => {
    // Or JupyterLab would take a shift-click to select cells.
    if (event.shiftKey && event.target.closest("[data-on]")) event.stopPropagation();
  });
  on("click", (event) => {
    const control = event.target.closest("[data-on=click]");
    if (control?.matches("a")) event.preventDefault(); // It may be in a fold's summary.
    // The second half of a double click may land on whatever has replaced the first's button.
    if (control && event.detail < 2) press(control, event);
  });
  let pause;
  on("input", ({ target }) => {
    if (!target.name) return;
    typingIn(target).unsent = true;
    clearTimeout(pause);
    if (target.dataset.on === "input") pause = setTimeout(() => report(target), TYPING_MS);
  });
  on("change", ({ target }) => {
    if (["change", "leave"].includes(target.dataset.on)) report(target);
    if (target.dataset.on === "upload") queueUpload(target);
  });
  on("keydown", (event) => {
    const { key, target } = event;
    if (key === "Enter" && ["enter", "leave"].includes(target.dataset.on)) report(target);
    else if (key === "Enter" && target.dataset.on === "click") event.repeat || press(target, event);
    else if (key.startsWith("Arrow") && target.closest("[data-roving]")) rove(event);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
}

async function render({ model, el, signal }) {
  const manager = model.widget_manager;
  const root = await manager.get_model(model.get("root"));
  if (signal.aborted) return;
  el.classList.add("opskit");
  el.tabIndex = -1;
  keepKeys(el, signal);
  giveVoilaItsCookie();
  const frozen = make("p", "ok-notice ok-warn", el, { role: "alert", hidden: "" });
  const body = make("fieldset", "ok-canvas", el);

  const say = (box, text) => setTimeout((said) => said.remove(), 6000, sayAt(el, box, text));

  // It resolves to whether the kernel found the control still on screen.
  const waiting = new Map();
  const send = (control, data, buffers) =>
    new Promise((resolve) => {
      if (body.disabled || !control.isConnected) return resolve(false);
      const id = `${Math.random()}`;
      const box = control.getBoundingClientRect();
      let bubble;
      const late = () => (bubble = sayAt(el, box, "Waiting for the kernel. Is a cell running?"));
      const timer = waiting.size ? null : setTimeout(late, PATIENCE_MS);
      waiting.set(id, ({ file, refusal }) => {
        waiting.delete(id);
        clearTimeout(timer);
        bubble?.remove();
        if (file) handOver(file);
        if (refusal) say(box, refusal);
        resolve(!refusal);
      });
      root.send({ id, path: pathOf(control), data }, {}, buffers);
    });

  const revealed = new WeakMap();
  const showTrees = (parent, trees) => {
    const hadFocus = el.contains(document.activeElement);
    paint(parent, trees, mountIsland);
    if (hadFocus && document.activeElement === document.body) el.focus({ preventScroll: true });
    for (const element of parent.querySelectorAll("[data-reveal]")) {
      if (revealed.get(element) === element.dataset.reveal) continue;
      // A new form takes the focus from the button that asked for it, but not from a field.
      const takesFocus = !revealed.has(element) && hadFocus && !document.activeElement.name;
      if (takesFocus) element.querySelector("[name=reason]")?.focus({ preventScroll: true });
      revealed.set(element, element.dataset.reveal);
      if (!el.hasAttribute("data-arriving")) element.scrollIntoView({ block: "nearest" });
    }
  };

  const mounted = new WeakMap();
  const mountIsland = async (element) => {
    const id = element.dataset.island;
    if (mounted.get(element) === id) return;
    mounted.set(element, id);
    // If it has been closed already, the tree without it is on its way.
    const island = await manager.get_model(id).catch(() => null);
    if (!island || mounted.get(element) !== id) return;
    element.replaceChildren();
    const { grid } = island.get("content");
    const showGrid = grid && mountGrid(element, grid, (data) => send(element, data));
    const show = () => {
      const content = island.get("content");
      if (showGrid) showGrid(content.grid);
      else showTrees(element, content.trees);
    };
    follow(island, "change:content", show);
    show();
  };

  const follow = (source, event, listener) => {
    const stop = () => source.off(event, listener);
    source.on(event, listener);
    signal.addEventListener("abort", stop);
    source.once("destroy", () => signal.removeEventListener("abort", stop));
  };

  const hear = watchKernel((since) => {
    body.disabled = Boolean(since);
    frozen.hidden = !since;
    if (since && frozen.textContent !== frozenSince(since)) frozen.textContent = frozenSince(since);
  }, signal);
  follow(root, "msg:custom", (message) => {
    hear();
    if (message.copy) keepCopy(manager, message.copy);
    waiting.get(message.id)?.(message);
  });
  follow(root, "change:content", () => showTrees(body, root.get("content").trees));
  listen(body, { send, say }, signal);
  showTrees(body, root.get("content").trees);
  if (model.get("leads")) whenAttached(el, () => holdInView(el, signal));
}

function whenAttached(el, then) {
  const observer = new ResizeObserver(() => {
    if (!el.isConnected) return;
    observer.disconnect();
    then();
  });
  observer.observe(el);
}

// anywidget hands over a signal of its own only in its newer releases.
export default {
  render({ model, el }) {
    const life = new AbortController();
    render({ model, el, signal: life.signal });
    return () => life.abort();
  },
};
