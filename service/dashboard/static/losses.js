// Loss beside the baseline's: over time, and by the step of a forecast.

import { TINTS, column, dots, line, plain, plot, timeAxis, titled } from "./charts.js";
import { $, all } from "./dom.js";
import { METRICS, number } from "./words.js";

const MOST_POINTS = 100;
const MARKED_EVENTS = 200;
// A point this many times higher than nine in ten others is marked at the top, and does not set the scale.
const OFF_THE_SCALE = 3;

// Neighbouring points pooled, so that the trend shows through the noise.
function pooled(points, metric) {
  const size = Math.ceil(points.length / MOST_POINTS);
  const power = metric === "rmse" ? 2 : 1;
  return Array.from({ length: Math.ceil(points.length / size) }, (_, at) => {
    const group = points.slice(at * size, (at + 1) * size);
    const pool = (key) => {
      const known = column(group, key).filter((value) => value != null);
      const sum = known.reduce((total, value) => total + value ** power, 0);
      return known.length ? (sum / known.length) ** (1 / power) : null;
    };
    return { ...group.at(-1), loss: pool("loss"), baseline_loss: pool("baseline_loss") };
  });
}

function ceiling(points) {
  const heights = points.map((point) => Math.max(point.loss, point.baseline_loss)).sort((a, b) => a - b);
  const usual = heights[Math.floor(0.9 * (heights.length - 1))];
  return 1.12 * heights.findLast((height) => height <= OFF_THE_SCALE * usual) || 1.12 * heights.at(-1) || 1;
}

function rule(x, color) {
  return {
    type: "line",
    x0: x,
    x1: x,
    yref: "paper",
    y0: 0,
    y1: 1,
    opacity: 0.5,
    line: { color, width: 1, dash: "dot" },
  };
}

// `marks` are [name, tint, symbol, events], each event with a `row` and a `text`.
function drawCurves(id, allPoints, metric, marks = []) {
  const points = allPoints.filter((point) => point.loss != null);
  const { x, xaxis } = timeAxis(points);
  const top = ceiling(points);
  const atTop = (name, tint, symbol, events) => {
    const places = events.map(({ row }) => x.at(points.findIndex((point) => point.row >= row)));
    const trace = dots(places, Array(places.length).fill(top), name, tint, 9);
    return { ...trace, marker: { ...trace.marker, symbol }, text: column(events, "text"), hoverinfo: "text" };
  };
  const beyond = points
    .filter((point) => point.loss > top)
    .map(({ row, loss }) => ({ row, text: `off the scale: ${number(loss)}` }));
  const events = points.length ? marks.map((each) => atTop(...each)) : [];
  const shapes = events.flatMap(({ x: places, marker: { color } }) => places.map((at) => rule(at, color)));
  const traces = [
    line(x, column(points, "loss"), "model", TINTS.model),
    line(x, column(points, "baseline_loss"), "baseline", TINTS.baseline, { width: 1.5 }),
    ...events,
    atTop("off the scale", TINTS.warning, "triangle-up", beyond),
  ];
  plot(id, traces, { shapes, xaxis, yaxis: titled(METRICS[metric], { range: [0, top] }) });
}

export const drawErrors = (points, metric) => drawCurves("errors", points, metric);

function describeSwap({ version, cause, added, removed }) {
  const lines = (sign, subnets) => subnets.slice(0, 6).map((subnet) => `${sign} ${plain(subnet.asks)}`);
  return [`version ${version}, ${cause}`, ...lines("+", added), ...lines("−", removed)].join("<br>");
}

export function drawLosses(losses, versions, drifts, metric) {
  // These change no subnet, and would crowd the first rows with marks.
  const swaps = versions.filter(({ cause }) => !["rescaled", "created", "imported"].includes(cause));
  const described = (events, describe) =>
    events.slice(-MARKED_EVENTS).map((event) => ({ row: event.row, text: describe(event) }));
  drawCurves("losses", pooled(losses, metric), metric, [
    ["swap", TINTS.swap, "triangle-down", described(swaps, describeSwap)],
    ["drift", TINTS.warning, "diamond", described(drifts, () => "drift")],
  ]);
}

export function drawHorizons({ forecast, task, streams }) {
  const steps = forecast?.by_horizon.filter((step) => step.mae != null) ?? [];
  for (const card of all(".horizons")) card.hidden = steps.length === 0;
  if (steps.length === 0) return;
  const x = column(steps, "horizon");
  const xaxis = titled("steps ahead", { tickformat: "d", ...(x.length <= 16 && { dtick: 1 }) });
  const errors = [
    line(x, column(steps, "mae"), "model", TINTS.model),
    line(x, column(steps, "baseline_mae"), "baseline", TINTS.baseline, { width: 1.5 }),
  ];
  plot("step-errors", errors, { xaxis, yaxis: titled("MAE", { rangemode: "tozero" }) });
  $("step-errors-note").textContent =
    `${streams > 1 ? "Of all streams. " : ""}${forecast.origin} ${forecast.baseline}`;
  const isClasses = task === "classification";
  const hits = isClasses ? "accuracy" : "coverage";
  const reference = isClasses
    ? line(
        x,
        steps.map((step) => 1 - step.baseline_mae),
        "baseline",
        TINTS.baseline,
        { width: 1.5 },
      )
    : {
        ...line(x, Array(x.length).fill(0.9), "promised", TINTS.baseline, { width: 1.5, dash: "dot" }),
        mode: "lines",
      };
  $("step-hits-title").textContent = isClasses ? "Accuracy by step" : "Coverage by step";
  $("step-hits-note").textContent = isClasses
    ? "The share of those forecasts whose likeliest class was right."
    : "The share of labels inside the 90% interval of those forecasts.";
  const yaxis = { range: [0, 1.04], tickformat: ".0%", hoverformat: ".1%" };
  plot("step-hits", [line(x, column(steps, hits), hits, TINTS.model), reference], { xaxis, yaxis });
}
