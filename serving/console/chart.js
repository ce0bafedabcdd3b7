// One measure over the last minutes, with its latest value, or the one under the pointer.

import { fill, h, svg } from "./dom.js";
import { clock, duration, figure } from "./format.js";

const WIDTH = 300;
const HEIGHT = 100;
const SHORTEST_SPAN_MS = 60_000;

export function chart(title, unit, tone, key) {
  const paths = Object.fromEntries(
    ["grid", "area", "line", "pointer"].map((name) => [name, svg("path", { class: name })]),
  );
  paths.grid.setAttribute("d", [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${WIDTH}`).join(""));
  const frame = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, preserveAspectRatio: "none", role: "img", "aria-label": title };
  const plot = svg("svg", frame, ...Object.values(paths));
  const [value, peak, footer] = [h("p.figure"), h("span.note"), h("footer")];
  let points = [];
  let pointerX = null;

  function showValue() {
    const distance = (point) => Math.abs(point.x - pointerX);
    const pointed = pointerX === null ? null : points.toSorted((a, b) => distance(a) - distance(b))[0];
    const shown = pointed ?? points.at(-1);
    fill(value, figure(shown?.value), h("small", pointed ? `${unit} at ${clock(pointed.at)}` : unit));
    paths.pointer.setAttribute("d", pointed ? `M${pointed.x} 0V${HEIGHT}` : "");
  }

  function update(samples) {
    const times = samples.map((sample) => Date.parse(sample.at));
    const span = Math.max(SHORTEST_SPAN_MS, times.at(-1) - times[0] || 0);
    const highest = Math.max(0, ...samples.map((sample) => sample[key] ?? 0));
    points = samples.map((sample, index) => ({
      at: sample.at,
      value: sample[key],
      x: WIDTH * (1 - (times.at(-1) - times[index]) / span),
      y: HEIGHT * (1 - (0.9 * sample[key]) / (highest || 1)),
    }));
    const runs = unbrokenRuns(points);
    const line = (run) => `M${run.map(({ x, y }) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L")}h0`;
    paths.line.setAttribute("d", runs.map(line).join(""));
    paths.area.setAttribute("d", runs.map((run) => `${line(run)}V${HEIGHT}H${run[0].x}Z`).join(""));
    fill(peak, `peak ${figure(highest)}`);
    fill(footer, h("span", `${duration(span / 1000)} ago`), h("span", "now"));
    showValue();
  }

  plot.onpointermove = plot.onpointerleave = (event) => {
    pointerX = event.type === "pointerleave" ? null : (event.offsetX / plot.clientWidth) * WIDTH;
    showValue();
  };
  update([]);
  return { element: h(`section.card.chart.${tone}`, h("header", h("h2", title), peak), value, plot, footer), update };
}

/** A sample with no value is a break in the line, not a zero. */
function unbrokenRuns(points) {
  const runs = [[]];
  for (const point of points) {
    if (point.value == null) runs.push([]);
    else runs.at(-1).push(point);
  }
  return runs.filter((run) => run.length);
}
