// Fills the page from the results of a backtest that it holds.

import { address } from "./address.js";
import { $, all, fillLines } from "./dom.js";
import { drawLosses } from "./losses.js";
import { drawNetwork, drawPopulation } from "./network.js";
import { drawReport } from "./report.js";
import { drawVersions } from "./versions.js";
import { metricOf } from "./words.js";

const LISTED_STREAMS = 100;

const { file, settings, inferred, report, streams, events, losses, network, population } = JSON.parse(
  $("results").text,
);
const ofStream = new Map(streams.map((own) => [own.stream, own]));
const ofType = (type) => events.filter((event) => event.type === type);

function draw() {
  const search = (address().get("search") ?? "").toLowerCase();
  const found = report.by_stream.filter(({ stream }) => stream.toLowerCase().includes(search));
  const own = ofStream.get(address().get("stream"));
  const listed = { by_stream: found.slice(0, LISTED_STREAMS), streams_found: found.length };
  drawReport({ ...report, ...(own && { by_class: [], ...own }), ...listed }, settings);
  drawNetwork(file, network, report.target);
  drawVersions(ofType("swap"), metricOf(report.task), null);
  drawPopulation(population);
}

document.title = `${file} · livegraft`;
$("subject").textContent = `Backtest of ${file}, predicting ${report.target}`;
for (const card of all("[data-live]")) card.remove();
$("model").hidden = $("file").hidden = false;
fillLines($("inferred"), inferred);
draw();
drawLosses(losses, ofType("swap"), ofType("drift"), metricOf(report.task));
onhashchange = draw;
