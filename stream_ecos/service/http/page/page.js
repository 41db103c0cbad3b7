// Polls the daemon, and redraws the page from what it last said.

import { $ } from "./dom.js";
import { chosenKey, KEYS_A_PAGE, showKeys } from "./keys.js";
import { showModel } from "./model.js";
import { showProblems, showStatus } from "./status.js";
import { TASKS } from "./tasks.js";

const STATUS_EVERY_MS = 1000;
const DETAILS_EVERY_MS = 4000;

const seen = { status: null, failure: null, model: null };
const chosen = { span: "recent", offset: 0 };

// The answer's JSON and its HTTP status as `code`, which is 0 if no answer came.
async function ask(route) {
  // `fetch` refuses addresses that hold a password, as this page's own may.
  const address = new URL(route, location.origin + location.pathname);
  let code = 0;
  try {
    const response = await fetch(address, { signal: AbortSignal.timeout(10000) });
    code = response.status;
    return { ...(await response.json()), code };
  } catch {
    return { code, error: code ? `its answer had the status ${code}` : "the daemon does not answer" };
  }
}

function failureOf({ code, error }) {
  if (code === 401 || code === 403) {
    const cure = code === 401 ? "Reload this page, and give the daemon's `http.token` as the password." : `It says: ${error}.`;
    return { state: "refused", cause: `The daemon refused this page${code === 401 ? "'s token" : ""}.`, cure, final: true };
  }
  if (code) return { state: "no figures", cause: `The daemon gave no figures: ${error}.`, cure: "This page keeps trying." };
  const cure = "Check that it is running, and read the last line of its log. This page keeps trying.";
  return { state: "no answer", cause: "The daemon does not answer.", cure };
}

function draw() {
  showProblems(seen.status, seen.failure);
  document.querySelector("main").hidden = !seen.status;
  if (seen.status) showStatus(seen.status, chosen.span);
}

function drawModel() {
  if (seen.model) showModel(TASKS[seen.status.task], seen.status, seen.model);
}

async function refreshStatus() {
  const answer = await ask("status");
  Object.assign(seen, answer.error ? { failure: failureOf(answer) } : { failure: null, status: answer });
  draw();
}

async function refreshModel() {
  const key = chosenKey();
  const answer = await ask(key === null ? "model" : `model?key=${key}`);
  if (key !== chosenKey()) return;
  seen.model = answer;
  drawModel();
}

async function refreshKeys() {
  const { offset } = chosen;
  const page = await ask(`keys?limit=${KEYS_A_PAGE}&offset=${offset}`);
  if (!page.error && offset === chosen.offset) showKeys(TASKS[seen.status.task], page, offset);
}

async function refreshDetails() {
  if (seen.status && !seen.failure) await Promise.all([seen.status.per_key && refreshKeys(), refreshModel()]);
}

// A refusal ends the polling, or the browser would ask for the password every second.
async function keep(refresh, milliseconds) {
  if (seen.failure?.final) return;
  try {
    if (!document.hidden) await refresh();
  } finally {
    setTimeout(keep, milliseconds, refresh, milliseconds);
  }
}

function choose(search) {
  history.pushState(null, "", search || location.pathname);
  refreshDetails();
  $("model").scrollIntoView({ block: "nearest" });
}

for (const button of document.querySelectorAll("[data-span]")) {
  button.onclick = () => {
    chosen.span = button.dataset.span;
    for (const other of button.parentNode.children) other.ariaPressed = other === button;
    draw();
  };
}
for (const [id, step] of [["keys-back", -KEYS_A_PAGE], ["keys-on", KEYS_A_PAGE]]) {
  $(id).onclick = () => {
    chosen.offset = Math.max(0, chosen.offset + step);
    refreshKeys();
  };
}
$("key").onchange = ({ target }) => choose(target.value && `?key=${encodeURIComponent(target.value)}`);
addEventListener("click", (event) => {
  if (!event.target.matches("a.key") || event.ctrlKey || event.metaKey) return;
  event.preventDefault();
  choose(event.target.search);
});
addEventListener("popstate", refreshDetails);
addEventListener("resize", () => (draw(), drawModel()));
await keep(refreshStatus, STATUS_EVERY_MS);
keep(refreshDetails, DETAILS_EVERY_MS);
