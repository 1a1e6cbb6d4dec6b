// A fleet's streams, ranked by their error, and the one that the view is of.

import { address, amend, linkTo, showValue } from "./address.js";
import { $, fillTable, html } from "./dom.js";
import { METRICS, count, metricOf, number, percent, whole } from "./words.js";

function change({ loss, baseline_loss }) {
  if (!baseline_loss) return "–";
  const isBetter = loss <= baseline_loss;
  const text = `${isBetter ? "−" : "+"}${percent(Math.abs(loss / baseline_loss - 1))}`;
  return html("span", { class: isBetter ? "good" : "bad" }, text);
}

export function drawStreams({ by_stream, streams, streams_found, stream, task }) {
  $("scope").hidden = stream === null;
  const back = html("a", { href: linkTo({ stream: null }) }, "All streams");
  $("scope").replaceChildren(back, " › ", html("b", {}, stream));
  $("fleet").hidden = streams <= 1;
  showValue($("search"), address().get("search") ?? "");
  const found = streams_found < streams ? `${whole(streams_found)} of ` : "";
  const cut = by_stream.length < streams_found ? `; the first ${by_stream.length} are shown` : "";
  $("streams-note").textContent = `${found}${count(streams, "stream")}, by their error one row ahead${cut}`;
  const hits = task === "classification" ? "Accuracy" : "Coverage";
  const link = (name) => html("a", { href: linkTo({ stream: name }), "aria-current": name === stream }, name);
  fillTable(
    $("streams"),
    [
      ["#", "rank"],
      ["Stream"],
      [METRICS[metricOf(task)], "number"],
      ["Baseline", "number"],
      ["Change", "number"],
      [hits, "number spare"],
      ["Rows", "number spare"],
    ],
    by_stream.map((each) => [
      whole(each.rank),
      link(each.stream),
      number(each.loss),
      number(each.baseline_loss),
      change(each),
      percent(each[hits.toLowerCase()]),
      whole(each.rows),
    ]),
  );
}

$("search").oninput = () => amend({ search: $("search").value || null });
$("streams").onclick = ({ target }) => target.matches("a") && scrollTo({ top: 0, behavior: "smooth" });
