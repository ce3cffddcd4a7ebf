// Stands in for plotly's 5 MB script, which would otherwise come with every figure and keep the
// other views from starting in time. One figure fetches the script, and the whole page shares it.

const ASK_AGAIN_MS = 10000; // The figure that asked may have been closed before the answer came.
const REACH_PX = 20; // Plotly shows a marker's tooltip from this far away,
const DRAG_PX = 8; // and zooms once the pointer has moved this far.
const page = (globalThis.opskitPlotly ??= { module: null, asked: -Infinity });

function ask(model, what, onAnswer) {
  const hear = (message, buffers) => {
    if (message.answer !== what) return;
    model.off("msg:custom", hear);
    onAnswer(buffers);
  };
  model.on("msg:custom", hear);
  model.send({ ask: what });
}

function keep([script]) {
  page.module ??= import(URL.createObjectURL(new Blob([script], { type: "text/javascript" })));
}

// Plotly works in whole pixels, and a fraction can decide between two markers.
const placeOf = (event) => ({ x: Math.floor(event.clientX), y: Math.floor(event.clientY) });

// The node of the marker that the tooltip describes: the nearest, and among equals the topmost.
function nodeAt(el, pointer) {
  let node;
  let nearest = REACH_PX;
  for (const marker of el.querySelectorAll(".scatterlayer .plotly-customdata")) {
    const { data, mrc: radius } = marker.__data__;
    const { e: x, f: y } = marker.getScreenCTM();
    const gap = Math.max(Math.hypot(x - pointer.x, y - pointer.y) - radius, 0);
    if (gap <= nearest) [node, nearest] = [data, gap];
  }
  return node;
}

// Plotly's own click is lost if the figure redraws between press and release. It also gives a
// marker's place in a list, where the kernel may by then have another node.
function onNodeClick(el, listener) {
  const listening = new AbortController();
  const options = { capture: true, signal: listening.signal };
  let start;
  let node;
  const press = (event) => {
    const inPlotArea = el.contains(event.target) && event.target.matches(".nsewdrag");
    start = placeOf(event);
    node = inPlotArea && event.button === 0 && nodeAt(el, start);
  };
  const move = (event) => {
    if (!node) return;
    const { x, y } = placeOf(event);
    if (Math.max(Math.abs(x - start.x), Math.abs(y - start.y)) >= DRAG_PX) node = undefined;
  };
  const release = () => node && listener(node);
  // During a press plotly covers the page, so what follows never reaches the figure.
  window.addEventListener("pointerdown", press, options);
  window.addEventListener("pointermove", move, options);
  window.addEventListener("pointerup", release, options);
  return () => listening.abort();
}

export default () => {
  let figure;
  return {
    render({ model, el }) {
      let asked = false;
      let closed = false;
      let remove = () => {};
      // Changes that came before plotly was listening are lost, so it starts from the whole state.
      const draw = (plotly) =>
        ask(model, "state", () => {
          if (closed) return;
          if (!figure) {
            figure = plotly.default();
            figure.initialize({ model });
          }
          remove = figure.render({ el });
        });
      const look = () => {
        if (page.module) {
          clearInterval(timer);
          page.module.then(draw);
        } else if (!asked && Date.now() - page.asked > ASK_AGAIN_MS) {
          asked = true;
          page.asked = Date.now();
          ask(model, "script", keep);
        }
      };
      const timer = setInterval(look, 50);
      const stopListening = onNodeClick(el, (node) => model.send({ clicked: node }));
      return () => {
        closed = true;
        clearInterval(timer);
        stopListening();
        remove();
      };
    },
  };
};
