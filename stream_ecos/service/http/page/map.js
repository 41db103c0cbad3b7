// The map of one model's nodes.

import { scale } from "./charts.js";
import { html, shape, show } from "./dom.js";
import { apart } from "./format.js";

const COLOURS = [
  "#22b8a6", "#6c8cff", "#f0a92e", "#f2607d", "#a578f0", "#63bd4a",
  "#35b2ea", "#f07d3c", "#dd6fd0", "#b5b536", "#b98363", "#4c9a86",
];
const OTHER = "#8391a5";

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

function colourTargets(targets) {
  const [low, high] = [Math.min(...targets), Math.max(...targets)];
  const colour = (target) => `hsl(${scale(low, high, 235, 35)(target)} 72% 58%)`;
  const shown = [...new Set([low, (low + high) / 2, high])];
  return { colour, entries: apart(...shown).map((text, i) => [text, colour(shown[i])]) };
}

export function nodeMap(canvas, legend, map) {
  const { values, wins } = map ?? { values: [] };
  const { colour, entries } = typeof values[0] === "number" ? colourTargets(values) : colourClasses(values, wins);
  const dot = (fill) => shape("svg", { viewBox: "0 0 2 2" }, shape("circle", { cx: 1, cy: 1, r: 1, fill }));
  show(legend, ...entries.map(([text, fill]) => html("span", { "data-id": text }, dot(fill), text)));
  canvas.hidden = !map;
  if (!map) return;
  const { width, height } = canvas.getBoundingClientRect();
  [canvas.width, canvas.height] = [width * devicePixelRatio, height * devicePixelRatio];
  const pen = canvas.getContext("2d");
  pen.scale(devicePixelRatio, devicePixelRatio);
  const x = scale(Math.min(...map.x), Math.max(...map.x), 10, width - 10);
  const y = scale(Math.min(...map.y), Math.max(...map.y), height - 10, 10);
  const radius = scale(0, Math.sqrt(Math.max(...wins)), values.length < 200 ? 3.5 : 1.8, 6.5);
  values.forEach((value, i) => {
    const faint = colour(value) === OTHER;
    pen.fillStyle = colour(value);
    pen.globalAlpha = faint ? 0.25 : 0.85;
    pen.globalCompositeOperation = faint ? "destination-over" : "source-over";
    pen.beginPath();
    pen.arc(x(map.x[i]), y(map.y[i]), radius(Math.sqrt(wins[i])), 0, 2 * Math.PI);
    pen.fill();
  });
}
