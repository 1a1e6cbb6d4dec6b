// The latest predictions beside their labels, and the rows that were hardest to believe.

import { TINTS, band, column, dots, line, plain, plot, timeAxis, titled } from "./charts.js";
import { $, fillTable } from "./dom.js";
import { count, number, percent, whens, whole } from "./words.js";

const SHOWN_ODDEST = 6;

function drawSeries(rows, target) {
  const { x, xaxis } = timeAxis(rows);
  const traces = [
    ...band(x, column(rows, "lower"), column(rows, "upper"), "90% interval"),
    line(x, column(rows, "value"), "predicted", TINTS.model),
    dots(x, column(rows, "label"), "actual", TINTS.label),
  ];
  plot("predictions", traces, { xaxis, yaxis: titled(target) });
}

function drawScatter(rows, target) {
  const [values, labels] = [column(rows, "value"), column(rows, "label")];
  const ends = rows.length ? [Math.min(...values), Math.max(...values)] : [];
  const exact = { ...line(ends, ends, "no error", TINTS.baseline, { width: 1, dash: "dot" }), mode: "lines" };
  const text = rows.map((row) => plain(row.stream ?? `row ${whole(row.row)}`));
  plot("predictions", [{ ...dots(values, labels, "rows", TINTS.label, 6), text }, exact], {
    hovermode: "closest",
    xaxis: titled("predicted", { exponentformat: "SI" }),
    yaxis: titled(target),
  });
}

function drawClasses(rows) {
  const { x, xaxis } = timeAxis(rows);
  const placed = rows.map((row, at) => ({ ...row, x: x[at] }));
  const trace = (name, tint, isRight) => {
    const some = placed.filter((row) => (row.value === row.label) === isRight);
    const text = some.map((row) => `${plain(row.label)}, predicted ${plain(row.value)}`);
    return { ...dots(column(some, "x"), column(some, "probability"), name, tint, 7), text };
  };
  plot("predictions", [trace("right", TINTS.model, true), trace("wrong", TINTS.warning, false)], {
    hovermode: "closest",
    xaxis,
    yaxis: titled("probability of the label", {
      range: [-0.04, 1.04],
      tickformat: ".0%",
      hoverformat: ".1%",
    }),
  });
}

export function drawPredictions({ latest, target, task, stream, streams }, isOrdered) {
  $("predictions-note").textContent = latest.length ? `The last ${count(latest.length, "row")}` : "";
  if (task === "classification") drawClasses(latest);
  else if (isOrdered && (stream !== null || streams <= 1)) drawSeries(latest, target);
  else drawScatter(latest, target);
}

function chance(p) {
  if (p >= 0.1) return percent(p);
  return p > 1e-6 ? `1 in ${whole(Number((1 / p).toPrecision(2)))}` : "under 1 in a million";
}

export function drawOddest({ oddest, task, stream, streams }) {
  const shown = (value) => (task === "classification" ? String(value) : number(value, 4));
  const times = whens(column(oddest, "time"));
  const ifFleet = (cell) => (stream === null && streams > 1 ? [cell] : []);
  fillTable(
    $("oddest"),
    [["Row"], ...ifFleet(["Stream"]), ["Actual", "number"], ["Predicted", "number"], ["Chance", "number"]],
    oddest
      .slice(0, SHOWN_ODDEST)
      .map((row, at) => [
        row.time == null ? whole(row.row) : times[at],
        ...ifFleet(row.stream),
        shown(row.label),
        shown(row.value),
        chance(row.p),
      ]),
  );
}
