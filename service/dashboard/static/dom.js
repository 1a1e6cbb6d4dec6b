// Building the page. Text only ever goes in as text nodes, so a column's name cannot become markup.

export const $ = (id) => document.getElementById(id);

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
  const old = [...parent.children];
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
