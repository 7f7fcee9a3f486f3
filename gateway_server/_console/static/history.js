// A cluster's events, and the logs of clusters and jobs.

import { get, request } from "./api.js";
import { h, patch } from "./dom.js";
import { badge, card, field, table, time } from "./parts.js";

const LINES = 300;
const EVENTS = 1000;

export function eventsCard(path) {
  const list = h("div", { class: "short", tabindex: 0, role: "region", "aria-label": "Events" });
  let events = [];
  return {
    element: card("Events", list),
    async draw() {
      const { items } = await get(`${path}/events`, { after: events[0]?.sequence });
      events = [...items.reverse(), ...events].slice(0, EVENTS);
      const rows = events.map((event) => [time(event.time), [event.level !== "info" && [badge(event.level), " "], event.message], event.actor]);
      patch(list, table(["Time", "Event", "By"], rows, "There are none."));
    },
  };
}

// `draw` gets the logs to choose from, as pairs of value and label. `queryFor` gets the chosen value.
export function logCard(path, label, queryFor, refresh) {
  const chooser = h("select", { onchange: refresh });
  const text = h("pre", { tabindex: 0, "aria-label": "Log" });
  return {
    element: card("Log", h("div", { class: "row" }, field(label, chooser)), text),
    async draw(choices) {
      const chosen = chooser.value;
      patch(chooser, choices.map(([value, shown]) => h("option", { value }, shown)));
      if (choices.some(([value]) => value === chosen)) chooser.value = chosen;
      chooser.parentNode.hidden = !choices.length;
      const query = { ...queryFor(chooser.value), tail: LINES };
      // A log that cannot be read is no reason to give up the page.
      const tail = choices.length > 0 && await request("GET", `${path}/logs`, { query }).then((reply) => reply.text(), (error) => error.message);
      const isAtEnd = text.scrollHeight - text.scrollTop - text.clientHeight < 8;
      patch(text, tail || "There is no output.");
      if (isAtEnd) requestAnimationFrame(() => { text.scrollTop = text.scrollHeight; });
    },
  };
}
