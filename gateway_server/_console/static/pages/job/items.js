// How far a map has come, and which of its items have failed.

import { html } from "../../html.js";
import { counted } from "../../parts/format.js";
import { Card, Loaded, Quiet } from "../../parts/layout.js";
import { Table, prose } from "../../parts/table.js";
import { useFilters } from "../../state/address.js";
import { path } from "../../state/api.js";
import { useQuery } from "../../state/query.js";

const MOST_SHOWN = 100;

export function Items({ job }) {
  const { total, done, failed, running, waiting } = job.items;
  if (total === null) return html`<${Card} heading="Items"><${Quiet}>They have not been counted yet.<//><//>`;
  const counts = Object.entries({ done, failed, running, [job.ended_at ? "not run" : "waiting"]: waiting }).filter(([, count]) => count > 0);
  return html`
    <${Card} heading="Items">
      <meter max=${total} value=${done + failed} aria-label="Items that have ended" />
      <p>${counted(total, "item")}${total > 0 && ": "}${counts.map(([word, count]) => `${count.toLocaleString()} ${word}`).join(", ")}.</p>
      ${failed > 0 && html`<${Failures} job=${job} />`}
    <//>`;
}

function Failures({ job: { id, owner, items: { failed } } }) {
  const filters = useFilters({ attempt: "" });
  const wanted = { owner, only_failed: true, limit: MOST_SHOWN };
  const query = useQuery((get) => get(path`/jobs/${id}/items`, wanted), [id, owner], { every: null, again: failed });
  function showLog(attempt) {
    filters.set({ attempt });
    document.querySelector("[name=attempt]")?.focus();
  }
  const logButton = ({ index, attempt }) => html`
    <button type="button" aria-label="Log of item ${index}" onClick=${() => showLog(attempt)}>Log</button>`;
  const columns = { Item: (item) => String(item.index), Failure: (item) => prose(item.failure, "cause") };
  return html`
    <${Loaded} query=${query}>${({ items }) => html`
      <div class="short" tabindex="0" role="region" aria-label="Failed items">
        <${Table} rows=${items.toSorted((one, other) => one.index - other.index)} id=${(item) => item.index} columns=${columns} actions=${logButton} />
      </div>
      ${failed > MOST_SHOWN && html`<${Quiet}>These failed first. <code>gateway job items ${id}</code> lists all.<//>`}`}
    <//>`;
}
