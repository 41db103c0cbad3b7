// The latest anomalies with their causes, and the latest drift.

import { $, empty, html, note, pill, show } from "./dom.js";
import { apart, moment, percent } from "./format.js";
import { keyLink } from "./keys.js";

function cause({ feature, value, usual, low = null, high = null, given }) {
  const numbers = [value, usual, low, high].map((x) => (typeof x === "number" ? x : null));
  const texts = apart(...numbers);
  const [found, expected] = [value, usual].map((x, i) => (x == null ? "missing" : numbers[i] === null ? String(x) : texts[i]));
  const normal = low === null || high === null ? expected : `${texts[2]} to ${texts[3]}`;
  return html("div", "", html("b", "", feature), ` is ${found}, but is usually ${normal}${given ? `, given ${given}` : ""}.`);
}

function showAnomalies({ anomalies, flagged, per_key: perKey }) {
  $("anomaly-card").hidden = !flagged;
  const entries = anomalies.toReversed().map((anomaly) =>
    html("li", { "data-id": `${anomaly.time} ${anomaly.offset}` }, note(moment(anomaly.time)), perKey && keyLink(anomaly),
      html("div", "", ...anomaly.causes.map(cause), !anomaly.causes.length && "No one field stands out.",
        note(`stranger than ${percent(anomaly.score, 2)} of normal rows · partition ${anomaly.partition}, offset ${anomaly.offset}`))));
  show($("anomalies"), entries.length ? html("ol", "", ...entries) : empty("None since the daemon started."));
}

function showDrifts({ drifts }) {
  $("drift-card").hidden = !drifts.length;
  show($("drifts"), html("ol", "", ...drifts.toReversed().map(({ time, field, kind, detail }) =>
    html("li", { "data-id": `${time} ${field}` }, note(moment(time)), pill(kind, "warn"),
      html("div", "", html("b", "", field ?? "The answers"), note(detail))))));
}

export function showAlarms(status) {
  showAnomalies(status);
  showDrifts(status);
  $("alarms").hidden = $("anomaly-card").hidden && $("drift-card").hidden;
}
