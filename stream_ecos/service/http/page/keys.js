// The table of keys, and the chosen key, which is kept in the page's address.

import { $, empty, html, note, pill, show } from "./dom.js";
import { whole } from "./format.js";

export const KEYS_A_PAGE = 10;

// The key stays percent-encoded, since its bytes need not be text.
export const chosenKey = () => location.search.match(/[?&]key=([^&]*)/)?.[1] ?? null;

export function keyLink({ key, query }) {
  return query === null ? "(no key)" : html("a", { href: `?key=${query}`, class: "key" }, key || "(empty)");
}

export function showKeys(task, page, offset) {
  const row = (tag, id, cells) => html("tr", { "data-id": id }, ...cells.map((cell) => html(tag, "", cell)));
  const rows = page.keys.map((about) => {
    const name = html("span", "", keyLink(about), " ", about.bad && pill("doing badly", "bad"));
    const scores = task.keyScores.map(([, field, format]) => format(about[field]));
    const line = row("td", about.query, [name, ...scores, whole(about.rows), whole(about.nodes)]);
    line.ariaCurrent = about.query !== null && about.query === chosenKey();
    return line;
  });
  const head = row("th", "", ["Key", ...task.keyScores.map(([name]) => name), "Rows", "Nodes"]);
  show($("keys"), rows.length ? html("table", "", head, ...rows) : empty("No key to show."));
  show($("keys-note"), `${whole(page.bad)} of ${whole(page.judged)} judged keys are doing badly`);
  show($("keys-about"), `Scores cover each key's latest rows, up to 200, and a key is judged once it has 20. ${task.badKey}`);
  show($("keys-place"), rows.length > 0 && note(`${whole(offset + 1)} to ${whole(offset + rows.length)} of ${whole(page.total)}`));
  $("keys-back").disabled = !offset;
  $("keys-on").disabled = page.next_offset === null;
}
