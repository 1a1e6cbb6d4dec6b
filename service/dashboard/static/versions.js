// The history of the network, newest first.

import { $, fill, html } from "./dom.js";
import { number, short, whole } from "./words.js";

const SHOWN_VERSIONS = 100;
const SHOWN_CHANGES = 4;

function changes(kind, subnets = []) {
  const lines = subnets.slice(0, SHOWN_CHANGES).map((subnet) => short(subnet.asks, 140));
  if (subnets.length > lines.length) lines.push(`${subnets.length - lines.length} more`);
  return lines.map((line) => html("p", { class: kind, title: line }, line));
}

function entry(swap, isLive, mayRollBack) {
  const notes = [
    swap.time && new Date(swap.time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" }),
    swap.row != null && `row ${whole(swap.row)}`,
    swap.loss_after != null && `loss ${number(swap.loss_before)} → ${number(swap.loss_after)}`,
  ];
  const button = { "data-version": swap.version, "aria-label": `Roll back to version ${swap.version}` };
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("b", {}, `Version ${swap.version}`),
      html("span", { class: `cause ${swap.cause}` }, swap.cause),
      isLive ? html("span", { class: "live" }, "live") : mayRollBack && html("button", button, "Roll back"),
    ),
    html("small", {}, notes.filter(Boolean).join(" · ")),
    changes("added", swap.added),
    changes("removed", swap.removed),
  );
}

// The swap events say what each version changed.
export function drawVersions(versions, events, mayRollBack) {
  const swaps = new Map(events.filter((event) => event.type === "swap").map((swap) => [swap.version, swap]));
  const newestFirst = versions.slice(-SHOWN_VERSIONS).reverse();
  const item = ({ version, cause, time }, at) =>
    entry({ version, cause, time, ...swaps.get(version) }, at === 0, mayRollBack);
  fill($("versions"), versions.length ? newestFirst.map(item) : [html("li", {}, "No swap was made.")]);
}
