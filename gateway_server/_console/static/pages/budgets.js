// This month's budgets.

import { html } from "../html.js";
import { money } from "../parts/format.js";
import { Card, Loaded } from "../parts/layout.js";
import { useQuery } from "../state/query.js";
import { orIfOlder } from "./engines.js";

const PERIOD = 30_000;
const STATES = { warning: ["warn", "nearly spent"], spent: ["bad", "spent"] };

export function Budgets() {
  const query = useQuery((get) => get("/budgets").catch(orIfOlder({ items: [] })), [], { every: PERIOD });
  function meter({ kind, name, amount, spent, currency, state }) {
    const [tone, word] = STATES[state] ?? [];
    return html`
      <div>
        <span class="quiet">${kind} ${name}</span> ${word && html`<span class="badge ${tone}">${word}</span>`}
        <strong>${money(spent)} of ${money(amount, currency)}</strong>
        ${amount > 0 && html`<meter aria-label="${kind} ${name}" max=${amount} high=${word ? 0 : amount} optimum="0" value=${spent} />`}
      </div>`;
  }
  return html`
    <${Loaded} query=${query}>${({ items }) => items.length > 0 && html`
      <${Card} heading="Budgets this month"><div class="meters">${items.map(meter)}</div><//>`}
    <//>`;
}
