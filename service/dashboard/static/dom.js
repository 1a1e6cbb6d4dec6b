// Building the page. Text only ever goes in as text nodes, so a column's name cannot become markup.

export const $ = (id) => document.getElementById(id);

export const all = (selector) => [...document.querySelectorAll(selector)];

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

export const html = (tag, attributes = {}, ...children) =>
  filled(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves an unchanged element alone, so that a selection or an open menu outlives a refresh.
export function fill(parent, children) {
  const old = [...parent.childNodes];
  if (old.length === children.length && old.every((node, at) => node.isEqualNode(children[at]))) return;
  parent.replaceChildren(...children);
}

// Sets a menu's [value, text] options, and returns the choice, which is kept if it is still there.
export function offer(menu, options, wanted = menu.value) {
  fill(
    menu,
    options.map(([value, text]) => html("option", { value }, text)),
  );
  if (options.some(([value]) => String(value) === wanted)) menu.value = wanted;
  return menu.value;
}

// Each of `heads` is [title, class]. Each row is a list of its cells' contents, or of finished cells.
export function fillTable(table, heads, rows) {
  const line = (tag, cells) =>
    html(
      "tr",
      {},
      cells.map((cell, at) =>
        cell?.localName === tag ? cell : html(tag, { class: heads[at][1] ?? "" }, cell),
      ),
    );
  const titles = heads.map(([title]) => title);
  const lines = rows.map((row) => line("td", row));
  fill(table, [html("thead", {}, line("th", titles)), html("tbody", {}, lines)]);
}

export const fillLines = (list, lines, kind = "") =>
  fill(
    list,
    lines.map((line) => html("li", { class: kind }, line)),
  );

// A name, a bar from `start` to `end` as shares of the width, and a figure.
export function barLine(name, [start, end], kind, figure) {
  const style = `margin-left: ${100 * start}%; width: ${100 * (end - start)}%`;
  const bar = html("span", { class: "bar" }, html("i", { style }));
  return html("li", { class: kind }, html("span", {}, name), bar, html("b", {}, figure));
}

export function confirmed(question, verb) {
  const dialog = $("confirm");
  dialog.querySelector("p").textContent = question;
  dialog.querySelector(".primary").textContent = verb;
  dialog.returnValue = "";
  dialog.showModal();
  return new Promise((resolve) => (dialog.onclose = () => resolve(dialog.returnValue === "yes")));
}

export function say(element, message) {
  element.textContent = message;
  element.hidden = !message;
}
