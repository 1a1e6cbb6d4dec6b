// How well each class is found.

import { address, amend } from "./address.js";
import { TINTS, column, dots, line, plot, titled } from "./charts.js";
import { $, all, fillTable, html, offer } from "./dom.js";
import { count, number, percent, whole } from "./words.js";

const CONFUSED_CLASSES = 8;

// Of those that have rows. It is the one that accuracy hides.
export const rarest = (classes) => classes.filter((each) => each.rows).toSorted((a, b) => a.rows - b.rows)[0];

const numbers = (...titles) => titles.map((title) => [title, "number"]);

function drawConfusion({ confusion, by_class }) {
  const commonest = [...by_class.keys()].sort((a, b) => by_class[b].rows - by_class[a].rows);
  const shown = commonest.slice(0, CONFUSED_CLASSES);
  const cut = shown.length < commonest.length ? `, for the ${shown.length} commonest` : "";
  $("confusion-note").textContent = `Rows of each class by what was predicted${cut}`;
  const cell = (actual, predicted) => {
    const rows = confusion[actual][predicted];
    const style = `--share: ${percent((0.45 * rows) / Math.max(by_class[actual].rows, 1))}`;
    return html("td", { class: `number ${actual === predicted ? "right" : "wrong"}`, style }, whole(rows));
  };
  const name = (index) => String(by_class[index].class);
  fillTable(
    $("confusion"),
    [["Actual"], ...numbers(...shown.map((index) => `→ ${name(index)}`))],
    shown.map((actual) => [name(actual), ...shown.map((predicted) => cell(actual, predicted))]),
  );
}

function drawThresholds({ thresholds, rows }) {
  const distinct = thresholds.filter((each, at) => each.flagged !== thresholds[at - 1]?.flagged);
  fillTable(
    $("thresholds"),
    [["Flag from"], ...numbers("Flagged", "Caught", "Precision", "Recall")],
    distinct.map((each) => [
      percent(each.threshold),
      whole(each.flagged),
      `${whole(each.caught)} of ${whole(rows)}`,
      percent(each.precision),
      percent(each.recall),
    ]),
  );
}

function drawCalibration({ calibration, class: name }) {
  $("calibration-note").textContent = `Of “${name}”. Larger dots have more rows`;
  const most = Math.max(...column(calibration, "rows"));
  const [x, y] = [column(calibration, "probability"), column(calibration, "share")];
  const sizes = calibration.map(({ rows }) => 4 + (14 * Math.log(rows)) / Math.log(most + 1));
  const found = {
    ...dots(x, y, "model", TINTS.model, sizes),
    text: calibration.map(({ rows }) => count(rows, "row")),
  };
  const top = Math.max(...x, ...y);
  const ideal = {
    ...line([0, top], [0, top], "ideal", TINTS.baseline, { width: 1, dash: "dot" }),
    mode: "lines",
  };
  const shares = { tickformat: ".0%", hoverformat: ".1%" };
  plot("calibration", [found, ideal], {
    hovermode: "closest",
    xaxis: titled("probability given", shares),
    yaxis: titled("share of the class", shares),
  });
}

export function drawClasses(report) {
  const classes = report.by_class;
  for (const card of all(".classes")) card.hidden = classes.length === 0;
  if (classes.length === 0) return;
  fillTable(
    $("classes"),
    [["Class"], ...numbers("Rows", "Precision", "Recall", "PR-AUC", "By chance")],
    classes.map((each) => [
      String(each.class),
      whole(each.rows),
      percent(each.precision),
      percent(each.recall),
      number(each.pr_auc),
      number(each.share),
    ]),
  );
  drawConfusion(report);
  const names = classes.map((each) => String(each.class));
  const wanted = address().get("class") ?? String(rarest(classes).class);
  const chosen = offer(
    $("class"),
    names.map((name) => [name, name]),
    wanted,
  );
  drawThresholds(classes[names.indexOf(chosen)]);
  drawCalibration(classes[names.indexOf(chosen)]);
}

$("class").onchange = () => amend({ class: $("class").value });
