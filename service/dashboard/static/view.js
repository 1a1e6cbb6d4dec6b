// The model on show. Whatever is asked or done through a view goes to its model, and to no other.

import { $, say } from "./dom.js";
import { ask, pathOf } from "./server.js";

// While rows keep coming, a part waits this many times as long as it took before it is fetched again.
const REST = 10;

export class View {
  // Events after this id have yet to be read.
  lastEvent = 0;
  events = [];
  // The newest report, that of the stream to ask about, and how many have been fetched.
  report = null;
  streamReport = null;
  reports = 0;
  // The user's file of future inputs.
  future = null;
  #reads = new AbortController();
  #drawn = new Map();

  constructor(name, refresh) {
    Object.assign(this, { name, refresh });
  }

  // Replies that are under way are dropped.
  interrupt() {
    this.#reads.abort();
    this.#reads = new AbortController();
  }

  ask(route, options) {
    return ask(pathOf(this.name, route), { ...options, signal: this.#reads.signal });
  }

  // For a question that the user has put, and may have put wrongly.
  askOrRefusal(route, options) {
    return this.ask(route, options).catch((error) => {
      if (![400, 404, 409, 413].includes(error.status)) throw error;
      return { refusal: error.message };
    });
  }

  // It is tried once, and a failure stays on the page.
  async act(what, action) {
    say($("failure"), "");
    try {
      await action((route, options) => ask(pathOf(this.name, route), options));
    } catch (error) {
      say($("failure"), `Could not ${what}: ${error.message}.`);
      $("failure").scrollIntoView({ block: "nearest" });
    }
    this.#drawn.clear();
    this.refresh();
  }

  // Draws a part at once if what the user wants of it has changed, and after a rest if only the model has.
  async update(part, wanted, state, draw) {
    const [old, began] = [this.#drawn.get(part), performance.now()];
    const now = { wanted: JSON.stringify(wanted), state: JSON.stringify(state) };
    if (old?.wanted === now.wanted && (old.state === now.state || began < old.restsUntil)) return;
    this.#drawn.delete(part);
    await draw();
    this.#drawn.set(part, { ...now, restsUntil: began + REST * (performance.now() - began) });
  }
}
