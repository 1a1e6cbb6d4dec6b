// Keeps the page in step with the server. It polls, which needs no watcher's slot and resumes by itself.

import { RECENT_ROWS, drawLosses, drawPredictions, offerStreams } from "./charts.js";
import { $, offer } from "./dom.js";
import { drawFigures, quality } from "./figures.js";
import { drawGenome } from "./genome.js";
import { drawNetwork } from "./network.js";
import { drawVersions } from "./versions.js";
import { count, whole } from "./words.js";

const POLL_MILLISECONDS = 1000;
const PATIENCE_MILLISECONDS = 30000;
const EVENTS_PER_PAGE = 500;
const KEPT_EVENTS = 2000;
const OFFERED_STREAMS = 500;
const TOKEN_KEY = "livegraft-token";

// What is known of the model on show. `drawn` has the state at which each part was last fetched.
let view = { name: null };
let mayWrite = null;
let wake = () => {};

async function ask(path, method = "GET", body = undefined) {
  const token = sessionStorage.getItem(TOKEN_KEY);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const response = await fetch(`v1/${path}`, { method, headers, signal, body: JSON.stringify(body) }).catch(
    () => {
      throw new Error("The server does not answer. Trying again…");
    },
  );
  if (response.ok) return response.json();
  const { error } = await response.json().catch(() => ({ error: `The server answered ${response.status}.` }));
  throw Object.assign(new Error(error), { status: response.status });
}

const askModel = (route, ...rest) => ask(`models/${encodeURIComponent(view.name)}${route}`, ...rest);

function show(screen) {
  for (const id of ["sign-in", "empty", "model"]) $(id).hidden = id !== screen;
  for (const id of ["models", "subject", "state"]) $(id).hidden = screen !== "model";
  $("freeze").hidden = screen !== "model" || !mayWrite;
}

function complain(message) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
}

function drawStatus(model) {
  const { evolver } = model;
  document.title = `${model.name} · livegraft`;
  $("subject").textContent = `predicts ${model.target}`;
  $("state").textContent = `evolver ${evolver.state}`;
  $("state").className = evolver.state;
  $("freeze").textContent = model.frozen ? "Unfreeze" : "Freeze";
  $("freeze").onclick = () => act("", "PATCH", { frozen: !model.frozen });
  drawFigures([
    ...quality(model.metrics, "Recent"),
    [
      "Rows learned",
      whole(model.rows_learned),
      `${count(model.streams, "stream")}, ${whole(model.pending)} awaiting a label`,
    ],
    ["Version", whole(model.version), `${count(evolver.candidates, "candidate")} tried`],
  ]);
}

async function readEvents() {
  for (;;) {
    const { events } = await askModel(
      `/events?after=${view.events.at(-1)?.id ?? 0}&limit=${EVENTS_PER_PAGE}`,
    );
    // A spec can be large, and the page shows only those of the live subnets.
    for (const { added = [], removed = [] } of events)
      [...added, ...removed].forEach((each) => delete each.spec);
    view.events = [...view.events, ...events].slice(-KEPT_EVENTS);
    if (events.length === 0) return;
  }
}

async function drawModel(model) {
  const { name, target, ordered, version } = model;
  const metric = model.task === "classification" ? "log_loss" : "rmse";
  const whenChanged = async (part, state, draw) => {
    if (view.drawn[part] === String(state)) return;
    await draw();
    view.drawn[part] = String(state);
  };
  await whenChanged("streams", model.streams, async () => {
    const { streams } =
      model.streams > 1 ? await askModel(`/streams?limit=${OFFERED_STREAMS}`) : { streams: [] };
    view.streams = streams.map((each) => each.stream);
  });
  const stream = offerStreams(view.streams, model.rows_learned / model.streams);
  await whenChanged("rows", [version, model.rows_learned, stream], async () => {
    const query = new URLSearchParams({ limit: RECENT_ROWS, ...(stream !== null && { stream }) });
    const [recent, network] = await Promise.all([
      askModel(`/recent?${query}`),
      askModel("/network"),
      readEvents(),
    ]);
    drawPredictions(name, recent.rows, { target, metric, ordered });
    drawLosses(name, recent, view.events, metric);
    drawNetwork(name, network, target);
  });
  await whenChanged("versions", version, async () => {
    drawVersions((await askModel("/versions")).versions, view.events, mayWrite);
  });
  // A genome under the pointer is being read, so it holds still.
  if (!$("genome").matches(":hover")) {
    await whenChanged("genome", model.evolver.rounds, async () => drawGenome(await askModel("/population")));
  }
}

async function refresh() {
  mayWrite ??= (await ask("access")).write;
  const { models } = await ask("models");
  const wanted = new URLSearchParams(location.hash.slice(1)).get("model");
  const name = offer(
    $("models"),
    models.map((model) => [model.name, model.name]),
    wanted ?? view.name,
  );
  const model = models.find((each) => each.name === name);
  // Counts that go back are those of another model, made under the same name.
  const isOther =
    !model || name !== view.name || model.version < view.version || model.rows_learned < view.rows;
  if (isOther) view = { name, events: [], drawn: {} };
  show(model ? "model" : "empty");
  if (!model) return;
  Object.assign(view, { version: model.version, rows: model.rows_learned });
  drawStatus(model);
  await drawModel(model);
}

async function act(route, method, body) {
  await askModel(route, method, body).catch((error) => alert(error.message));
  wake();
}

function askForToken(error) {
  complain(sessionStorage.getItem(TOKEN_KEY) ? `Not signed in: ${error.message}.` : "");
  sessionStorage.removeItem(TOKEN_KEY);
  [mayWrite, view] = [null, { name: null }];
  show("sign-in");
  $("token").focus();
  return new Promise((resolve) => {
    $("sign-in").onsubmit = (event) => {
      event.preventDefault();
      sessionStorage.setItem(TOKEN_KEY, $("token").value.trim());
      $("sign-in").reset();
      resolve();
    };
  });
}

$("first-steps").textContent = [
  "livegraft sample sales",
  `livegraft learn kiosk sales.csv --target Sold --time Date --url ${new URL(".", location).href}`,
].join("\n");
$("models").onchange = () => (location.hash = new URLSearchParams({ model: $("models").value }));
$("versions").onclick = ({ target }) => {
  const version = target.dataset.version;
  if (version && confirm(`Bring back the subnets of version ${version}?`)) {
    act("/rollback", "POST", { version: Number(version) });
  }
};
onhashchange = $("streams").onchange = document.onvisibilitychange = () => wake();
matchMedia("(prefers-color-scheme: dark)").onchange = () => (view.drawn = {});

for (;;) {
  const pause = new Promise((resolve) => (wake = resolve));
  try {
    if (!document.hidden) await refresh();
    complain("");
  } catch (error) {
    if (error.status === 401) {
      await askForToken(error);
      continue;
    }
    complain(error.message);
  }
  setTimeout(wake, POLL_MILLISECONDS);
  await pause;
}
