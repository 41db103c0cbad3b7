// The daemon as a whole: what is wrong with it, and the figures of all its models together.

import { showAlarms } from "./alarms.js";
import { lineChart } from "./charts.js";
import { $, bars, chip, empty, html, legendEntry, note, pill, show } from "./dom.js";
import { clock, compact, duration, moment, percent, plural, whole, words } from "./format.js";
import { daemonTiles, TASKS } from "./tasks.js";
import { showVerdicts } from "./verdicts.js";

const MARKS = {
  promoted: { name: "promoted", tone: "good", glyph: "▲", symbol: "M0-5 5 4H-5z" },
  drift: { name: "loss rose", tone: "warn", glyph: "◆", symbol: "M0-5 5 0 0 5-5 0z" },
  rolled_back: { name: "rolled back", tone: "bad", glyph: "▼", symbol: "M0 5 5-4H-5z" },
};
const DRIFT = { name: "drift", tone: "size", glyph: "■", symbol: "M-4-4h8v8h-8z" };
const FIELD_EVENTS = {
  kind_changes: "fields that changed kind",
  unit_changes: "fields that changed units",
  wrong_kind: "values of the wrong kind, read as missing",
  unknown_rows: "rows with no name that the model knows",
  names_over_limit: "names left out, past records.max_features",
  columns_freed: "names dropped for not recurring",
};
const STATES = {
  starting: ["The daemon is starting.", "The first start compiles the learner, which can take half a minute."],
  restoring: ["The daemon is restoring its models from the checkpoint.", "It reads on from there when that is done."],
  standby: ["This instance is standing by: it has no partition.", "That is normal beside another instance, whose page has the figures."],
  stopping: ["The daemon is stopping.", "It writes a last checkpoint first."],
};

const withCode = (text) => text.split("`").map((part, i) => (i % 2 ? html("code", "", part) : part));

// `failure` is why the latest request for the status got none. Then all that is shown is old.
export function showProblems(status, failure) {
  let [state, tone, problems] = ["loading", "muted", []];
  if (failure) {
    const age = status ? ` The figures below are from ${moment(status.time)}.` : "";
    [state, tone, problems] = [failure.state, "bad", [{ ...failure, cause: failure.cause + age }]];
  } else if (status) {
    const [cause, cure] = STATES[status.state] ?? [];
    problems = [...status.problems, ...(cause ? [{ kind: status.state, cause, cure }] : [])];
    const count = status.problems.length;
    state = count ? `${status.ready ? status.state : "not ready"}, ${plural(count, "problem")}` : status.state;
    tone = count && !status.ready ? "bad" : problems.length ? "warn" : "good";
  }
  document.body.classList.toggle("stale", Boolean(failure));
  $("state").className = `pill ${tone}`;
  show($("state"), state);
  show($("problems"), ...problems.map(({ kind, cause, cure }) =>
    html("div", { class: `problem ${tone}`, "data-id": kind }, html("b", "", cause), html("span", "", ...withCode(cure)))));
}

function showTiles(tiles) {
  show($("tiles"), ...tiles.filter(Boolean).map(({ name, value, note: under, about, tone }) =>
    html("details", { class: "tile", "data-id": name },
      html("summary", "", note(name), html("b", tone ?? "", value), note(under)),
      html("p", "about", about))));
}

function showCharts(status, { title, about, series, ...axis }, points) {
  const marks = status.events.filter(({ kind }) => kind in MARKS).map(({ kind, time, key }) => (
    { ...MARKS[kind], time, text: `${clock(time)} ${MARKS[kind].name}${key === null ? "" : `: ${key}`}` }));
  marks.push(...status.drifts.map(({ time, detail }) => ({ ...DRIFT, time, text: `${clock(time)} ${detail}` })));
  show($("quality-title"), title);
  show($("quality-about"), about);
  const entries = [...series, ...Object.values(MARKS).filter(() => status.optimiser_enabled), DRIFT];
  show($("quality-legend"), ...entries.map(({ glyph, name, tone }) => legendEntry(glyph, name, tone)));
  lineChart($("quality"), { points, series, marks, gridLines: 5, ...axis });
  const size = [{ field: "nodes", name: "nodes", tone: "size" }];
  lineChart($("size"), { points, series: size, marks, format: whole, tick: compact, gridLines: 3, leastTop: 3, timeAxis: true });
}

function showRecalls({ weakest, class_count: count, rows }) {
  $("recall-card").hidden = !count;
  show($("recall-note"), `${count > weakest.length ? `weakest ${weakest.length} of ` : ""}${plural(count, "class", "classes")}`);
  show($("recall-about"), `The share of each class's rows that were answered rightly, in the last ${plural(rows, "label")}.`);
  show($("recalls"), ...bars(weakest.map(({ label, recall, rows }) => [label, recall, `${percent(recall, 0)} of ${whole(rows)}`]), "accent"));
}

const chips = (counts) => Object.entries(counts).sort((a, b) => b[1] - a[1]).map(([name, n]) => chip(name, whole(n)));

function showDeadLetters(status) {
  show($("reasons"), ...chips(status.dead_letter_reasons));
  const entries = status.dead_letters.toReversed().map(({ time, reason, partition, offset, detail }) =>
    html("li", { "data-id": `${time} ${offset}` }, note(moment(time)), pill(words(reason), "warn"),
      html("div", "", detail, note(`partition ${partition}, offset ${offset}`))));
  show($("dead-letters"), entries.length ? html("ol", "", ...entries) : empty("None since the daemon started."));
}

function checkpointNote({ checkpoint_time: saved, time, state }) {
  return saved ? ` · checkpoint ${duration(time - saved)} ago` : state === "running" ? " · no checkpoint yet" : "";
}

// `span` names the history to draw: "recent" or "history".
export function showStatus(status, span) {
  const task = TASKS[status.task];
  document.title = `${status.topic} · stream-ecos`;
  show($("topic"), `/ ${status.topic}`);
  show($("uptime"), `model ${status.model} · up ${duration(status.uptime)}${checkpointNote(status)}`);
  for (const part of document.querySelectorAll(".per-key")) part.hidden = !status.per_key;
  for (const part of document.querySelectorAll(".tuned")) part.hidden = Boolean(task.untuned);
  show($("pooled"), `All ${plural(status.keys.total, "key")} together`);
  showTiles([...task.tiles(status), ...daemonTiles(status)]);
  showRecalls(status.quality);
  showCharts(status, task.chart, status[span]);
  showAlarms(status);
  showVerdicts(status);
  showDeadLetters(status);
  const events = Object.entries(status.field_events).map(([event, n]) => chip(FIELD_EVENTS[event], whole(n)));
  show($("field-events"), ...events);
}
