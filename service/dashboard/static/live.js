// Keeps the page in step with the server and the address. It polls, which needs no watcher's slot and resumes by itself.

import { address, amend, linkTo } from "./address.js";
import { $, all, fill, html, offer, say } from "./dom.js";
import { drawModel } from "./model.js";
import { ask, token } from "./server.js";
import { drawStart } from "./start.js";
import { View } from "./view.js";

const POLL_MILLISECONDS = 1000;
const SCREENS = ["sign-in", "absent", "start", "model"];

let view = new View(null);
let mayWrite = null;
// Counts the changes of address, so that a refresh can tell that it has been overtaken.
let moves = 0;
let wake = () => {};

function show(screen) {
  for (const id of SCREENS) $(id).hidden = id !== screen;
  const isSignedIn = mayWrite !== null;
  $("models").hidden = !isSignedIn || $("models").length <= 1;
  $("new").hidden = !mayWrite || screen === "start";
  $("read-only").hidden = mayWrite !== false;
  $("sign-out").hidden = !isSignedIn || !token.get();
  if (screen !== "model") $("subject").textContent = "";
}

function showAbsent(title, reason) {
  fill($("absent"), [html("h2", {}, title), html("p", {}, reason)]);
  show("absent");
}

// Nothing of the model before stays on the page, least of all its buttons.
function open(name) {
  view.interrupt();
  view = new View(name, () => wake());
  for (const part of all("#versions, #batches, #added, #question")) part.replaceChildren();
  $("model").classList.add("loading");
  say($("failure"), "");
  show(null);
}

function offerModels(names, wanted) {
  const options = [["", "Choose a model"], ...names.map((name) => [name, name])];
  offer($("models"), options, names.includes(wanted) ? wanted : "");
  $("models").options[0].hidden = true;
}

async function refresh() {
  const began = moves;
  mayWrite ??= (await ask("access")).write;
  const { models, damaged = [] } = await ask("models");
  if (began !== moves) return;
  const [names, name] = [[...models, ...damaged].map((model) => model.name), address().get("model")];
  const isNew = address().has("new") && mayWrite;
  if (name === null && names.length && !isNew && $("choices").hidden)
    return amend({ model: names[0], new: null });
  offerModels(names, name);
  document.title = name === null ? "livegraft" : `${name} · livegraft`;
  const [model, damage] = [models, damaged].map((list) => list.find((each) => each.name === name));
  if (name === null) {
    drawStart(names, mayWrite);
    show("start");
  } else if (damage) showAbsent(`The model “${name}” is damaged`, damage.error);
  else if (!model) showAbsent(`There is no model “${name}”`, "It may have been deleted.");
  else await showModel(model);
}

async function showModel(model) {
  // Counts that go back are those of another model, made under the same name.
  if (model.version < view.version || model.last_batch < view.lastBatch) open(model.name);
  Object.assign(view, { version: model.version, lastBatch: model.last_batch });
  if (view.lostStream !== address().get("stream")) show("model");
  $("subject").textContent = `predicts ${model.target}`;
  try {
    await drawModel(view, model, mayWrite);
  } catch (error) {
    if (!error.isOfStream) throw error;
    view.lostStream = address().get("stream");
    const back = html("a", { href: linkTo({ stream: null }) }, "Show all streams");
    return showAbsent(`“${model.name}” has no stream “${view.lostStream}”`, back);
  }
  view.lostStream = undefined;
  $("model").classList.remove("loading");
}

function askForToken(error) {
  say($("trouble"), token.get() ? `Not signed in: ${error.message}.` : "");
  token.drop();
  mayWrite = null;
  open(address().get("model"));
  show("sign-in");
  $("token").focus();
  return new Promise((resolve) => {
    $("sign-in").onsubmit = (event) => {
      event.preventDefault();
      token.set($("token").value.trim());
      $("sign-in").reset();
      resolve();
    };
  });
}

onhashchange = () => {
  moves += 1;
  view.interrupt();
  if (address().get("model") !== view.name && mayWrite !== null) open(address().get("model"));
  wake();
};
document.onvisibilitychange = () => wake();
$("models").onchange = () =>
  (location.hash = linkTo({ model: $("models").value, tab: address().get("tab") }, new URLSearchParams()));
$("new").onclick = () => (location.hash = "new");
$("sign-out").onclick = () => {
  token.drop();
  location.reload();
};
$("tabs").hidden = $("evolver").hidden = false;
open(address().get("model"));

for (;;) {
  const [pause, began] = [new Promise((resolve) => (wake = resolve)), moves];
  try {
    if (!document.hidden) await refresh();
    say($("trouble"), "");
  } catch (error) {
    if (error.status === 401) {
      await askForToken(error);
      continue;
    }
    if (began === moves) say($("trouble"), `The page is out of date: ${error.message}. It keeps trying.`);
  }
  setTimeout(wake, POLL_MILLISECONDS);
  await pause;
}
