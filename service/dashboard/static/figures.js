// The row of headline figures. Each is [name, value, note].

import { $, fill, html } from "./dom.js";
import { METRICS, against, number, percent } from "./words.js";

export function quality(metrics, when) {
  if (metrics?.loss == null) return [[`${when} loss`, "–", "no prediction has been scored yet"]];
  return [
    [
      `${when} ${METRICS[metrics.metric]}`,
      number(metrics.loss),
      against(metrics.loss, metrics.baseline_loss),
    ],
    metrics.metric === "rmse"
      ? ["Coverage", percent(metrics.coverage, 1), "of labels fell in the 90% interval"]
      : ["Accuracy", percent(metrics.accuracy, 1), "of labels were the likeliest class"],
  ];
}

export function drawFigures(figures) {
  const tile = ([name, value, note]) =>
    html("div", { class: "card" }, html("dt", {}, name), html("dd", {}, value), html("dd", {}, note));
  fill($("figures"), figures.map(tile));
}
