// The steps ahead as a fan chart, and as a file.

import { address, amend, showValue } from "./address.js";
import { TINTS, band, column, line, plain, plot, titled } from "./charts.js";
import { $ } from "./dom.js";
import { isDate, short, whens } from "./words.js";

const LEVELS = "0.1,0.25,0.75,0.9";
const CLASS_TINTS = [TINTS.model, TINTS.label, TINTS.warning, TINTS.swap, TINTS.baseline];
const TICKS = 6;

// A file's rows are its steps. Without one, the inputs keep their last values.
function request({ task, horizon }, { future }, stream) {
  const quantiles = task === "classification" ? null : LEVELS;
  const steps = Number(address().get("steps")) || horizon;
  const body = future ?? { steps, ...(stream !== null && { streams: [stream] }) };
  return { method: "POST", query: { fill: "last", quantiles }, body };
}

// Dates go on a calendar. Other times, such as "Jan-25" or none at all, label evenly spaced steps.
function placed(past, ahead) {
  const times = column([...past, ...ahead], "time");
  if (times.every(isDate)) return { x: times, xaxis: { type: "date" } };
  const x = times.map((_, at) => at + 1 - past.length);
  if (times.includes(null)) return { x, xaxis: titled("steps ahead", { type: "linear" }) };
  const tickvals = x.filter((_, at) => at % Math.ceil(x.length / TICKS) === 0);
  const ticktext = whens(tickvals.map((step) => times[step + past.length - 1])).map(plain);
  return { x, xaxis: { type: "linear", tickvals, ticktext } };
}

function drawNumbers(past, ahead, target) {
  const { x, xaxis } = placed(past, ahead);
  const [before, after] = [x.slice(0, past.length), x.slice(past.length)];
  const level = (key) => ahead.map((step) => step.quantiles?.[key]);
  const traces = [
    line(before, column(past, "label"), "actual", TINTS.label, { width: 1.75 }),
    line(after, column(ahead, "value"), "forecast", TINTS.model),
    ...band(after, column(ahead, "lower"), column(ahead, "upper"), "90%", "rgba(18, 163, 127, 0.12)"),
    ...band(after, level("0.1"), level("0.9"), "80%"),
    ...band(after, level("0.25"), level("0.75"), "50%", "rgba(18, 163, 127, 0.26)"),
  ];
  plot("fan", traces, { xaxis, yaxis: titled(target), empty: "No forecast" });
}

function drawClasses(ahead) {
  const { x, xaxis } = placed([], ahead);
  const chances = (name) => ahead.map((step) => step.probabilities[name]);
  const peak = (name) => Math.max(...chances(name));
  const names = Object.keys(ahead[0].probabilities).sort((a, b) => peak(b) - peak(a));
  const traces = names
    .slice(0, CLASS_TINTS.length)
    .map((name, at) => line(x, chances(name), plain(name), CLASS_TINTS[at]));
  plot("fan", traces, { xaxis, yaxis: titled("probability", { range: [0, 1.04], tickformat: ".0%" }) });
}

function note({ inputs }, { future }) {
  if (future) return `The future inputs are from ${future.name}. Those that it lacks keep their last values.`;
  const names = short(column(inputs, "column").join(", "), 120);
  return inputs.length
    ? `The inputs keep their last values: ${names}. Give a file of future inputs to vary them.`
    : "";
}

function save(content, name) {
  const link = Object.assign(document.createElement("a"), {
    href: URL.createObjectURL(content),
    download: name,
  });
  link.click();
  URL.revokeObjectURL(link.href);
}

// `report` is of the stream to draw. The file holds the stream that the address names, or else all.
export async function drawForecast(view, model, report) {
  const { stream, latest, target } = report;
  const wanted = request(report, view, stream);
  $("forecast-title").textContent = `Forecast of ${target}${stream === null ? "" : ` for ${stream}`}`;
  showValue($("steps"), wanted.body.steps ?? "");
  $("future-label").hidden = report.inputs.length === 0;
  $("future").onchange = () => {
    [view.future] = $("future").files;
    $("future").value = "";
    view.refresh();
  };
  $("steps").oninput = () => {
    view.future = null;
    if ($("steps").validity.valid) amend({ steps: $("steps").value });
  };
  const saved = view.future ? null : address().get("stream");
  $("download").textContent =
    model.streams > 1 && saved === null ? "Download CSV of all streams" : "Download CSV";
  $("download").onclick = () =>
    view.act("download the forecast", async (ask) => {
      const content = await ask("/forecast", { ...request(report, view, saved), accept: "text/csv" });
      save(content, `${model.name}-forecast.csv`);
    });
  const { predictions = [], refusal } = await view.askOrRefusal("/forecast", wanted);
  const ahead = predictions.filter((step) => stream === null || step.stream === stream);
  $("download").disabled = predictions.length === 0;
  $("forecast-note").textContent = refusal ?? note(report, view);
  $("forecast-note").classList.toggle("bad", Boolean(refusal));
  if (model.task === "classification" && ahead.length) drawClasses(ahead);
  else drawNumbers(ahead.length ? latest.slice(-Math.max(4 * ahead.length, 24)) : [], ahead, target);
}
