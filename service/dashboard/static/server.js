// Requests to the server that the page came from.

const PATIENCE_MILLISECONDS = 60000;
const TOKEN_KEY = "livegraft-token";
const JSON_LINES = "application/x-ndjson";
const PARQUET = "application/vnd.apache.parquet";
const WORKBOOK = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet";
// By suffix, since a browser's own guess differs from one system to the next.
const FILE_TYPES = new Map([
  ["json", "application/json"],
  ["jsonl", JSON_LINES],
  ["ndjson", JSON_LINES],
  ["parquet", PARQUET],
  ["pq", PARQUET],
  ["xlsx", WORKBOOK],
  ["xlsm", WORKBOOK],
]);

export const token = {
  get: () => sessionStorage.getItem(TOKEN_KEY),
  set: (text) => sessionStorage.setItem(TOKEN_KEY, text),
  drop: () => sessionStorage.removeItem(TOKEN_KEY),
};

// `body` is a file, or anything else as JSON. A refusal throws an error that has its `status`.
export async function ask(path, { method = "GET", query = {}, body, accept, signal } = {}) {
  const isFile = body instanceof File;
  const headers = {
    "Content-Type": isFile ? typeOf(body) : "application/json",
    ...(accept && { Accept: accept }),
    ...(token.get() && { Authorization: `Bearer ${token.get()}` }),
  };
  const keys = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  // A write takes as long as its rows do.
  const signals = [signal, method === "GET" && AbortSignal.timeout(PATIENCE_MILLISECONDS)].filter(Boolean);
  const request = {
    method,
    headers,
    signal: AbortSignal.any(signals),
    body: isFile ? body : JSON.stringify(body),
  };
  const response = await fetch(`v1/${path}${keys.size ? `?${keys}` : ""}`, request).catch(() => {
    throw new Error("the server does not answer");
  });
  if (!response.ok) {
    const { error } = await response
      .json()
      .catch(() => ({ error: `the server answered ${response.status}` }));
    throw Object.assign(new Error(error), { status: response.status });
  }
  const reply = await (accept || response.status === 204 ? response.blob() : response.json());
  signal?.throwIfAborted();
  return reply;
}

export const pathOf = (model, route = "") => `models/${encodeURIComponent(model)}${route}`;

const typeOf = (file) => FILE_TYPES.get(file.name.split(".").at(-1).toLowerCase()) ?? "text/csv";
