// Numbers and long texts as a person reads them.

export const METRICS = { rmse: "RMSE", log_loss: "log loss" };

export const whole = (value) => value.toLocaleString("en", { maximumFractionDigits: 0 });

export function number(value) {
  if (value == null) return "–";
  const size = Math.abs(value);
  return size >= 1e3 && size < 1e9 ? whole(value) : value.toPrecision(3);
}

export const percent = (share, digits = 0) => (share == null ? "–" : `${(100 * share).toFixed(digits)}%`);

export const count = (amount, noun) => `${whole(amount)} ${noun}${amount === 1 ? "" : "s"}`;

export const short = (text, length) => (text.length > length ? `${text.slice(0, length)}…` : text);

export function against(loss, baseline) {
  if (loss == null || !baseline) return "nothing to compare yet";
  const side = loss <= baseline ? "below" : "above";
  return `${percent(Math.abs(loss / baseline - 1))} ${side} the baseline's ${number(baseline)}`;
}
