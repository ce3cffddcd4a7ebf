// A window onto rows that the kernel owns, sorts, filters and selects by key.

const ROW = 26;
const AHEAD = 25;
const WHOLE_PX = 230; // A column up to this wide is never cut. Wider ones share what is left.
const PADDING_PX = 14;
const SYMBOL_PX = 18;
const TICK_PX = 26;

function columnTracks(page, font) {
  const ruler = new OffscreenCanvas(1, 1).getContext("2d");
  const measure = (text, bold) => {
    ruler.font = `${bold ? 600 : 400} ${font}`;
    return ruler.measureText(text).width;
  };
  const widths = page.columns.map(({ heading, samples, toned }) => {
    const cells = samples.map((text) => measure(text, toned) * 1.03 + (toned ? SYMBOL_PX : 0));
    return Math.ceil(Math.max(measure(`${heading} ↑`, true) - 6, ...cells)) + PADDING_PX;
  });
  const anyWide = widths.some((width) => width > WHOLE_PX);
  const least = (width, index) =>
    width > WHOLE_PX ? Math.max(110, measure(page.columns[index].heading, true) + 2 * PADDING_PX) : width;
  const most = (width) => (width > WHOLE_PX || !anyWide ? `${width}fr` : `${width}px`);
  const tracks = widths.map((width, index) => `minmax(${least(width, index)}px, ${most(width)})`);
  const tick = page.many ? TICK_PX : 0;
  return {
    tracks: [tick ? `${tick}px` : "", ...tracks].join(" "),
    least: widths.reduce((sum, width, index) => sum + least(width, index), tick),
  };
}

// Returns the function that shows a page.
function mountGrid(el, { title, many, height }, ask) {
  const bar = make("div", "ok-row", el);
  make("h4", "", bar).textContent = title;
  const tally = make("span", "ok-muted ok-grow", bar, { "aria-live": "polite" });
  const filter = make("input", "", bar, { placeholder: "Filter", "aria-label": `Filter ${title}` });
  const csv = make("button", "", bar, { title: "Download the rows that pass the filter" });
  csv.textContent = "CSV";
  const grid = make("div", "ok-grid", el, { role: "grid", tabindex: 0, "aria-label": title });
  const head = make("div", "ok-head", grid, { role: "row" });
  const body = make("div", "ok-body", grid, { role: "rowgroup" });
  const empty = make("div", "ok-empty", grid);
  const inFull = make("div", "ok-in-full", el);
  grid.style.maxHeight = `${(height + 1.5) * ROW}px`; // Half a row shows that there are more.

  let page;
  let revealed;
  const rows = new Map();

  const show = (next) => {
    page = next;
    tally.textContent = page.tally;
    empty.textContent = page.empty;
    offerValue(filter, page.filter);
    grid.setAttribute("aria-rowcount", page.total);
    fitColumns();
    body.style.height = `${page.total * ROW}px`;
    showHead();
    const keys = new Set(page.rows.map((row) => row.key));
    for (const [key, row] of rows) if (!keys.has(key) && rows.delete(key)) row.remove();
    page.rows.forEach((row, index) => showRow(row, page.start + index));
    if (page.reveal[0] !== revealed) {
      revealed = page.reveal[0];
      reveal(page.reveal[1] * ROW);
    }
    showCutCells();
  };

  const fitColumns = () => {
    const style = getComputedStyle(el);
    const { tracks, least } = columnTracks(page, `${style.fontSize} ${style.fontFamily}`);
    grid.style.setProperty("--columns", tracks);
    grid.style.setProperty("--width", `${least}px`);
  };

  const reveal = (top) => {
    const lowest = top - (height - 1) * ROW;
    if (top < grid.scrollTop) grid.scrollTop = top;
    else if (lowest > grid.scrollTop + ROW) grid.scrollTop = top - Math.floor(height / 2) * ROW;
    else if (lowest > grid.scrollTop) grid.scrollTop = lowest;
  };

  const cellsOf = (line, role) => {
    if (many && !line.firstChild) make("div", "ok-tick", line, { "aria-hidden": true });
    const cells = [...line.children].slice(many ? 1 : 0);
    cells.splice(page.columns.length).forEach((cell) => cell.remove());
    while (cells.length < page.columns.length) cells.push(make("div", "", line, { role }));
    page.columns.forEach(({ name }, index) => (cells[index].dataset.column = name));
    return cells;
  };

  const showHead = () =>
    cellsOf(head, "columnheader").forEach((cell, index) => {
      const { name, heading } = page.columns[index];
      const order = page.descending ? "descending" : "ascending";
      if (cell.textContent !== heading) cell.textContent = heading;
      cell.setAttribute("aria-sort", name === page.sort ? order : "none");
      cell.tabIndex = 0;
    });

  const showRow = ({ key, cells, selected }, position) => {
    if (!rows.has(key)) rows.set(key, make("div", "ok-line", body, { role: "row" }));
    const row = rows.get(key);
    row.dataset.row = key;
    row.style.top = `${position * ROW}px`;
    row.setAttribute("aria-rowindex", position + 1);
    row.setAttribute("aria-selected", selected);
    cellsOf(row, "gridcell").forEach((cell, index) => {
      const [text, look] = cells[index];
      const className = look && look !== "link" ? `ok-${look}` : "";
      const isLink = look === "link";
      if (cell.title !== text || isLink !== Boolean(cell.firstElementChild)) {
        cell.textContent = isLink ? "" : text;
        if (isLink) make("a", "", cell, { role: "link" }).textContent = text;
        cell.title = text;
      }
      cell.className = className;
    });
  };

  // Whatever is cut in the row that was last picked can be read under the table.
  const showCutCells = () => {
    const row = rows.get(page.cursor);
    const cells = row?.ariaSelected === "true" ? [...row.querySelectorAll("[role=gridcell]")] : [];
    const lines = cells.flatMap((cell, index) =>
      cell.scrollWidth > cell.clientWidth
        ? [["p", {}, [["span", { class: "ok-muted" }, [`${page.columns[index].heading}: `]], cell.title]]]
        : [],
    );
    paint(inFull, lines);
  };

  // A click counts only if press and release hit the same row, whatever moved in between.
  let pressed;
  const keyAt = (event) => event.target.closest(".ok-line")?.dataset.row;
  body.addEventListener("mousedown", (event) => {
    pressed = keyAt(event);
    if (event.shiftKey) event.preventDefault();
    event.stopPropagation(); // Or JupyterLab would take a shift-click to select cells.
    grid.focus({ preventScroll: true });
  });
  body.addEventListener("mouseup", (event) => {
    const { target, shiftKey, ctrlKey, metaKey } = event;
    if (event.button || pressed === undefined || pressed !== keyAt(event)) return;
    const toggles = ctrlKey || metaKey || target.matches(".ok-tick");
    const mode = shiftKey ? "range" : toggles ? "toggle" : "only";
    if (mode === "only" && target.matches("a")) {
      ask({ type: "open", key: pressed, column: target.parentNode.dataset.column });
    } else {
      ask({ type: "pick", key: pressed, mode });
    }
  });
  const sort = ({ target: { dataset } }) => dataset.column && ask({ type: "sort", column: dataset.column });
  head.addEventListener("click", sort);
  grid.addEventListener("keydown", (event) => {
    const steps = { ArrowDown: 1, ArrowUp: -1, PageDown: 10, PageUp: -10, End: 1e9, Home: -1e9 };
    if (event.key in steps) ask({ type: "move", by: steps[event.key], extend: event.shiftKey });
    else if (event.key === "a" && (event.ctrlKey || event.metaKey)) ask({ type: "all" });
    else if (event.key === "Escape") ask({ type: "clear" });
    else if (event.key === "Enter" && event.target.parentNode === head) sort(event);
    else if (event.key === "Enter") ask({ type: "open", key: page.cursor });
    else return;
    event.preventDefault();
    event.stopPropagation();
  });
  // Also when the browser has reset the position, as it does for a table that was hidden.
  const askForRowsInView = () => {
    const first = Math.floor(grid.scrollTop / ROW);
    const end = page.start + page.rows.length;
    const nearTop = page.start > 0 && first < page.start + 10;
    const nearEnd = end < page.total && first + height > end - 10;
    if (grid.clientHeight && (nearTop || nearEnd)) ask({ type: "window", start: Math.max(0, first - AHEAD) });
  };
  grid.addEventListener("scroll", askForRowsInView);
  // Until it is in the page, a table has no font to measure by and cannot scroll.
  let placed = false;
  const settle = () => {
    if (!grid.clientHeight) return;
    fitColumns();
    if (!placed) reveal(page.reveal[1] * ROW);
    placed = true;
    askForRowsInView();
    showCutCells();
  };
  new ResizeObserver(() => requestAnimationFrame(settle)).observe(grid);
  filter.addEventListener("input", () => {
    noteSent(filter);
    ask({ type: "filter", text: filter.value });
  });
  csv.addEventListener("click", () => ask({ type: "csv" }));
  return show;
}
