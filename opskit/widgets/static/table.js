// A window onto rows that the kernel owns, sorts, filters and selects by key.

const ROW = 26;
const AHEAD = 25;

function make(tag, className, parent, attributes = {}) {
  const element = parent.appendChild(document.createElement(tag));
  element.className = className;
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  return element;
}

function download(name, text) {
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([text], { type: "text/csv" }));
  link.download = name;
  link.click();
  setTimeout(() => URL.revokeObjectURL(link.href));
}

function render({ model, el }) {
  el.classList.add("ok-table");
  el.dataset.lmSuppressShortcuts = "true";
  const title = model.get("title");
  const bar = make("div", "ok-row", el);
  make("strong", "", bar).textContent = title;
  const tally = make("span", "ok-muted ok-grow", bar, { "aria-live": "polite" });
  const filter = make("input", "", bar, { placeholder: "Filter", "aria-label": `Filter ${title}` });
  const csv = make("button", "", bar, { title: "Download the rows that pass the filter" });
  csv.textContent = "CSV";
  const grid = make("div", "ok-grid", el, { role: "grid", tabindex: 0, "aria-label": title });
  const head = make("div", "ok-head", grid, { role: "row" });
  const body = make("div", "ok-body", grid, { role: "rowgroup" });
  const empty = make("div", "ok-empty", grid);
  grid.style.maxHeight = `${(model.get("height") + 1) * ROW}px`;
  filter.value = model.get("page").filter;

  let waiting;
  const ask = (message) => {
    model.send(message);
    waiting ??= setTimeout(() => (tally.textContent = "Waiting for the kernel…"), 1000);
  };

  const rows = new Map();
  let revealed = -1;
  const show = () => {
    const page = model.get("page");
    clearTimeout(waiting);
    waiting = null;
    tally.textContent = page.tally;
    empty.textContent = page.empty;
    grid.setAttribute("aria-rowcount", page.total);
    grid.style.setProperty("--columns", page.widths);
    grid.style.setProperty("--width", `${page.width}ch`);
    body.style.height = `${page.total * ROW}px`;
    showHead(page);
    const keys = new Set(page.rows.map((row) => row.key));
    for (const [key, row] of rows) if (!keys.has(key) && rows.delete(key)) row.remove();
    page.rows.forEach((row, index) => showRow(page, row, page.start + index));
    if (page.reveal[0] !== revealed) {
      revealed = page.reveal[0];
      requestAnimationFrame(() => reveal(page.reveal[1] * ROW));
    }
  };

  const reveal = (top) => {
    const lowest = top - (model.get("height") - 1) * ROW;
    const middle = Math.floor(model.get("height") / 2) * ROW;
    if (top < grid.scrollTop) grid.scrollTop = top;
    else if (lowest > grid.scrollTop + ROW) grid.scrollTop = top - middle;
    else if (lowest > grid.scrollTop) grid.scrollTop = lowest;
  };

  const showHead = (page) => {
    while (head.children.length > page.columns.length) head.lastChild.remove();
    page.columns.forEach((column, index) => {
      const cell = head.children[index] ?? make("div", "", head, { role: "columnheader" });
      const order = page.descending ? "descending" : "ascending";
      if (cell.textContent !== column) cell.textContent = column;
      cell.setAttribute("aria-sort", column === page.sort ? order : "none");
      cell.tabIndex = 0;
    });
  };

  const showRow = (page, { key, cells, tones, selected }, position) => {
    if (!rows.has(key)) rows.set(key, make("div", "ok-line", body, { role: "row" }));
    const row = rows.get(key);
    row.dataset.key = key;
    row.style.top = `${position * ROW}px`;
    row.setAttribute("aria-rowindex", position + 1);
    row.setAttribute("aria-selected", selected);
    while (row.children.length > cells.length) row.lastChild.remove();
    cells.forEach((text, index) => {
      const cell = row.children[index] ?? make("div", "", row, { role: "gridcell" });
      if (cell.textContent !== text) cell.textContent = cell.title = text;
      const alarming = ["bad", "warn"].includes(tones[index]) && page.columns[index] !== "phase";
      cell.className = tones[index] && `ok-${tones[index]}${alarming ? " ok-strong" : ""}`;
    });
  };

  // A click counts only if press and release hit the same row, whatever moved in between.
  let pressed;
  const keyAt = (event) => event.target.closest(".ok-line")?.dataset.key;
  body.addEventListener("mousedown", (event) => {
    pressed = keyAt(event);
    if (event.shiftKey) event.preventDefault();
    event.stopPropagation(); // Or JupyterLab would take a shift-click to select cells.
    grid.focus({ preventScroll: true });
  });
  body.addEventListener("mouseup", (event) => {
    if (event.button || pressed === undefined || pressed !== keyAt(event)) return;
    const mode = event.shiftKey ? "range" : event.ctrlKey || event.metaKey ? "toggle" : "only";
    ask({ type: "pick", key: pressed, mode });
  });
  const sort = ({ target }) => target !== head && ask({ type: "sort", column: target.textContent });
  head.addEventListener("click", sort);
  grid.addEventListener("keydown", (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
    if (event.key in steps) ask({ type: "move", by: steps[event.key], extend: event.shiftKey });
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) ask({ type: "all" });
    else if (event.key === "Escape") ask({ type: "clear" });
    else if (event.key === "Enter" && event.target.parentNode === head) sort(event);
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  let asked = 0;
  grid.addEventListener("scroll", () => {
    const start = Math.max(0, Math.floor(grid.scrollTop / ROW / 10) * 10 - AHEAD);
    if (start !== asked) ask({ type: "window", start: (asked = start) });
  });
  filter.addEventListener("input", () => ask({ type: "filter", text: filter.value }));
  csv.addEventListener("click", () => ask({ type: "csv" }));

  const receive = (message) => download(`${title}.csv`, message.csv);
  model.on("msg:custom", receive);
  model.on("change:page", show);
  show();
  return () => {
    clearTimeout(waiting);
    model.off("msg:custom", receive);
    model.off("change:page", show);
  };
}

export default { render };
