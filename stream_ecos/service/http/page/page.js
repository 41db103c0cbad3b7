// Polls /status and /model, and fills the page from them.

import { clock, html, legendEntry, lineChart, nodeMap, sparkline } from "./charts.js";

const STATUS_EVERY_MS = 1000;
const MODEL_EVERY_MS = 4000;
const MARKS = {
  promoted: { tone: "good", glyph: "▲", symbol: "M0-5 5 4H-5z" },
  drift: { tone: "warn", glyph: "◆", symbol: "M0-5 5 0 0 5-5 0z" },
  rolled_back: { tone: "bad", glyph: "▼", symbol: "M0 5 5-4H-5z" },
};
const VERDICT_TONES = { promoted: "good", rejected: "muted", failed: "bad", rolled_back: "bad" };

const $ = (id) => document.getElementById(id);
const formatter = (options) => (value) => (value == null ? "–" : value.toLocaleString("en", options));
const whole = formatter({ maximumFractionDigits: 0 });
const compact = formatter({ notation: "compact", maximumSignificantDigits: 3 });
const precise = formatter({ maximumSignificantDigits: 3 });
const count = (value) => (value < 1e6 ? whole : compact)(value);
const number = (value) => (value && Math.abs(Math.log10(Math.abs(value))) > 5 ? value.toExponential(1) : precise(value));
const percent = (value, digits = 1) => (value == null ? "–" : `${(100 * value).toFixed(digits)}%`);
const words = (slug) => slug.replaceAll(/[_-]/g, " ");
const chip = (name, value) => html("span", "", name, html("b", "", value));
const pill = (slug, tone) => html("span", `pill ${tone}`, words(slug));

function duration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.floor(seconds / size)} ${unit}`;
}

function fillTable(table, headings, rows, emptyText) {
  if (!rows.length) return table.replaceChildren(html("tr", "", html("td", "empty", emptyText)));
  const row = (tag, cells) => html("tr", "", ...cells.map((cell) => html(tag, "", cell)));
  table.replaceChildren(row("th", headings), ...rows.map((cells) => row("td", cells)));
  for (const cell of table.querySelectorAll("td")) cell.title = cell.textContent;
}

function fillBars(box, bars, tone, emptyText) {
  box.replaceChildren(...bars.flatMap(([name, share, text]) => {
    const [label, bar] = [html("span", "", name), html("div", tone)];
    label.title = name;
    bar.style.width = `${100 * share}%`;
    return [label, html("div", "track", bar), html("span", "note", text)];
  }));
  if (!bars.length) box.append(html("div", "empty", emptyText));
}

function showState(text, tone, problem) {
  $("state").textContent = text;
  $("state").className = `pill ${tone}`;
  $("problem").textContent = problem ?? "";
  $("problem").hidden = !problem;
}

function showTiles(status) {
  const { quality, optimisations: runs } = status;
  const saved = status.checkpoint_time && `checkpoint ${duration(status.time - status.checkpoint_time)} ago`;
  const scores = (status.task === "regress")
    ? [
        ["Mean absolute error", number(quality.mae), `last label ${number(quality.last_label_mae)}`, "accent"],
        ["R²", number(quality.r2), `RMSE ${number(quality.rmse)}`],
      ]
    : [
        ["Accuracy", percent(quality.accuracy), `${percent(status.overall_accuracy)} since the start`, "accent"],
        ["Kappa", quality.kappa?.toFixed(2) ?? "–", `log loss ${quality.log_loss?.toFixed(2) ?? "–"}`],
      ];
  const tiles = [
    ...scores,
    ["Nodes", count(status.nodes), status.per_key ? `in ${whole(status.models)} models` : "in one model", "size"],
    ["Rows a second", count(status.rate), `${count(status.rows)} answered`],
    ["Lag", count(status.lag), saved || "no checkpoint yet"],
    ["Promotions", whole(runs.promoted), `${runs.rejected} rejected, ${runs.failed} failed`],
  ];
  $("tiles").replaceChildren(...tiles.map(([name, value, note, tone]) =>
    html("div", "tile", html("span", "note", name), html("b", tone, value), html("span", "note", note))));
}

function showCharts(status, points) {
  const marks = status.events.filter(({ kind }) => kind in MARKS).map((event) => (
    { ...MARKS[event.kind], time: event.time, text: `${clock(event.time)} ${words(event.kind)}` }));
  const series = (status.task === "regress")
    ? [{ field: "mae", name: "model", tone: "accent", glyph: "━" }]
    : [
        { field: "accuracy", name: "model", tone: "accent", glyph: "━" },
        { field: "last_label", name: "last label", tone: "muted", style: "baseline", glyph: "─" },
        { field: "majority", name: "majority", tone: "muted", style: "baseline dashed", glyph: "┄" },
      ];
  const axis = (status.task === "regress") ? { format: number, leastTop: 0 } : { format: percent, leastTop: 1, ceiling: 1 };
  $("quality-title").textContent = (status.task === "regress") ? "Mean absolute error" : "Accuracy";
  $("quality-legend").replaceChildren(
    ...series.map(({ glyph, name, tone }) => legendEntry(glyph, name, tone)),
    ...Object.entries(MARKS).map(([kind, { glyph, tone }]) => legendEntry(glyph, words(kind), tone)),
  );
  lineChart($("quality"), { points, series, marks, gridLines: 5, ...axis });
  const size = [{ field: "nodes", name: "nodes", tone: "size" }];
  lineChart($("size"), { points, series: size, marks, format: compact, gridLines: 3, leastTop: 3, timeAxis: true });
}

function showDecisions(status) {
  const { generation } = status;
  $("ga-note").textContent = !status.optimising ? "idle"
    : generation ? `generation ${generation.number}, best fitness ${number(generation.best_fitness)}` : "running";
  const rows = status.events.filter(({ kind }) => kind in VERDICT_TONES).slice(-6).reverse().map((event) => {
    const { live, challenger, history } = event.details;
    const change = (field, format) => (live && challenger ? `${format(live[field])} → ${format(challenger[field])}` : "–");
    return [
      clock(event.time),
      ...(status.per_key ? [event.key ?? "(null)"] : []),
      pill(event.kind, VERDICT_TONES[event.kind]),
      words(event.reason),
      count(event.learned),
      change("loss", (loss) => loss?.toPrecision(3) ?? "–"),
      change("nodes", whole),
      history?.length ? sparkline(history.map((line) => line.best_fitness)) : "–",
    ];
  });
  const headings = ["Time", ...(status.per_key ? ["Key"] : []), "Verdict", "Why", "At row", "Loss", "Nodes", "Best fitness"];
  fillTable($("decisions"), headings, rows, "No run has been judged yet.");
}

function showDeadLetters(status) {
  const reasons = Object.entries(status.dead_letter_reasons).sort((a, b) => b[1] - a[1]);
  $("reasons").replaceChildren(...reasons.slice(0, 5).map(([reason, n]) => chip(reason, count(n))));
  const rows = status.dead_letters.slice(-5).reverse().map((letter) => (
    [clock(letter.time), pill(letter.reason, "warn"), `${letter.partition} : ${letter.offset}`, letter.detail]));
  fillTable($("dead-letters"), ["Time", "Reason", "Partition : offset", "Detail"], rows, "None so far.");
}

let status = null;
let span = "recent";

function showStatus() {
  if (!status) return;
  document.title = `${status.topic} · stream-ecos`;
  $("topic").textContent = `/ ${status.topic}`;
  $("uptime").textContent = `up ${duration(status.uptime)}`;
  $("key").hidden = !status.per_key;
  $("recall-card").hidden = (status.task === "regress");
  showState(status.state, status.ready ? "good" : "warn", status.problem && `Not ready: ${status.problem}.`);
  showTiles(status);
  showCharts(status, status[span]);
  showDecisions(status);
  showDeadLetters(status);
  const weakest = [...status.quality.classes].sort((a, b) => a.recall - b.recall).slice(0, 8);
  const bars = weakest.map(({ label, recall }) => [label, recall, percent(recall, 0)]);
  fillBars($("recalls"), bars, "accent", "No label has come yet.");
}

function showModel(model) {
  const { relevances = [], parameters = {} } = model;
  const bars = relevances.map(([name, value]) => [name, value / relevances[0][1], percent(value)]);
  fillBars($("relevances"), bars, "size", "None to show.");
  $("relevance-note").textContent = bars.length ? `top ${bars.length} of ${whole(model.features)}` : "";
  $("map-note").textContent = model.error ?? `${whole(model.nodes)} nodes, version ${model.version}`;
  $("key").placeholder = model.key == null ? "Type a key" : `Showing ${model.key}; type another key`;
  nodeMap($("map"), $("map-legend"), model.map, number);
  $("parameters").replaceChildren(...Object.entries(parameters).filter(([, value]) => value !== null).map(
    ([name, value]) => chip(name, typeof value === "number" && !Number.isInteger(value) ? number(value) : String(value))));
}

// `fetch` refuses addresses that hold a password, as this page's own may.
async function ask(route) {
  const address = new URL(route, location.origin + location.pathname);
  return (await fetch(address, { signal: AbortSignal.timeout(10000) })).json();
}

async function refreshStatus() {
  const answer = await ask("status");
  if (answer.error) throw new Error(answer.error);
  status = answer;
  document.body.classList.remove("stale");
  showStatus();
}

async function refreshModel() {
  const key = $("key").value;
  showModel(await ask(key ? `model?${new URLSearchParams({ key })}` : "model"));
}

function showFailure(error) {
  document.body.classList.add("stale");
  showState("no answer", "bad", `The daemon does not answer (${error.message}). Trying again.`);
}

async function keep(refresh, milliseconds) {
  if (!document.hidden) await refresh().catch(showFailure);
  setTimeout(keep, milliseconds, refresh, milliseconds);
}

for (const name of ["recent", "history"]) {
  $(`span-${name}`).onclick = (event) => {
    span = name;
    for (const button of document.querySelectorAll("nav button")) button.ariaPressed = button === event.target;
    showStatus();
  };
}
$("key").onchange = () => refreshModel().catch(showFailure);
addEventListener("resize", showStatus);
await keep(refreshStatus, STATUS_EVERY_MS);
keep(refreshModel, MODEL_EVERY_MS);
