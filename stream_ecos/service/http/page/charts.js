// Charts of the history.

import { shape, show } from "./dom.js";
import { clock, day, moment } from "./format.js";

const MARGIN = { left: 48, right: 8, top: 14, bottom: 20 };
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800, 2592000];

export const scale = (from, to, low, high) => (value) => low + ((value - from) / (to - from || 1)) * (high - low);
const path = (pairs) => "M" + pairs.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L");

// Where the pointer is in each chart that it is over.
const pointers = new Map();

// The least of 1, 2 or 5 times a power of ten that is not below `rough`.
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

export function lineChart(svg, options) {
  const { points, series, marks, format, tick = format, gridLines, leastTop = 0, ceiling = Infinity, timeAxis } = options;
  const { width, height } = svg.getBoundingClientRect();
  const [start, end] = [points[0].time, points.at(-1).time];
  const bottom = height - (timeAxis ? MARGIN.bottom : 4);
  const highest = Math.max(leastTop, ...series.flatMap(({ field }) => points.map((point) => point[field] ?? 0)));
  const step = roundStep((highest || 1) / gridLines);
  const top = Math.min(ceiling, step * Math.max(1, Math.ceil(highest / step)));
  const x = scale(start, end, MARGIN.left, width - MARGIN.right);
  const y = scale(0, top, bottom, MARGIN.top);
  const upright = (time) => path([[x(time), MARGIN.top], [x(time), bottom]]);
  const [axes, flags, lines] = [[], [], []];

  for (let value = 0; value < top + step / 2; value += step) {
    axes.push(shape("path", { class: "grid", d: path([[MARGIN.left, y(value)], [width - MARGIN.right, y(value)]]) }));
    axes.push(shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, tick(value)));
  }
  if (timeAxis) {
    const every = TIME_STEPS.find((seconds) => seconds >= ((end - start) * 110) / width) ?? TIME_STEPS.at(-1);
    for (let time = Math.ceil(start / every) * every; x(time) < width - 24 && time <= end; time += every) {
      axes.push(shape("text", { x: x(time), y: height - 2, "text-anchor": "middle" }, (every < 86400 ? clock : day)(time)));
    }
  }
  for (const { time, tone, symbol, text } of marks.filter((mark) => mark.time >= start && mark.time <= end)) {
    const transform = `translate(${x(time)} ${MARGIN.top - 7})`;
    const head = !timeAxis && shape("path", { class: `dot ${tone}`, transform, d: symbol }, shape("title", {}, text));
    flags.push(shape("g", { "data-id": time }, shape("path", { class: `mark ${tone}`, d: upright(time) }), head));
  }
  for (const { field, tone, style } of series.toReversed()) {
    const pairs = points.filter((point) => point[field] !== null).map((point) => [x(point.time), y(point[field])]);
    if (!pairs.length) continue;
    lines.push(shape("path", { class: `series ${tone} ${style ?? ""}`, d: path(pairs) }));
    if (style) continue;
    const [lastX, lastY] = pairs.at(-1);
    lines.push(shape("path", { class: `area ${tone}`, d: path([...pairs, [lastX, bottom], [pairs[0][0], bottom]]) }));
    lines.push(shape("circle", { class: `dot ${tone}`, cx: lastX, cy: lastY, r: 3.5 }));
  }

  function readout() {
    const at = pointers.get(svg);
    if (at === undefined) return [];
    const point = points.reduce((a, b) => (Math.abs(x(a.time) - at) < Math.abs(x(b.time) - at) ? a : b));
    const texts = [moment(point.time), ...series.map(({ field, name }) => `${name} ${format(point[field])}`)];
    const place = at > width / 2 ? { x: x(point.time) - 8, "text-anchor": "end" } : { x: x(point.time) + 8 };
    return [
      shape("path", { class: "series baseline muted", d: upright(point.time) }),
      ...texts.map((text, i) => shape("text", { class: "readout", ...place, y: bottom + 8 - 16 * (texts.length - i) }, text)),
    ];
  }

  show(svg, ...[axes, lines, flags].map((parts) => shape("g", {}, ...parts)), shape("g", { class: "cursor" }, ...readout()));
  svg.onpointermove = svg.onpointerdown = svg.onpointerleave = (event) => {
    if (event.type !== "pointerleave") pointers.set(svg, event.clientX - svg.getBoundingClientRect().left);
    else if (event.pointerType !== "touch") pointers.delete(svg);
    show(svg.lastChild, ...readout());
  };
}

export function sparkline(values, title) {
  const x = scale(0, values.length - 1, 0, 72);
  const y = scale(Math.min(...values), Math.max(...values), 16, 2);
  const d = path(values.map((value, i) => [x(i), y(value)]));
  return shape("svg", { class: "spark" }, shape("title", {}, title), shape("path", { class: "series accent", d }));
}
