// One model: its own scores, its nodes, its fields and its parameters.

import { $, bars, chip, empty, html, pill, show } from "./dom.js";
import { number, plural, whole } from "./format.js";
import { nodeMap } from "./map.js";

// Rises this small are mostly noise, so they never fill a bar.
const LEAST_SCALE = 0.05;

function ownScores(task, scores) {
  if (!scores?.rows) return ["No row of this key has been scored yet."];
  const figures = task.keyScores.map(([name, field, format]) => `${name} ${format(scores[field])}`);
  return [`${figures.join(" · ")}, over its last ${plural(scores.rows, "row")}. `, scores.bad && pill("doing badly", "bad")];
}

function showImportances(importances, optimiserEnabled) {
  const signed = (rise) => `${rise < 0 ? "−" : "+"}${(100 * Math.abs(rise)).toFixed(1)}%`;
  const most = Math.max(LEAST_SCALE, importances[0]?.[1]);
  const rows = bars(importances.map(([name, rise]) => [name, rise / most, signed(rise)]), "size");
  const none = optimiserEnabled
    ? "It is measured with each search of the genetic algorithm, and this model has had none yet."
    : "It is measured with each search of the genetic algorithm, which is switched off.";
  show($("importances"), ...(rows.length ? rows : [empty(none)]));
  show($("importance-note"), rows.length > 0 && `${whole(rows.length)} measured`);
}

function showKinds({ kinds, fields }) {
  const groups = [...Map.groupBy(kinds, ([, kind]) => kind)].map(([kind, named]) =>
    html("div", { "data-id": kind }, html("h3", "", `${kind} (${whole(named.length)})`),
      html("div", "chips", ...named.map(([name]) => html("span", "", name)))));
  const more = fields > kinds.length && empty(`These are the first ${whole(kinds.length)} of ${whole(fields)}.`);
  show($("kinds"), ...(groups.length ? groups : [empty("None to show yet.")]), more);
}

export function showModel(task, { per_key: perKey, optimiser_enabled: optimiserEnabled }, model) {
  const { error, parameters = {} } = model;
  show($("model-title"), !perKey ? "The model" : error ? "One key's model" : `The model of ${model.key ?? "records without a key"}`);
  show($("model-note"), ...(error ? [`There is nothing to show: ${error}.`] : perKey ? ownScores(task, model.scores) : []));
  $("model-cards").hidden = Boolean(error);
  if (error) return;
  show($("map-note"), `${plural(model.nodes, "node")}, version ${model.version}`);
  nodeMap($("map"), $("map-legend"), model.map);
  showImportances(model.importances, optimiserEnabled);
  showKinds(model);
  const shown = (value) => (typeof value === "object" ? JSON.stringify(value) : typeof value === "number" ? number(value) : String(value));
  show($("parameters"), ...Object.entries(parameters).filter(([, value]) => value !== null).map(([name, value]) => chip(name, shown(value))));
}
