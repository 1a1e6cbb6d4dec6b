// One row, made up in a form, with its prediction and the reasons for that.

import { address, amend, showValue } from "./address.js";
import { $, barLine, fill, html } from "./dom.js";
import { number, percent, signed } from "./words.js";

// The address has each changed value under this prefix and its column's name.
const PREFIX = "if.";
const SHOWN_REASONS = 8;
// As a share of the largest.
const LEAST_EFFECT = 1e-3;

const changed = () => [...address()].filter(([key]) => key.startsWith(PREFIX));

function field({ column, kind, values = [] }, at) {
  const list = `choices-${at}`;
  const attributes = {
    number: { type: "number", step: "any", placeholder: "missing" },
    category: { list, placeholder: "missing" },
    time: { placeholder: "the next step" },
  }[kind];
  const options = values.map((value) => html("option", { value }));
  const input = html("input", { "data-column": column, autocomplete: "off", ...attributes });
  return html("label", {}, column, input, html("datalist", { id: list }, options));
}

function drawReasons({ base, reasons = [] }, { target, task }, likeliest) {
  const least = LEAST_EFFECT * Math.abs(reasons[0]?.effect);
  const shown = reasons.filter(({ effect }) => Math.abs(effect) > least).slice(0, SHOWN_REASONS);
  const rest = reasons.filter((each) => !shown.includes(each)).reduce((sum, { effect }) => sum + effect, 0);
  const lines = shown.map(({ column, effect }) => [column === target ? `Past ${column}` : column, effect]);
  if (Math.abs(rest) > least) lines.push(["All others", rest]);
  const widest = 2 * Math.max(...lines.map(([, effect]) => Math.abs(effect)));
  const item = ([name, effect]) => {
    const ends = [0.5, 0.5 + effect / widest].sort((a, b) => a - b);
    return barLine(name, ends, effect < 0 ? "lowers" : "", signed(effect));
  };
  fill($("reasons"), lines.map(item));
  const total = task === "classification" ? `the log-odds of “${likeliest}”` : "the answer";
  $("reasons-note").textContent = lines.length
    ? `From a base of ${number(base, 4)}, these add up to ${total}.`
    : "";
}

function drawAnswer({ value, lower, upper, probabilities }, target) {
  if (value == null)
    return fill($("answer"), [html("p", {}, "There is none until a label has been learned.")]);
  const [figure, note] = probabilities
    ? [
        String(value),
        `with a probability of ${probabilities[value] > 0.999 ? "over 99.9%" : percent(probabilities[value], 1)}`,
      ]
    : [number(value, 4), `between ${number(lower, 4)} and ${number(upper, 4)}, nine times in ten`];
  fill($("answer"), [html("small", {}, target), html("b", {}, figure), html("p", {}, note)]);
}

// `report` is of the stream to ask about.
export async function drawWhatIf(view, model, report) {
  const fields = [...model.time.map((column) => ({ column, kind: "time" })), ...report.inputs];
  fill($("question"), fields.map(field));
  $("question-note").textContent = `The next row${report.stream === null ? "" : ` of ${report.stream}`}`;
  const row = new Map(report.stream === null ? [] : [[model.stream, report.stream]]);
  fields.forEach(({ column, kind, latest }, at) => {
    const usual = kind === "number" && latest != null ? Number(latest.toPrecision(6)) : latest;
    const value = address().get(PREFIX + column) ?? String(usual ?? "");
    showValue($("question").elements[at], value);
    if (value !== "") row.set(column, kind === "number" ? Number(value) : value);
  });
  const body = { rows: [Object.fromEntries(row)] };
  const { predictions, refusal } = await view.askOrRefusal("/predict", {
    method: "POST",
    query: { explain: true },
    body,
  });
  if (refusal) fill($("answer"), [html("p", { class: "bad" }, refusal)]);
  else drawAnswer(predictions[0], model.target);
  drawReasons(predictions?.[0] ?? {}, model, predictions?.[0].value);
}

$("question").oninput = ({ target }) => amend({ [PREFIX + target.dataset.column]: target.value });
$("question").onsubmit = (event) => event.preventDefault();
$("reset").onclick = () => amend(Object.fromEntries(changed().map(([key]) => [key, null])));
