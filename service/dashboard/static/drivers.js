// Each column's importance and direction.

import { $, barLine, fill, html } from "./dom.js";
import { count, percent } from "./words.js";

// Below this share a column is only named, since noise gets about as much.
const LEAST_SHARE = 0.02;
const SHOWN_COLUMNS = 12;

function nameOf({ column, direction, towards }, target, time) {
  if (column === time.join("_")) return [column, html("small", {}, "weekday, hour or season")];
  const what = towards == null ? "it" : `the chance of “${towards}”`;
  const note = { up: `↗ more raises ${what}`, down: `↘ more lowers ${what}`, mixed: "↕ both ways" }[
    direction
  ];
  return [column === target ? `Past ${column}` : column, html("small", {}, note)];
}

export function drawDrivers({ importance, target }, time) {
  const main = importance.filter((each) => each.importance >= LEAST_SHARE).slice(0, SHOWN_COLUMNS);
  const others = importance.slice(main.length);
  const item = (each) =>
    barLine(
      nameOf(each, target, time),
      [0, each.importance / main[0].importance],
      "",
      percent(each.importance),
    );
  fill($("drivers"), main.map(item));
  const share = percent(others.reduce((sum, each) => sum + each.importance, 0));
  const rest = others.length ? `${count(others.length, "other column")}: ${share} together.` : "";
  $("idle-columns").textContent = main.length ? rest : "No column has an effect yet.";
  $("idle-columns").title = others.map((each) => each.column).join(", ");
}
