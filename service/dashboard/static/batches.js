// The batches that a model has learned, each with a way to take it back.

import { address, linkTo } from "./address.js";
import { $, confirmed, fillLines, fillTable, html } from "./dom.js";
import { clock, count, span, whole } from "./words.js";

const BATCHES_A_PAGE = 50;

async function undo(view, { batch, rows }) {
  const question = `Forget the ${count(rows, "row")} of batch ${batch} for good? The model relearns without them.`;
  if (!(await confirmed(question, "Forget"))) return;
  await view.act(`undo batch ${batch}`, async (ask) => {
    fillLines($("added"), ["Relearning…"]);
    const reply = await ask("/forget", { method: "POST", body: { batches: [batch] } }).finally(() =>
      $("added").replaceChildren(),
    );
    fillLines($("added"), [`Forgot ${count(reply.forgotten, "row")}. Version ${reply.version} is live.`]);
  });
}

function add(view) {
  const [file] = $("more").files;
  $("more").value = "";
  view.act(`learn ${file.name}`, async (ask) => {
    fillLines($("added"), [`Learning ${file.name}…`]);
    const reply = await ask("/learn", { method: "POST", body: file }).finally(() =>
      $("added").replaceChildren(),
    );
    fillLines($("added"), [
      `Learned ${count(reply.learned, "row")} as batch ${reply.batch}.`,
      ...(reply.inferred ?? []),
    ]);
  });
}

// Batches are numbered from 1, so a page is a range of numbers that ends at the newest or where the address says.
export async function drawBatches(view, model, mayWrite) {
  const last = Number(address().get("batch")) || model.last_batch;
  const after = last <= BATCHES_A_PAGE ? -1 : last - BATCHES_A_PAGE;
  const reply = await view.ask("/batches", { query: { after, limit: BATCHES_A_PAGE + 1 } });
  const batches = reply.batches.filter(({ batch }) => batch <= last).reverse();
  const pages = [
    last < model.last_batch && html("a", { href: linkTo({ batch: null }) }, "Newest"),
    after > 0 && html("a", { href: linkTo({ batch: after }) }, "Older"),
  ];
  $("batches-note").replaceChildren(
    `${count(model.rows_kept, "row")} kept`,
    ...pages.filter(Boolean).flatMap((link) => [" · ", link]),
  );
  const button = (batch) =>
    html("button", { "data-batch": batch, "aria-label": `Undo batch ${batch}` }, "Undo");
  fillTable(
    $("batches"),
    [["#", "rank"], ["Arrived"], ["Rows", "number"], ["Times"], ["", "number"]],
    batches.map(({ batch, arrival, rows, from, to }) => [
      whole(batch),
      arrival ? clock(arrival) : "before the upgrade",
      whole(rows),
      from == null ? "–" : span(from, to),
      mayWrite && button(batch),
    ]),
  );
  $("batches").onclick = ({ target }) => {
    const chosen = batches.find(({ batch }) => String(batch) === target.dataset.batch);
    if (chosen) undo(view, chosen);
  };
  $("more-label").hidden = !mayWrite;
  $("more").onchange = () => add(view);
}
