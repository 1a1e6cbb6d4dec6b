// The network as a graph: columns on the left, subnets in the middle, the readout on the right.

import { address, amend } from "./address.js";
import { $, fill, html, offer, svg } from "./dom.js";
import { drawGenome } from "./genome.js";
import { count, percent, short } from "./words.js";

const SHOWN_INPUTS = 14;
const MAIN_SUBNETS = 10;
const ORIGINS = { base: "there from the start", evolved: "evolved in version", manual: "added in version" };

let shown = { subject: null, subnets: [], cards: new Map(), inputs: new Map() };

function facts(subnet) {
  const origin = subnet.origin === "base" ? ORIGINS.base : `${ORIGINS[subnet.origin]} ${subnet.since}`;
  const support = `${count(subnet.support, "row")} of support`;
  return [origin, support, ...(subnet.recurrent ? ["recurrent"] : [])].join(" · ");
}

function newCard(subnet, hasJustCome) {
  const sources = [...subnet.reads, ...subnet.built_from.map((id) => `subnet ${id}`)].join(", ");
  // A small patch is clearer in words.
  const law = subnet.spec.includes("raw[") ? subnet.formula : null;
  const summary = html(
    "summary",
    {},
    html("span", { class: "asks" }, short(law ?? subnet.asks, 200)),
    html("b", { class: "share" }),
    html("small", { class: "facts" }),
    html("span", { class: "bar" }, html("i")),
  );
  const about = `Subnet ${subnet.id} has ${count(subnet.modules, "module")}${sources && `, built from ${sources}`}.`;
  const details = html("details", {}, summary, html("p", {}, about), html("pre", {}, subnet.spec));
  const card = html("li", { class: `${subnet.origin} ${hasJustCome ? "new" : ""}` }, details);
  card.onanimationend = () => card.classList.remove("new");
  card.onpointerenter = card.onpointerleave = drawEdges;
  return card;
}

function update(card, subnet) {
  card.querySelector(".share").textContent = percent(subnet.share);
  card.querySelector(".facts").textContent = facts(subnet);
  card.querySelector(".bar i").style.width = percent(subnet.share, 1);
  return card;
}

// The columns that carry most of the gain get a node each, and the others share one.
function inputNodes(subnets) {
  const weights = new Map();
  for (const { reads, share } of subnets) {
    for (const name of reads) weights.set(name, (weights.get(name) ?? 0) + share / reads.length);
  }
  const names = [...weights.keys()];
  const kept = new Set(names.toSorted((a, b) => weights.get(b) - weights.get(a)).slice(0, SHOWN_INPUTS));
  const others = html("li", {}, `${names.length - kept.size} more`);
  const node = (name) => (kept.has(name) ? html("li", {}, name) : others);
  return new Map(names.toSorted((a, b) => kept.has(b) - kept.has(a)).map((name) => [name, node(name)]));
}

function drawEdges() {
  const frame = $("network").getBoundingClientRect();
  const port = (node, side) => {
    const box = node.getBoundingClientRect();
    return [box[side] - frame.left, (box.top + box.bottom) / 2 - frame.top];
  };
  const edges = [];
  for (const subnet of shown.subnets) {
    const card = shown.cards.get(subnet.id);
    const kind = `${subnet.origin} ${card.matches(":hover") ? "pointed" : ""}`;
    const edge = (style, [x0, y0], [x1, y1], width, bend = (x0 + x1) / 2) => {
      const d = `M${x0} ${y0}C${bend} ${y0} ${bend} ${y1} ${x1} ${y1}`;
      edges.push(svg("path", { d, class: `${style} ${kind}`, "stroke-width": width }));
    };
    const inlet = port(card, "left");
    for (const input of new Set(subnet.reads.map((name) => shown.inputs.get(name)))) {
      edge("reads", port(input, "right"), inlet, 1.25);
    }
    for (const older of subnet.built_from.map((id) => shown.cards.get(id)).filter(Boolean)) {
      edge("builds", port(older, "left"), inlet, 1.5, inlet[0] - 36);
    }
    if (subnet.share > 0)
      edge("feeds", port(card, "right"), port($("readout"), "left"), 1 + 16 * subnet.share);
  }
  $("edges").replaceChildren(...edges);
}

// Of a large network only the main subnets, until the menu asks for all. The largest come first.
function chosenSubnets(subnets) {
  $("extent").hidden = subnets.length <= MAIN_SUBNETS;
  const options = [
    ["main", `the ${MAIN_SUBNETS} largest of ${subnets.length}`],
    ["all", `all ${subnets.length}`],
  ];
  const extent = offer($("extent"), options, address().get("subnets") ?? "main");
  return subnets.toSorted((a, b) => b.share - a.share).slice(0, extent === "all" ? Infinity : MAIN_SUBNETS);
}

export function drawNetwork(subject, network, target) {
  const subnets = chosenSubnets(network.subnets);
  // A card lives as long as its subnet, so that it stays open and only a newcomer lights up.
  const isSame = shown.subject === subject;
  const hasJustCome = (subnet) => isSame && subnet.since > shown.version;
  const cardOf = (subnet) => (isSame && shown.cards.get(subnet.id)) || newCard(subnet, hasJustCome(subnet));
  const cards = new Map(subnets.map((subnet) => [subnet.id, update(cardOf(subnet), subnet)]));
  shown = { subject, version: network.version, subnets, cards, inputs: inputNodes(subnets) };
  const items = [...cards.values()];
  if (
    items.length !== $("subnets").children.length ||
    items.some((card, at) => card !== $("subnets").children[at])
  ) {
    $("subnets").replaceChildren(...items);
  }
  $("inputs").replaceChildren(...new Set(shown.inputs.values()));
  fill($("readout"), [html("small", {}, "readout"), html("b", { title: target }, target)]);
  drawEdges();
}

export function drawPopulation(population) {
  // The first drawing fills the menu.
  drawGenome(population);
  $("genomes").value = address().get("genome") ?? "0";
  drawGenome(population);
}

$("extent").onchange = () => amend({ subnets: $("extent").value });
$("genomes").addEventListener("change", () => amend({ genome: $("genomes").value }));
new ResizeObserver(drawEdges).observe($("network"));
