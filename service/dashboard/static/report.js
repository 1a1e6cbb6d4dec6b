// Draws a report, for the live page and for a backtest's file alike.

import { drawClasses } from "./classes.js";
import { drawDrivers } from "./drivers.js";
import { drawFigures } from "./figures.js";
import { drawErrors, drawHorizons } from "./losses.js";
import { drawOddest, drawPredictions } from "./predictions.js";
import { drawStreams } from "./streams.js";
import { metricOf } from "./words.js";

export function drawReport(report, isOrdered) {
  drawFigures(report);
  drawPredictions(report, isOrdered);
  drawErrors(report.by_time, metricOf(report.task));
  drawClasses(report);
  drawDrivers(report);
  drawOddest(report);
  drawHorizons(report);
  drawStreams(report);
}
