// What a view needs from the page around it: a live kernel, a place in the window, a saved copy.

const TICK_MS = 500;
const SILENT_TICKS = 14;
const LONG_SILENCE_MS = 30000;
const SETTLING_MS = 8000;

// Ticks are counted, since a busy browser is late with timers and messages alike. The clock is
// for a laptop that has slept.
function watchKernel(onChange, signal) {
  let ticks = 0;
  let heard = Date.now();
  const timer = setInterval(() => {
    if (++ticks >= SILENT_TICKS || Date.now() - heard > LONG_SILENCE_MS) onChange(new Date(heard));
  }, TICK_MS);
  signal.addEventListener("abort", () => clearInterval(timer));
  return () => {
    [ticks, heard] = [0, Date.now()];
    onChange(null);
  };
}

// Run All ends at the last cell. The first new view that leads is held at the top of the window
// while the outputs around it arrive, or until the user does anything.
function holdInView(el, signal) {
  const notebook = el.closest(".jp-Notebook");
  if (!notebook || document.activeElement?.isContentEditable) return;
  const holding = new AbortController();
  const listening = { capture: true, passive: true, signal: holding.signal };
  const hold = () => {
    if (notebook.querySelector("[data-arriving]") !== el) return;
    const scroller = el.closest(".jp-WindowedPanel-outer") ?? notebook;
    const gap = el.getBoundingClientRect().top - scroller.getBoundingClientRect().top - 6;
    if (Math.abs(gap) > 2) scroller.scrollTop += gap;
  };
  el.dataset.arriving = "";
  const timer = setInterval(hold, 100);
  const stop = () => {
    holding.abort();
    clearInterval(timer);
    delete el.dataset.arriving;
  };
  for (const name of ["wheel", "pointermove", "pointerdown", "keydown", "focusin"]) {
    (name === "pointermove" || name === "focusin" ? el : window).addEventListener(name, stop, listening);
  }
  signal.addEventListener("abort", stop);
  setTimeout(stop, SETTLING_MS);
  hold();
}

// To JupyterLab, "x" on a focused button cuts the cell. It looks for this mark from the key's
// target outwards, and its shortcuts match the target itself. Only Save is let through.
function keepKeys(el, signal) {
  const mark = ({ target, key, ctrlKey, metaKey }) => {
    const saves = (ctrlKey || metaKey) && key === "s";
    if (el.contains(target)) target.toggleAttribute("data-lm-suppress-shortcuts", !saves);
  };
  window.addEventListener("keydown", mark, { capture: true, signal });
}

// The kernel updates the saved copy by its display id, which JupyterLab forgets on a reload.
function keepCopy(manager, { mark, html }) {
  for (const cell of manager.context?.model.cells ?? []) {
    for (let index = 0; index < (cell.outputs?.length ?? 0); index++) {
      const output = cell.outputs.get(index);
      if (output.metadata.opskit !== mark || output.data["text/html"] === html) continue;
      const saved = output.toJSON();
      cell.outputs.set(index, { ...saved, data: { ...saved.data, "text/html": html } });
    }
  }
}

// Voilà ends a page's kernel with a request that must repeat the page's XSRF cookie, yet sets no
// such cookie, so every reload would leave a kernel behind. Any random value serves.
function giveVoilaItsCookie() {
  const isVoila = JSON.parse(document.getElementById("jupyter-config-data")?.textContent ?? "{}").kernelId;
  if (!isVoila || /\b_xsrf=/.test(document.cookie)) return;
  const bytes = [...crypto.getRandomValues(new Uint8Array(16))];
  const token = bytes.map((byte) => byte.toString(16).padStart(2, "0")).join("");
  document.cookie = `_xsrf=${token}; path=/; SameSite=Lax`;
}

function handOver({ name, text, media_type: type }) {
  const url = URL.createObjectURL(new Blob([text], { type: `${type};charset=utf-8` }));
  if (!(type === "text/html" && window.open(url))) {
    Object.assign(document.createElement("a"), { href: url, download: name }).click();
  }
  setTimeout(() => URL.revokeObjectURL(url), 60000);
}
