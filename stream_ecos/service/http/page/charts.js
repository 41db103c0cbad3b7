// Drawing. Text only ever enters the page as text nodes, so labels and feature names cannot become markup.

const SVG = "http://www.w3.org/2000/svg";
const MARGIN = { left: 44, right: 8, top: 14, bottom: 20 };
const TIME_STEPS = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 10800, 21600, 86400, 604800, 2592000];
const COLOURS = [
  "#22b8a6", "#6c8cff", "#f0a92e", "#f2607d", "#a578f0", "#63bd4a",
  "#35b2ea", "#f07d3c", "#dd6fd0", "#b5b536", "#b98363", "#4c9a86",
];
const OTHER = "#8391a5";

export function html(tag, className, ...children) {
  const node = document.createElement(tag);
  if (className) node.className = className;
  node.append(...children);
  return node;
}

function shape(tag, attributes, ...children) {
  const node = document.createElementNS(SVG, tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

const scale = (from, to, low, high) => (value) => low + ((value - from) / (to - from || 1)) * (high - low);
const path = (pairs) => "M" + pairs.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join("L");

export const clock = (time) => new Date(time * 1000).toLocaleTimeString("en-GB");
const day = (time) => new Date(time * 1000).toLocaleDateString("en-GB", { day: "numeric", month: "short" });

// The least of 1, 2 or 5 times a power of ten that is not below `rough`.
function roundStep(rough) {
  const power = 10 ** Math.floor(Math.log10(rough));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
}

export function lineChart(svg, options) {
  const { points, series, marks, format, gridLines, leastTop, ceiling = Infinity, timeAxis } = options;
  const { width, height } = svg.getBoundingClientRect();
  const [start, end] = [points[0].time, points.at(-1).time];
  const bottom = height - (timeAxis ? MARGIN.bottom : 4);
  const highest = Math.max(0, ...series.flatMap(({ field }) => points.map((point) => point[field] ?? 0)));
  const step = roundStep((Math.max(highest, leastTop) || 1) / gridLines);
  const top = Math.min(ceiling, step * Math.max(1, Math.ceil(Math.max(highest, leastTop) / step)));
  const x = scale(start, end, MARGIN.left, width - MARGIN.right);
  const y = scale(0, top, bottom, MARGIN.top);
  const parts = [];

  for (let value = 0; value < top + step / 2; value += step) {
    parts.push(shape("path", { class: "grid", d: path([[MARGIN.left, y(value)], [width - MARGIN.right, y(value)]]) }));
    parts.push(shape("text", { x: MARGIN.left - 8, y: y(value) + 4, "text-anchor": "end" }, format(value, 0)));
  }
  if (timeAxis) {
    const every = TIME_STEPS.find((seconds) => seconds >= ((end - start) * 110) / width) ?? TIME_STEPS.at(-1);
    for (let time = Math.ceil(start / every) * every; x(time) < width - 24 && time <= end; time += every) {
      const text = (every < 86400 ? clock : day)(time);
      parts.push(shape("text", { x: x(time), y: height - 2, "text-anchor": "middle" }, text));
    }
  }
  for (const { time, tone, symbol, text } of marks.filter((mark) => mark.time >= start && mark.time <= end)) {
    parts.push(shape("path", { class: `mark ${tone}`, d: path([[x(time), MARGIN.top], [x(time), bottom]]) }));
    if (!timeAxis) {
      const transform = `translate(${x(time)} ${MARGIN.top - 7})`;
      parts.push(shape("path", { class: `dot ${tone}`, transform, d: symbol }, shape("title", {}, text)));
    }
  }
  for (const { field, tone, style } of [...series].reverse()) {
    const pairs = points.filter((point) => point[field] !== null).map((point) => [x(point.time), y(point[field])]);
    if (!pairs.length) continue;
    parts.push(shape("path", { class: `series ${tone} ${style ?? ""}`, d: path(pairs) }));
    if (style) continue;
    const [lastX, lastY] = pairs.at(-1);
    parts.push(shape("path", { class: `area ${tone}`, d: path([...pairs, [lastX, bottom], [pairs[0][0], bottom]]) }));
    parts.push(shape("circle", { class: `dot ${tone}`, cx: lastX, cy: lastY, r: 3.5 }));
  }

  const cursor = shape("g", { "pointer-events": "none" });
  svg.replaceChildren(...parts, cursor);
  svg.onpointerleave = () => cursor.replaceChildren();
  svg.onpointermove = (event) => {
    const at = event.clientX - svg.getBoundingClientRect().left;
    const point = points.reduce((a, b) => (Math.abs(x(a.time) - at) < Math.abs(x(b.time) - at) ? a : b));
    const values = series.map(({ field, name }) => `${name} ${format(point[field])}`);
    const left = at > width / 2;
    const place = { x: x(point.time) + (left ? -8 : 8), y: bottom - 10, "text-anchor": left ? "end" : "start" };
    cursor.replaceChildren(
      shape("path", { class: "series baseline muted", d: path([[x(point.time), MARGIN.top], [x(point.time), bottom]]) }),
      shape("text", { class: "readout", ...place }, [clock(point.time), ...values].join("  ·  ")),
    );
  };
}

export function sparkline(values) {
  const x = scale(0, values.length - 1, 0, 96);
  const y = scale(Math.min(...values), Math.max(...values), 18, 2);
  const d = path(values.map((value, i) => [x(i), y(value)]));
  return shape("svg", { class: "spark" }, shape("path", { class: "series accent", d }));
}

export function legendEntry(symbol, text, tone) {
  const entry = html("span", tone, html("i", "", symbol), text);
  entry.title = text;
  return entry;
}

// Classes keep their colour for as long as their nodes stay among those that win most.
const classColours = new Map();

function colourClasses(labels, wins) {
  const counts = new Map();
  labels.forEach((label, i) => counts.set(label, (counts.get(label) ?? 0) + 1 + wins[i]));
  const commonest = [...counts.keys()].sort((a, b) => counts.get(b) - counts.get(a)).slice(0, COLOURS.length);
  for (const label of classColours.keys()) if (!commonest.includes(label)) classColours.delete(label);
  for (const label of commonest.filter((label) => !classColours.has(label))) {
    classColours.set(label, COLOURS.find((colour) => ![...classColours.values()].includes(colour)));
  }
  const entries = [...classColours].sort(([a], [b]) => a.localeCompare(b, "en", { numeric: true }));
  if (counts.size > commonest.length) entries.push([`${counts.size - commonest.length} more`, OTHER]);
  return { colour: (label) => classColours.get(label) ?? OTHER, entries };
}

function colourTargets(targets, format) {
  const [low, high] = [Math.min(...targets), Math.max(...targets)];
  const colour = (target) => `hsl(${scale(low, high, 235, 35)(target)} 72% 58%)`;
  return { colour, entries: [low, (low + high) / 2, high].map((target) => [format(target), colour(target)]) };
}

export function nodeMap(canvas, legend, map, format) {
  const { values, wins } = map ?? { values: [] };
  const { colour, entries } = typeof values[0] === "number" ? colourTargets(values, format) : colourClasses(values, wins);
  legend.replaceChildren(...entries.map(([text, tone]) => {
    const entry = legendEntry("●", text);
    entry.style.setProperty("--tone", tone);
    return entry;
  }));
  const { width, height } = canvas.getBoundingClientRect();
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  if (!map) return;
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = scale(Math.min(...map.x), Math.max(...map.x), 10, width - 10);
  const y = scale(Math.min(...map.y), Math.max(...map.y), height - 10, 10);
  const radius = scale(0, Math.sqrt(Math.max(...map.wins)), map.x.length < 200 ? 3.5 : 1.8, 6.5);
  map.values.forEach((value, i) => {
    const faint = colour(value) === OTHER;
    pen.fillStyle = colour(value);
    pen.globalAlpha = faint ? 0.25 : 0.85;
    pen.globalCompositeOperation = faint ? "destination-over" : "source-over";
    pen.beginPath();
    pen.arc(x(map.x[i]), y(map.y[i]), radius(Math.sqrt(map.wins[i])), 0, 2 * Math.PI);
    pen.fill();
  });
}
