// What all charts share. They hold still, so that a swipe over one scrolls the page.

import { $ } from "./dom.js";
import { isDate, short } from "./words.js";

// These show on a light page, a dark one and paper. The style sheet colours the text and the grid.
export const TINTS = {
  model: "#12a37f",
  band: "rgba(18, 163, 127, 0.17)",
  label: "#5a82e0",
  baseline: "#8f9b96",
  swap: "#8b78ea",
  warning: "#e5693a",
};

export const column = (rows, key) => rows.map((row) => row[key]);

// Plotly reads a few tags, links among them, in any text.
export const plain = (text) => short(String(text), 60).replaceAll("&", "&amp;").replaceAll("<", "&lt;");

export const titled = (text, axis = {}) => ({
  title: { text: plain(text), standoff: 8, font: { size: 12 } },
  ...axis,
});

// Where rows go along the bottom: by their times if those only rise, or else by their numbers.
export function timeAxis(rows) {
  const isTimed = rows.every((row, at) => row.time != null && (at === 0 || row.time >= rows[at - 1].time));
  const x = column(rows, isTimed ? "time" : "row");
  const ends = x.at(-1) > x[0] ? { range: [x[0], x.at(-1)] } : {};
  if (isTimed) return { x, xaxis: { ...ends, type: x.every(isDate) ? "date" : "linear" } };
  return {
    x,
    xaxis: { ...ends, type: "linear", tickformat: ",d", tickprefix: "row ", showtickprefix: "first" },
  };
}

export function band(x, lower, upper, name, fillcolor = TINTS.band) {
  const edge = { x, mode: "lines", line: { width: 0 }, hoverinfo: "skip" };
  return [
    { ...edge, y: lower, showlegend: false },
    { ...edge, y: upper, name, fill: "tonexty", fillcolor },
  ];
}

export function line(x, y, name, tint, style = {}) {
  const mode = x.length <= 16 ? "lines+markers" : "lines";
  return { x, y, name, mode, marker: { size: 5 }, line: { color: tint, width: 2.25, ...style } };
}

export function dots(x, y, name, tint, size = 5) {
  return {
    x,
    y,
    name,
    mode: "markers",
    cliponaxis: false,
    marker: { color: tint, size, opacity: 0.85, line: { width: 0 } },
  };
}

const resizer = new ResizeObserver((changes) => {
  for (const { target, contentRect } of changes) {
    const width = Math.round(contentRect.width);
    if (width && width !== target.layout?.width && !matchMedia("print").matches) {
      Plotly.relayout(target, { width }).then(makeScalable);
    }
  }
});

// Paper is laid out with no time to draw again, so there the picture is scaled.
function makeScalable(chart) {
  for (const layer of chart.querySelectorAll(".main-svg")) {
    layer.setAttribute("viewBox", `0 0 ${chart.layout.width} ${chart.layout.height}`);
  }
}

export function plot(id, traces, { xaxis, yaxis, empty = "No labelled rows yet", ...layout }) {
  const chart = $(id);
  if (!chart.clientWidth) return;
  const isEmpty = traces.every((trace) => trace.x.length === 0);
  const axis = {
    visible: !isEmpty,
    fixedrange: true,
    zeroline: false,
    automargin: true,
    ticklabelstandoff: 5,
  };
  const common = {
    width: chart.clientWidth,
    height: chart.clientHeight,
    margin: { l: 44, r: 10, t: 26, b: 26 },
    font: { family: getComputedStyle(document.body).fontFamily, size: 12 },
    paper_bgcolor: "transparent",
    plot_bgcolor: "transparent",
    dragmode: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: "#1b2421", bordercolor: "#1b2421", font: { color: "#ffffff" } },
    legend: { orientation: "h", x: 0, y: 1.02, yanchor: "bottom", traceorder: "normal", itemclick: false },
    showlegend: true,
    annotations: isEmpty ? [{ text: empty, showarrow: false, xref: "paper", yref: "paper" }] : [],
    xaxis: { ...axis, showgrid: false, spikethickness: 1, spikecolor: TINTS.baseline, ...xaxis },
    yaxis: { ...axis, exponentformat: "SI", hoverformat: ".4~g", ...yaxis },
  };
  // Afresh, since `react` can misplace the title of an axis.
  Plotly.newPlot(chart, traces, { ...common, ...layout }, { displayModeBar: false }).then(makeScalable);
  resizer.observe(chart);
}
