// What the genetic algorithm has decided, in sentences.

import { sparkline } from "./charts.js";
import { $, empty, html, note, pill, show } from "./dom.js";
import { apart, moment, number, plural, whole, words } from "./format.js";
import { keyLink } from "./keys.js";

const TONES = { promoted: "good", confirmed: "good", rejected: "muted", failed: "bad", rolled_back: "bad" };

function reasonFor({ kind, reason, details: { live, challenger, forgotten = [] } }) {
  if (kind === "rolled_back") return "The new model did worse on probation, so the former one is back.";
  if (reason === "no_better" && live && challenger) {
    const [loss, error] = ["loss", "error"].map((measure) => Math.sign(challenger[measure] - live[measure]));
    if (loss * error < 0) return loss < 0 ? "Its loss was lower, but it made more errors." : "It made fewer errors, but its loss was higher.";
    if (loss < 0 || error < 0) return "It did a little better, but by too little to tell from chance.";
  }
  return {
    better: "It did better, by more than chance explains.",
    smaller: "It has far fewer nodes, and did as well, to within optimiser.margin.",
    worse: "It did clearly worse, in its loss or its errors.",
    no_better: "It did no better.",
    unchanged: "The search found the parameters that are live already.",
    forgot_class: `It passed the trial, but had forgotten the class ${forgotten.join(", ")}.`,
    held_up: "The new model held up on probation, beside the former one.",
    timeout: "The search ran past optimiser.timeout_seconds.",
    died: "The search's process ended. It may have run out of memory.",
    error: "The search ended with an error, which the log gives.",
    out_of_step: "The challenger had not learned the same rows as the live model.",
  }[reason] ?? `The reason was: ${words(reason)}.`;
}

function figures({ learned, details: { live, challenger, rows } }) {
  const parts = [`at row ${whole(learned)}`];
  if (live && challenger) {
    // A regressor's loss is its error.
    const measures = live.error === undefined || live.error === live.loss ? ["loss"] : ["loss", "error"];
    const changes = measures.map((measure) => `${measure} ${apart(live[measure], challenger[measure]).join(" → ")}`);
    const trial = rows ? ` over ${plural(rows, "row")}` : "";
    parts.unshift(changes.join(", ") + trial, `nodes ${whole(live.nodes)} → ${whole(challenger.nodes)}`);
  }
  return parts.join(" · ");
}

function activity({ optimiser_enabled: enabled, optimising, generation, optimisations: runs }) {
  if (!enabled) return "switched off";
  const counts = `${runs.promoted} promoted, ${runs.rejected} rejected, ${runs.failed} failed`;
  if (!optimising) return `between searches · ${counts}`;
  return generation ? `generation ${generation.number}, best fitness ${number(generation.best_fitness)} · ${counts}` : `searching · ${counts}`;
}

export function showVerdicts(status) {
  show($("ga-note"), activity(status));
  const entries = status.events.filter(({ kind }) => kind in TONES).reverse().map((event) => {
    const fitness = event.details.history?.map((line) => line.best_fitness);
    return html("li", { "data-id": event.time },
      note(moment(event.time)),
      pill(words(event.kind), TONES[event.kind]),
      html("div", "", status.per_key && keyLink(event), status.per_key && ": ", reasonFor(event), note(figures(event))),
      fitness?.length > 1 && sparkline(fitness, "The best fitness in each generation"));
  });
  const none = status.optimiser_enabled
    ? "No challenger has been judged since the daemon started."
    : "The setting optimiser.enabled is false, so the parameters stay as they are.";
  show($("decisions"), entries.length ? html("ol", "", ...entries) : empty(none));
}
