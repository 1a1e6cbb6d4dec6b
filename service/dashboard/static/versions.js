// The history of the network, newest first.

import { address, linkTo } from "./address.js";
import { $, fill, html } from "./dom.js";
import { METRICS, clock, loss, short, whole } from "./words.js";

const VERSIONS_A_PAGE = 50;
const SHOWN_CHANGES = 4;

function changes(kind, subnets) {
  const lines = subnets.slice(0, SHOWN_CHANGES).map((subnet) => short(subnet.asks, 140));
  if (subnets.length > lines.length) lines.push(`${subnets.length - lines.length} more`);
  return lines.map((line) => html("p", { class: kind }, line));
}

function comparison({ loss_before, loss_after, cause, added }, metric) {
  if (loss_before == null || loss_after == null) return null;
  const [before, after] = [loss(loss_before, metric), loss(loss_after, metric)];
  const why = added.length
    ? "It was chosen for its gain on all the searched rows."
    : "It was chosen for being smaller.";
  const excuse = cause === "evolved" && loss_after > loss_before && before !== after ? `. ${why}` : "";
  return html(
    "small",
    { class: "losses" },
    `${METRICS[metric]} ${before} → ${after} on the same recent rows${excuse}`,
  );
}

function entry(swap, metric, control) {
  const notes = [swap.time && clock(swap.time), `row ${whole(swap.row)}`];
  const cause = swap.restored == null ? swap.cause : `rollback to version ${swap.restored}`;
  return html(
    "li",
    {},
    html(
      "div",
      {},
      html("b", {}, `Version ${swap.version}`),
      html("span", { class: `cause ${swap.cause}` }, cause),
      control,
    ),
    html("small", {}, notes.filter(Boolean).join(" · ")),
    comparison(swap, metric),
    changes("added", swap.added),
    changes("removed", swap.removed),
  );
}

// `rollBack` takes a version's number. Without it there are no buttons.
export function drawVersions(versions, metric, rollBack) {
  const most = Number(address().get("versions")) || VERSIONS_A_PAGE;
  const control = ({ version, subnets }, at) => {
    if (at === 0) return html("span", { class: "badge live" }, "live");
    const attributes = { "data-version": version, "aria-label": `Roll back to version ${version}` };
    return rollBack && subnets.length > 0 && html("button", attributes, "Roll back");
  };
  const items = versions
    .slice(-most)
    .reverse()
    .map((swap, at) => entry(swap, metric, control(swap, at)));
  const older = html(
    "a",
    { href: linkTo({ versions: 4 * most }) },
    `${whole(versions.length - most)} older versions`,
  );
  if (versions.length > most) items.push(html("li", {}, older));
  fill($("versions"), items.length ? items : [html("li", {}, "No swap was made.")]);
  $("versions").onclick = ({ target }) => target.dataset.version && rollBack(Number(target.dataset.version));
}
