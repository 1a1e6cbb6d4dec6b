// Predictions against labels, and loss against the baseline.

import { $, offer } from "./dom.js";
import { METRICS, short } from "./words.js";

const SHOWN_ROWS = 96;
// For classes, enough rows that a rare one appears.
export const RECENT_ROWS = 500;
const LOSS_POINTS = 100;
const MARKED_EVENTS = 200;
const ROW_AXIS = { type: "linear", tickformat: ",~f", tickprefix: "row ", showtickprefix: "first" };

const colour = (name) => getComputedStyle(document.body).getPropertyValue(`--${name}`);
const column = (rows, key) => rows.map((row) => row[key]);
// Plotly reads a few tags, links among them, in any text.
const plain = (text) => short(String(text), 70).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

function plot(id, subject, traces, { xaxis, yaxis, ...layout }) {
  const axis = {
    gridcolor: colour("grid"),
    zeroline: false,
    automargin: true,
    exponentformat: "SI",
    ticklabelstandoff: 5,
  };
  const isEmpty = traces.every((trace) => trace.x.length === 0);
  const note = { text: "No labelled rows yet", showarrow: false, xref: "paper", yref: "paper" };
  const common = {
    // While this stays the same, so do the user's zoom and hidden lines.
    uirevision: subject,
    margin: { l: 56, r: 12, t: 24, b: 28 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12, color: colour("quiet") },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    hoverlabel: { bgcolor: colour("card"), bordercolor: colour("line"), font: { color: colour("ink") } },
    legend: { orientation: "h", x: 0, y: 1, yanchor: "bottom", traceorder: "normal" },
    showlegend: true,
    annotations: isEmpty ? [note] : [],
    xaxis: { ...axis, showgrid: false, visible: !isEmpty, ...xaxis },
    yaxis: { ...axis, visible: !isEmpty, ...yaxis },
  };
  Plotly.react($(id), traces, { ...common, ...layout }, { displayModeBar: false, responsive: true });
}

function numberTraces(rows, x, isSeries) {
  const [label, value, lower, upper] = ["label", "value", "lower", "upper"].map((key) => column(rows, key));
  const dots = { mode: "markers", marker: { color: colour("ink"), size: 4.5 } };
  const labels = { x, y: label, name: "label", cliponaxis: false, ...dots };
  const predicted = { x, y: value, name: "predicted", line: { color: colour("accent"), width: 2 } };
  if (isSeries) {
    const edge = { x, mode: "lines", line: { width: 0 }, legendgroup: "interval", hoverinfo: "skip" };
    return [
      { ...edge, y: lower, showlegend: false },
      { ...edge, y: upper, name: "90% interval", fill: "tonexty", fillcolor: colour("band") },
      { ...predicted, mode: "lines" },
      labels,
    ];
  }
  const error_y = {
    array: rows.map((row) => (row.upper ?? row.value) - row.value),
    arrayminus: rows.map((row) => row.value - (row.lower ?? row.value)),
    color: colour("band"),
    thickness: 3,
    width: 0,
  };
  const marker = { color: colour("accent"), size: 5 };
  return [{ ...predicted, name: "predicted, with 90% interval", mode: "markers", marker, error_y }, labels];
}

function classTraces(rows, x) {
  const scored = rows.map((row, at) => ({ ...row, x: x[at] })).filter((row) => row.probability != null);
  const trace = (name, tint, some) => ({
    name,
    x: column(some, "x"),
    y: column(some, "probability"),
    text: some.map((row) => `label ${plain(row.label)}, predicted ${plain(row.value)}`),
    mode: "markers",
    marker: { color: colour(tint), size: 6, opacity: 0.7 },
  });
  return [
    trace(
      "right",
      "accent",
      scored.filter((row) => row.value === row.label),
    ),
    trace(
      "wrong",
      "warning",
      scored.filter((row) => row.value !== row.label),
    ),
  ];
}

// Returns the stream that the menu names, or null for all. At first that is one, if its chart will be full.
export function offerStreams(names, rowsEach) {
  const menu = $("streams");
  const options = [["all", "all streams"], ...names.map((name) => [`=${name}`, short(name, 30)])];
  const wanted = menu.hidden && rowsEach >= SHOWN_ROWS / 2 ? `=${names[0]}` : menu.value;
  const choice = offer(menu, options, wanted);
  menu.hidden = names.length === 0;
  return choice === "all" ? null : choice.slice(1);
}

export function drawPredictions(subject, recentRows, { target, metric, ordered }) {
  const isClasses = metric === "log_loss";
  const rows = isClasses ? recentRows : recentRows.slice(-SHOWN_ROWS);
  const isSeries = ordered !== false && rows.every((row) => row.stream === rows[0].stream);
  const isDated = isSeries && rows.every((row) => typeof row.time === "string");
  const x = column(rows, isDated ? "time" : "row");
  plot(
    "predictions",
    subject + $("streams").value,
    isClasses ? classTraces(rows, x) : numberTraces(rows, x, isSeries),
    {
      hovermode: isClasses ? "closest" : "x unified",
      xaxis: isDated ? { type: "date", range: [x[0], x.at(-1)] } : ROW_AXIS,
      yaxis: isClasses
        ? { title: { text: "probability given to the label" }, range: [-0.04, 1.04], tickformat: ".0%" }
        : { title: { text: plain(target) }, hoverformat: ".5~g" },
    },
  );
}

function marks(events, name, tint, symbol, describe) {
  const line = { color: colour(tint), width: 1, dash: "dot" };
  const rule = ({ row }) => ({
    type: "line",
    x0: row,
    x1: row,
    yref: "paper",
    y0: 0,
    y1: 0.96,
    line,
    opacity: 0.6,
  });
  const trace = {
    name,
    x: column(events, "row"),
    y: events.map(() => 0.97),
    yaxis: "y2",
    cliponaxis: false,
    mode: "markers",
    marker: { color: colour(tint), size: 9, symbol },
    text: events.map(describe),
    hoverinfo: "text",
  };
  return { trace, rules: events.map(rule) };
}

function describeSwap({ version, cause, added, removed }) {
  const lines = (sign, subnets) => subnets.slice(0, 6).map((subnet) => `${sign} ${plain(subnet.asks)}`);
  return [`version ${version}, ${cause}`, ...lines("+", added), ...lines("−", removed)].join("<br>");
}

// Neighbouring points pooled, so that the trend shows through the noise.
function pooled(losses, metric) {
  const size = Math.ceil(losses.length / LOSS_POINTS);
  const power = metric === "rmse" ? 2 : 1;
  const mean = (values) =>
    (values.reduce((sum, value) => sum + value ** power, 0) / values.length) ** (1 / power);
  return Array.from({ length: Math.ceil(losses.length / size) }, (_, at) => {
    const group = losses.slice(at * size, (at + 1) * size);
    const pool = (key) => mean(column(group, key).filter((value) => value != null));
    return { row: group.at(-1).row, loss: pool("loss"), baseline_loss: pool("baseline_loss") };
  });
}

export function drawLosses(subject, recent, events, metric) {
  const losses = pooled(recent.losses, metric);
  // Rescaling changes no subnet, and would crowd the first rows with marks.
  const latest = (type) =>
    events.filter((event) => event.type === type && event.cause !== "rescaled").slice(-MARKED_EVENTS);
  const swaps = marks(latest("swap"), "swap", "swap", "triangle-down", describeSwap);
  const drifts = marks(latest("drift"), "drift", "warning", "diamond", ({ row }) => `drift at row ${row}`);
  const curve = (name, key, line) => ({
    name,
    x: column(losses, "row"),
    y: column(losses, key),
    mode: "lines",
    line,
  });
  const traces = [
    curve("baseline", "baseline_loss", { color: colour("faint"), width: 1.5 }),
    curve("model", "loss", { color: colour("accent"), width: 2.5 }),
    swaps.trace,
    drifts.trace,
  ];
  plot("losses", subject, traces, {
    shapes: [...swaps.rules, ...drifts.rules],
    xaxis: { ...ROW_AXIS, rangemode: "nonnegative" },
    yaxis: { title: { text: METRICS[metric] }, rangemode: "tozero", hoverformat: ".4~g" },
    yaxis2: { overlaying: "y", range: [0, 1], visible: false, fixedrange: true },
  });
}
