// The address holds the whole view, so that it can be shared, reloaded and gone back to.

export const address = () => new URLSearchParams(location.hash.slice(1));

// The present address with these keys changed. Null takes one out.
export function linkTo(changes, keys = address()) {
  for (const [key, value] of Object.entries(changes)) {
    if (value == null) keys.delete(key);
    else keys.set(key, value);
  }
  return `#${keys}`;
}

export function go(changes) {
  location.hash = linkTo(changes);
}

// For what is typed or picked, which would otherwise fill the browser's history.
export function amend(changes) {
  location.replace(linkTo(changes));
}

// Leaves a field alone while it is being typed in.
export function showValue(field, value) {
  if (field !== document.activeElement) field.value = value;
}
