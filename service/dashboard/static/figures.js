// The headline figures, each beside its baseline, and the rows that they are from.

import { rarest } from "./classes.js";
import { $, fill, fillLines, html } from "./dom.js";
import { METRICS, against, count, loss, number, percent, span, whole } from "./words.js";

// Coverage below this is shown as a warning.
const LOW_COVERAGE = 0.8;

// Each is [name, value, note, whether it is good].
function figuresOf({ overall, by_class }) {
  if (!overall) return [["Error", "–", "No prediction has been scored yet", null]];
  const error = (name, value, baseline) => [
    name,
    loss(value, overall.metric),
    against(value, baseline),
    value < baseline,
  ];
  const main = error(METRICS[overall.metric], overall.loss, overall.baseline_loss);
  if (overall.metric === "rmse") {
    const { coverage } = overall;
    const held = ["Coverage", percent(coverage, 1), "of labels fell in the 90% interval"];
    return [
      main,
      error("MAE", overall.mae, overall.baseline_mae),
      [...held, coverage < LOW_COVERAGE ? false : null],
    ];
  }
  const { accuracy, baseline_accuracy: usual } = overall;
  const right = [
    "Accuracy",
    percent(accuracy, 1),
    `${percent(usual, 1)} with the commonest class`,
    accuracy > usual,
  ];
  const rare = rarest(by_class);
  if (!rare) return [main, right];
  const found = `${whole(rare.caught)} of ${whole(rare.rows)}`;
  const alarms = `with ${count(rare.flagged - rare.caught, "false alarm")}`;
  return [
    [`Found of “${rare.class}”`, found, alarms, rare.caught ? null : false],
    [`PR-AUC of “${rare.class}”`, number(rare.pr_auc), `${number(rare.share)} by chance`, null],
    main,
    right,
  ];
}

export function drawFigures(report) {
  const tile = ([name, value, note, isGood]) => {
    const verdict = html("dd", { class: isGood == null ? "" : isGood ? "good" : "bad" }, note);
    return html("div", { class: "card" }, html("dt", {}, name), html("dd", {}, value), verdict);
  };
  fill($("figures"), figuresOf(report).map(tile));
  const { rows, overall, baseline, definitions } = report;
  const times = rows.from == null ? "" : `, ${span(rows.from, rows.to)}`;
  const which = html("b", {}, `On ${count(rows.count, "row")}${times}.`);
  $("basis").replaceChildren(...(overall ? [which, ` ${rows.origin} ${baseline}`] : []));
  fillLines($("definitions"), overall ? Object.values(definitions) : []);
}
