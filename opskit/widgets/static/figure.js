// Stands in for plotly's 5 MB script, which would otherwise come with every figure and keep the
// other views from starting in time. One figure fetches the script, and the whole page shares it.

const ASK_AGAIN_MS = 10000; // The figure that asked may have been closed before the answer came.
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
      return () => {
        closed = true;
        clearInterval(timer);
        remove();
      };
    },
  };
};
