// Fills the page once, from the results of a backtest that it holds.

import { drawLosses, drawPredictions, offerStreams } from "./charts.js";
import { $, fill, html } from "./dom.js";
import { drawFigures, quality } from "./figures.js";
import { drawGenome } from "./genome.js";
import { drawNetwork } from "./network.js";
import { drawVersions } from "./versions.js";
import { against, count, number, whole } from "./words.js";

const { file, target, ordered, inferred, summary, events, recent, streams, network, population } = JSON.parse(
  $("results").text,
);
const { forecast, metric } = summary;
const rowsOfStream = new Map(streams);

const figures = [
  ...quality(summary, "Backtest"),
  ["Rows predicted", whole(summary.rows), "without seeing their labels"],
  ["Evolved swaps", whole(summary.swaps), `from ${count(summary.candidates, "candidate")}`],
];
if (forecast) {
  const name = `Forecast MAE, ${count(forecast.by_horizon.length, "step")}`;
  figures.push([name, number(forecast.mae), against(forecast.mae, forecast.baseline_mae)]);
}

function drawChosenStream() {
  const stream = offerStreams([...rowsOfStream.keys()], streams[0]?.[1].length);
  drawPredictions(file, rowsOfStream.get(stream) ?? recent.rows, { target, metric, ordered });
}

$("streams").onchange = drawChosenStream;
document.title = `${file} · livegraft`;
$("subject").textContent = `Backtest of ${file}, predicting ${target}`;
$("model").hidden = $("file").hidden = false;
fill(
  $("inferred"),
  inferred.map((line) => html("li", {}, line)),
);
drawFigures(figures);
drawChosenStream();
drawLosses(file, recent, events, metric);
drawNetwork(file, network, target);
drawVersions(
  events.filter((event) => event.type === "swap"),
  events,
  false,
);
drawGenome(population);
