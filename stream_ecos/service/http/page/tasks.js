// All that the page shows differently for each task: its tiles, its chart, and its scores of one key.
// A tile has a name, a value, a note under it, and the explanation that a tap opens.

import { apart, compact, fixed, number, percent, plural, whole } from "./format.js";

const MODEL = { name: "model", tone: "accent", glyph: "━" };
const LAST_LABEL = { name: "repeating the last label", tone: "muted", style: "baseline", glyph: "─" };
const over = (rows) => (rows ? `last ${plural(rows, "label")}` : "no label since the start");

function positiveTiles(quality, measure, decision) {
  const { positive, positives, long_rows: rows } = quality;
  if (positive === null) return [];
  const found = `${positive} is ${whole(positives)} of ${plural(rows, "label")}`;
  return [
    { name: "ROC AUC", value: fixed(quality.auc), note: found,
      about: `The chance that a row that is ${positive} was given a higher ${measure} than another row, on the ${over(rows)}. Guessing scores 0.5.` },
    { name: "Average precision", value: fixed(quality.average_precision), note: `guessing scores ${number(positives / rows, 2)}`,
      about: `Precision for ${positive}, averaged over every threshold, on the ${over(rows)}. The best is 1.` },
    { name: "Precision", value: percent(quality.precision), note: decision,
      about: `Of the rows answered as ${positive}, the share that were, on the ${over(rows)}.` },
    { name: "Recall", value: percent(quality.recall), note: decision,
      about: `Of the rows that were ${positive}, the share answered so, on the ${over(rows)}.` },
  ];
}

const classify = {
  tiles: ({ quality, overall_accuracy: overall }) => [
    { name: "Accuracy", value: percent(quality.accuracy), note: over(quality.rows), tone: "accent",
      about: `The share of answers that were right, each given before its label was learned. Since the daemon started it is ${percent(overall)}.` },
    { name: "Kappa", value: fixed(quality.kappa), note: over(quality.rows),
      about: "Accuracy beyond what chance would give with these classes. Chance scores 0, and the best is 1." },
    { name: "Log loss", value: fixed(quality.log_loss), note: over(quality.long_rows),
      about: "How surprised the model was by the labels: the mean of −ln of the probability that it gave them. Lower is better." },
    ...positiveTiles(quality, "probability",
      quality.threshold === null ? `where ${quality.positive} is likeliest` : `at a probability of ${quality.threshold}`),
  ],
  chart: {
    title: "Accuracy",
    about: "Each point covers the 2,000 labels before it.",
    series: [
      { ...MODEL, field: "accuracy" },
      { ...LAST_LABEL, field: "last_label" },
      { field: "majority", name: "the commonest label", tone: "muted", style: "baseline dashed", glyph: "┄" },
    ],
    format: percent, tick: (value) => `${Math.round(100 * value)}%`, leastTop: 1, ceiling: 1,
  },
  keyScores: [["Accuracy", "accuracy", percent], ["Last label", "last_label", percent]],
  badKey: "A key does badly if a quarter of its answers are wrong, and it is little better than repeating its last label.",
};

const regress = {
  tiles({ quality }) {
    const [mae, repeated] = apart(quality.mae, quality.last_label_mae);
    return [
      { name: "Mean absolute error", value: mae, note: over(quality.rows), tone: "accent",
        about: `How far answers were from their labels, in the label's units. Repeating the last label is off by ${repeated}.` },
      { name: "RMSE", value: number(quality.rmse), note: over(quality.rows),
        about: "The root of the mean squared error, in which large errors count for more." },
      { name: "R²", value: fixed(quality.r2), note: over(quality.rows),
        about: "The share of the labels' variance that the answers explain. Always answering the mean scores 0, and the best is 1." },
      quality.coverage !== null && { name: "Coverage", value: percent(quality.coverage), note: over(quality.rows),
        about: "The share of labels that fell between an answer's low and high. It should be near answers.coverage." },
    ];
  },
  chart: {
    title: "Mean absolute error",
    about: "Each point covers the 2,000 labels before it. Lower is better.",
    series: [{ ...MODEL, field: "mae" }, { ...LAST_LABEL, field: "last_label_mae" }],
    format: number, tick: (value) => (value < 0.001 && value ? value.toExponential(0) : compact(value)),
  },
  keyScores: [["R²", "r2", fixed], ["Mean error", "mae", number]],
  badKey: "A key does badly if its R² is below 0.1.",
};

const detect = {
  untuned: true,
  tiles: ({ flagged, quality }) => [
    { name: "Anomalies", value: whole(flagged.anomalies), note: `of ${plural(flagged.judged, "row")} since the start`, tone: "accent",
      about: "Rows that were stranger than all but false_alarm_rate of normal rows. Those of a model's warm-up are not judged." },
    { name: "Share of anomalies", value: percent(flagged.recent_share, 2),
      note: flagged.recent_rows ? `last ${plural(flagged.recent_rows, "row")}` : "no row has been judged yet",
      about: "On a steady stream it stays near the parameter false_alarm_rate." },
    ...positiveTiles(quality, "score", "of the rows with labels"),
  ],
  chart: {
    title: "Share of anomalies",
    about: "Each point covers the 20,000 rows before it.",
    series: [{ ...MODEL, name: "anomalies", field: "anomaly_share" }],
    format: (value) => percent(value, 2), tick: (value) => `${number(100 * value)}%`, leastTop: 0.002, ceiling: 1,
  },
  keyScores: [["Anomalies", "anomaly_share", percent]],
  badKey: "A key does badly if a tenth of those rows, and at least five, are anomalies.",
};

export const TASKS = { classify, regress, detect };

export function daemonTiles(status) {
  // Until it has its partitions, the daemon does not know what the checkpoint holds.
  const known = status.models > 0 || status.state === "running";
  const models = status.per_key || !status.models ? `in ${plural(status.models, "model")}` : "in one model";
  return [
    { name: "Nodes", value: whole(known ? status.nodes : null), note: known ? models : "no model is loaded", tone: "size",
      about: "A node is a remembered pattern of rows. More nodes take more memory and time." },
    { name: "Rows a second", value: whole(status.rate), note: `${whole(status.rows)} since the start`,
      about: "Rows answered in the last second, and since the daemon started." },
    { name: "Lag", value: whole(status.state === "running" ? status.lag : null), note: "records not yet read",
      about: "Records that wait in this instance's partitions. If it keeps rising, they come faster than they are learned." },
    status.waiting > 0 && { name: "Waiting", value: whole(status.waiting), note: "for a label, or for a row",
      about: "Rows that were answered and wait for their late label, and labels that came before their row." },
  ];
}
