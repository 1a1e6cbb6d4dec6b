// From a file to a new model: see how it is read, choose the columns' jobs, and learn it.

import { linkTo } from "./address.js";
import { $, fill, fillLines, fillTable, html, offer, say } from "./dom.js";
import { ask, pathOf, token } from "./server.js";
import { count, short } from "./words.js";

// The values of these menus are JSON.
const FURTHER_SETTINGS = ["day_first", "decimal", "task", "ordered"];
const ROLES = [
  ["", "input"],
  ["past", "known afterwards"],
  ["category", "category"],
  ["ignore", "ignore"],
];
const INVITATION = $("drop-title").textContent;

const form = $("choices").elements;
let [file, roles, takenNames] = [null, new Map(), []];
// Only the newest reading of the file counts.
let reading = new AbortController();

function chosenSettings() {
  const time = [form.time.value, form.hour.value].filter(Boolean);
  const jobs = [form.target.value, form.stream.value, ...time];
  const further = FURTHER_SETTINGS.filter((key) => form[key].value).map((key) => [
    key,
    JSON.parse(form[key].value),
  ]);
  const columns = Object.fromEntries([...roles].filter(([name, role]) => role && !jobs.includes(name)));
  return {
    target: form.target.value,
    time,
    stream: form.stream.value || null,
    columns,
    ...Object.fromEntries(further),
  };
}

function offerColumns({ columns, settings }) {
  const options = columns.map((name) => [name, name]);
  offer(form.target, options, settings.target);
  const wanted = { time: settings.time[0], hour: settings.time[1], stream: settings.stream };
  for (const [key, name] of Object.entries(wanted))
    offer(form[key], [["", "(none)"], ...options], name ?? "");
}

function drawHead({ columns, head, settings }) {
  const jobs = new Map([
    [settings.target, "target"],
    [settings.stream, "stream"],
    ...settings.time.map((name) => [name, "time"]),
  ]);
  const role = (name) => {
    if (jobs.has(name)) return html("span", { class: "badge live" }, jobs.get(name));
    const menu = html("select", { "data-column": name, "aria-label": `Use of ${name}` });
    offer(menu, ROLES, roles.get(name));
    return menu;
  };
  fillTable(
    $("head"),
    columns.map((name) => [[html("b", {}, name), role(name)]]),
    head.map((row) => row.map((cell) => short(cell, 40))),
  );
}

function drawReading({ inferred = [], rejected = [], rows_rejected, error }) {
  const skipped = rows_rejected
    ? [`${count(rows_rejected, "row")} will be left out:`, ...rejected.map((each) => each.error)]
    : [];
  const item = (kind) => (line) => html("li", { class: kind }, line);
  fill($("reading"), [...inferred.map(item("")), ...[...skipped, error].filter(Boolean).map(item("bad"))]);
  $("teach").disabled = Boolean(error);
}

// Without settings, the server suggests some.
async function read(settings) {
  reading.abort();
  const { signal } = (reading = new AbortController());
  $("teach").disabled = true;
  try {
    const query = { settings: settings && JSON.stringify(settings) };
    const preview = await ask("preview", { method: "POST", query, body: file, signal });
    if (!settings) offerColumns(preview);
    drawHead(preview);
    drawReading(preview);
    showChoices(file.name);
  } catch (error) {
    if (signal.aborted) return;
    if (settings) return drawReading({ error: error.message });
    say($("failure"), `Could not read ${file.name}: ${error.message}.`);
    showChoices(null);
  }
}

function showChoices(fileName) {
  $("choices").hidden = !fileName;
  $("start").classList.toggle("has-file", Boolean(fileName));
  $("drop-title").textContent = fileName ?? INVITATION;
}

function take(chosen) {
  if (!chosen) return;
  [file, roles] = [chosen, new Map()];
  say($("failure"), "");
  showChoices(null);
  $("choices").reset();
  $("upload").value = "";
  $("drop-title").textContent = `Reading ${file.name}…`;
  const stem = file.name.replace(/(?<=.)\.[^.]*$/, "").slice(0, 60);
  form.model.value = stem;
  for (let copy = 2; takenNames.includes(form.model.value); copy++) form.model.value = `${stem}-${copy}`;
  read(null);
}

async function teach() {
  const [name, settings] = [form.model.value.trim(), chosenSettings()];
  // A PUT would accept a model that has the same settings, and the file would be added to that.
  const { models } = await ask("models");
  if (models.some((model) => model.name === name))
    throw new Error(`there is a model “${name}” already: choose another name`);
  await ask(pathOf(name), { method: "PUT", body: settings });
  await ask(pathOf(name, "/learn"), { method: "POST", query: { on_error: "skip" }, body: file }).catch(
    async (error) => {
      // A refusal has changed nothing, so the model is empty.
      if (error.status < 500) await ask(pathOf(name), { method: "DELETE" });
      throw error;
    },
  );
  showChoices(null);
  location.hash = linkTo(
    { model: name, tab: settings.time.length ? "forecast" : null },
    new URLSearchParams(),
  );
}

export function drawStart(names, mayWrite) {
  takenNames = names;
  $("welcome").textContent = names.length ? "A new model" : "No model yet";
  $("drop").hidden = !mayWrite;
  const access = `--url ${new URL(".", location).href}${token.get() ? " --token WRITE_TOKEN" : ""}`;
  const steps = `livegraft sample sales\nlivegraft learn kiosk sales.csv --target Sold --time Date ${access}`;
  fill($("first-steps"), [new Text(steps)]);
}

$("upload").onchange = () => take($("upload").files[0]);
$("choices").onchange = ({ target }) => {
  if (target.dataset.column) roles.set(target.dataset.column, target.value);
  if (target !== form.model) read(chosenSettings());
};
$("choices").onsubmit = async (event) => {
  event.preventDefault();
  const label = $("teach").textContent;
  Object.assign($("teach"), { disabled: true, textContent: "Learning…" });
  await teach().catch((error) => fillLines($("reading"), [error.message], "bad"));
  Object.assign($("teach"), { disabled: false, textContent: label });
};

// A file may be dropped anywhere. The browser would otherwise leave the page to show it.
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      $("drop").classList.toggle("over", event.type === "dragover");
      if (event.type === "drop" && $("drop").checkVisibility()) take(event.dataTransfer.files[0]);
    };
