// Draws a report, for the live page and for a backtest's file alike.

import { drawClasses } from "./classes.js";
import { drawDrivers } from "./drivers.js";
import { drawFigures } from "./figures.js";
import { drawErrors, drawHorizons } from "./losses.js";
import { drawOddest, drawPredictions } from "./predictions.js";
import { drawStreams } from "./streams.js";
import { metricOf } from "./words.js";

// The second argument is the model's settings.
export function drawReport(report, { ordered, time }) {
  drawFigures(report);
  drawPredictions(report, ordered !== false);
  drawErrors(report.by_time, metricOf(report.task));
  drawClasses(report);
  drawDrivers(report, time);
  drawOddest(report);
  drawHorizons(report);
  drawStreams(report);
}
