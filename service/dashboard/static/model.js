// One model's page: the state of its search, and the tab that the address names.

import { address, linkTo } from "./address.js";
import { drawBatches } from "./batches.js";
import { $, all, confirmed, fill, html } from "./dom.js";
import { drawForecast } from "./forecast.js";
import { drawLosses } from "./losses.js";
import { drawNetwork, drawPopulation } from "./network.js";
import { drawReport } from "./report.js";
import { drawVersions } from "./versions.js";
import { drawWhatIf } from "./what_if.js";
import { count, metricOf, percent, short } from "./words.js";

const EVENTS_A_PAGE = 500;
const KEPT_EVENTS = 2000;
const TABS = {
  overview: "Overview",
  forecast: "Forecast",
  "what-if": "What if",
  data: "Data",
  network: "Network",
};
const STATES = { searching: "Searching", idle: "Search finished", frozen: "Frozen", off: "Search off" };

function drawTabs(model) {
  const tabs = Object.keys(TABS).filter((tab) => tab !== "forecast" || model.ordered !== false);
  const chosen = tabs.find((tab) => tab === address().get("tab")) ?? tabs[0];
  const link = (tab) => html("a", { href: linkTo({ tab }), "aria-current": tab === chosen }, TABS[tab]);
  fill($("tabs"), tabs.map(link));
  for (const part of all("[data-tabs]")) part.classList.toggle("away", !part.dataset.tabs.includes(chosen));
  return chosen;
}

// Keeps only what the page shows: a swap's event can hold large specs.
async function readEvents(view) {
  for (;;) {
    const { events } = await view.ask("/events", { query: { after: view.lastEvent, limit: EVENTS_A_PAGE } });
    if (events.length === 0) return;
    const briefs = events.map(({ type, time, row, error, cause, added }) => {
      return { type, time, row, error, find: cause === "evolved" && added[0]?.asks };
    });
    view.events = [...view.events, ...briefs].slice(-KEPT_EVENTS);
    view.lastEvent = events.at(-1).id;
  }
}

function drawEvolver(view, model, mayWrite) {
  const { evolver, relearning, frozen } = model;
  const isFailing = evolver.failures > 0 && !frozen;
  const latest = (key) => view.events.findLast((event) => event[key])?.[key];
  $("state").className = isFailing ? "failing" : relearning ? "searching" : evolver.state;
  $("state").textContent = isFailing
    ? "The search is failing"
    : relearning
      ? "Relearning"
      : STATES[evolver.state];
  const facts = [
    isFailing && `${count(evolver.failures, "round")} in a row: ${short(latest("error") ?? "", 200)}`,
    relearning && percent(relearning.rows_done / Math.max(relearning.rows, 1)),
    `version ${model.version}`,
    `${count(model.rows_learned, "row")} learned`,
    model.pending > 0 && `${count(model.pending, "label")} awaited`,
    evolver.candidates > 0 && `${count(evolver.candidates, "candidate")} tried`,
    evolver.state === "searching" && latest("find") && `latest find: ${short(latest("find"), 70)}`,
  ];
  $("progress").textContent = facts.filter(Boolean).join(" · ");
  const verb = frozen ? "Unfreeze" : "Freeze";
  Object.assign($("freeze"), { textContent: verb, hidden: !mayWrite });
  $("freeze").onclick = () =>
    view.act(verb.toLowerCase(), (ask) => ask("", { method: "PATCH", body: { frozen: !frozen } }));
}

async function drawEvolution(view, model, mayWrite) {
  const metric = metricOf(model.task);
  const routes = ["/network", "/versions", "/recent?limit=1", "/population"];
  const [network, { versions }, { losses }, population] = await Promise.all(
    routes.map((route) => view.ask(route)),
  );
  const rollBack = async (version) => {
    if (
      !(await confirmed(`Bring back version ${version} of “${model.name}”, as a new version?`, "Roll back"))
    )
      return;
    await view.act(`roll back to version ${version}`, (ask) =>
      ask("/rollback", { method: "POST", body: { version } }),
    );
  };
  // Earlier events are of another model that had this name.
  const drifts = view.events.filter(({ type, time }) => type === "drift" && time >= versions[0].time);
  drawNetwork(view, network, model.target);
  drawVersions(versions, metric, mayWrite ? rollBack : null);
  drawLosses(losses, versions, drifts, metric);
  // A genome under the pointer is being read, so it holds still.
  if (!$("genome").matches(":hover")) drawPopulation(population);
}

// Forecasts and questions are about one stream: if the address names none, the one with the largest error.
async function reportOfOneStream(view, report) {
  const [first] = report.by_stream;
  if (report.stream !== null || !report.streams) return report;
  const { stream } = first ?? (await view.ask("/streams?limit=1")).streams[0];
  return view.ask("/report", { query: { stream, limit: 1 } });
}

async function drawReportTab(view, model, tab, state) {
  const query = { stream: address().get("stream"), search: address().get("search") };
  await view.update("report", query, state, async () => {
    view.report = await view.ask("/report", { query }).catch((error) => {
      throw Object.assign(error, { isOfStream: error.status === 404 && query.stream !== null });
    });
    view.reports += 1;
  });
  const shown = [location.hash, view.reports, $("model").hidden];
  await view.update("figures", shown, null, () => drawReport(view.report, model));
  if (tab === "overview") return;
  await view.update("one stream", view.reports, null, async () => {
    view.streamReport = await reportOfOneStream(view, view.report);
  });
  const draw = tab === "forecast" ? drawForecast : drawWhatIf;
  const file = [view.future?.name, view.future?.lastModified];
  await view.update(tab, [shown, file], null, () => draw(view, model, view.streamReport));
}

export async function drawModel(view, model, mayWrite) {
  const tab = drawTabs(model);
  const { evolver, ...state } = model;
  drawEvolver(view, model, mayWrite);
  await view.update("events", null, model, () => readEvents(view));
  drawEvolver(view, model, mayWrite);
  if (tab === "network")
    await view.update(tab, location.hash, model, () => drawEvolution(view, model, mayWrite));
  else if (tab === "data")
    await view.update(tab, location.hash, state, () => drawBatches(view, model, mayWrite));
  else await drawReportTab(view, model, tab, state);
}
