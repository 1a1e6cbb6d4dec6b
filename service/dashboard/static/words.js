// Numbers, times and long texts as a person reads them.

export const METRICS = { rmse: "RMSE", log_loss: "Log loss" };

export const metricOf = (task) => (task === "classification" ? "log_loss" : "rmse");

export const whole = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });

export function number(value, digits = 3) {
  if (value == null) return "–";
  const size = Math.abs(value);
  if (size < 1e12 && (size >= 10 ** digits || Number.isInteger(value))) return whole(value);
  const isPlain = size >= 1e-4 && size < 1e12;
  const places = { minimumSignificantDigits: Math.min(digits, 3), maximumSignificantDigits: digits };
  return isPlain ? value.toLocaleString("en", places) : value.toExponential(digits - 1);
}

// A log loss has no units, so one this near to zero is only rounding.
export const loss = (value, metric) => number(metric === "log_loss" && value < 1e-6 ? 0 : value);

export const signed = (value) => `${value < 0 ? "−" : "+"}${number(Math.abs(value))}`;

export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);

export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const short = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

export const isDate = (time) => typeof time === "string" && /^\d{4}-\d\d-\d\dT/.test(time);

// Rows' times on the model's own clock, all as short as the most exact of them allows.
export function whens(times) {
  const clocks = times.filter(isDate).map((time) => time.slice(11, 19));
  const allEndIn = (zeros) => clocks.every((text) => text.endsWith(zeros));
  const length = allEndIn("00:00:00") ? 10 : allEndIn(":00") ? 16 : 19;
  return times.map((time) => (isDate(time) ? time.slice(0, length).replace("T", " ") : String(time)));
}

export const span = (from, to) => whens(from === to ? [from] : [from, to]).join(" to ");

// When something happened on the server, on the reader's clock.
export const clock = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export function against(error, baseline) {
  if (error == null || baseline == null) return "no baseline yet";
  if (baseline === 0) return "the baseline makes no error";
  const side = error <= baseline ? "below" : "above";
  return `${percent(Math.abs(error / baseline - 1))} ${side} the baseline's ${number(baseline)}`;
}
