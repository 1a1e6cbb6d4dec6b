// One genome: its cells in address order with their jumps, then each path and the introns as tokens.

import { $, fill, html, offer, svg } from "./dom.js";
import { number, short } from "./words.js";

const PITCH = 44;
const CELL = { width: 36, height: 26, top: 62 };
const PATH_COLOURS = 5;
const OFFERED_GENOMES = 20;

const pathClass = (index) => (index < 0 ? "intron" : `path-${index % PATH_COLOURS}`);

function strip({ cells: all, paths, starts }) {
  const cells = all.filter((cell) => cell.payload !== null || cell.fork !== null);
  const middles = new Map(cells.map((cell, at) => [cell.address, (at + 0.5) * PITCH]));
  const parts = cells.map((cell) => {
    const x = middles.get(cell.address);
    const arc = (to, kind) => {
      const end = middles.get(to);
      // Forward jumps arch above the cells, and backward ones below.
      const [y, away] = end > x ? [CELL.top, -1] : [CELL.top + CELL.height, 1];
      const peak = y + away * Math.min(74, 16 + Math.abs(end - x) / 7);
      const d = `M${x} ${y}C${x} ${peak} ${end} ${peak} ${end} ${y + away * 4}`;
      const head = `M${end} ${y}l-3.5 ${away * 7}h7z`;
      return [svg("path", { d, class: kind }), svg("path", { d: head, class: "head" })];
    };
    const box = { x: x - CELL.width / 2, y: CELL.top, width: CELL.width, height: CELL.height, rx: 6 };
    return svg(
      "g",
      { class: pathClass(paths.findIndex((path) => path.includes(cell.address))) },
      svg("title", {}, short(cell.payload ?? `the signal of cell ${cell.fork}`, 200)),
      ["jump", "fork"].filter((kind) => middles.has(cell[kind])).flatMap((kind) => arc(cell[kind], kind)),
      svg("rect", { ...box, class: starts.includes(cell.address) ? "start" : "" }),
      svg("text", { x, y: CELL.top + CELL.height / 2 }, String(cell.address)),
    );
  });
  const [width, height] = [cells.length * PITCH, 2 * CELL.top + CELL.height];
  const drawing = svg("svg", { width, height, role: "img", "aria-label": "Cells and jumps" }, parts);
  return html("div", { class: "strip" }, drawing);
}

function listing(genome) {
  const cells = new Map(genome.cells.map((cell) => [cell.address, cell]));
  const token = (address) => {
    const { payload, fork } = cells.get(address);
    const content =
      fork === null
        ? short(payload ?? "·", 28)
        : html("i", { title: "It takes that cell's signal" }, `from ${fork}`);
    return html("code", {}, html("small", {}, String(address)), content);
  };
  const line = (name, kind, content) => [
    html("dt", { class: kind }, name),
    html("dd", { class: kind }, content),
  ];
  const rates = Object.entries(genome.rates).map(([name, rate]) => `${name} ${number(rate)}`);
  return html(
    "dl",
    {},
    genome.paths.flatMap((path, index) => line(`Path ${index + 1}`, pathClass(index), path.map(token))),
    line("Introns", "intron", genome.introns.length ? genome.introns.map(token) : "none"),
    line("Spec", "spec", short(genome.spec ?? "", 400)),
    line("Mutation rates", "rates", rates.join(" · ")),
  );
}

export function drawGenome(population) {
  $("genomes").onchange = () => drawGenome(population);
  const genomes = population.genomes.slice(0, OFFERED_GENOMES);
  $("genomes").hidden = genomes.length === 0;
  const genome =
    genomes[
      offer(
        $("genomes"),
        genomes.map((_, rank) => [rank, `Rank ${rank + 1}`]),
      )
    ];
  $("generation").textContent = genome
    ? `Generation ${population.generation}, fitness ${number(genome.fitness)}. Paths begin at filled cells; no path reaches an intron.`
    : "There is none until the evolver has searched.";
  fill($("genome"), genome ? [strip(genome), listing(genome)] : []);
}
