// The list of schedules.

import { html } from "../../html.js";
import { Field, Filters } from "../../parts/form.js";
import { Card, Loaded, Quiet, Title } from "../../parts/layout.js";
import { scheduleLink } from "../../parts/links.js";
import { Table, prose } from "../../parts/table.js";
import { useFilters } from "../../state/address.js";
import { useQuery } from "../../state/query.js";
import { useUser } from "../../state/session.js";
import { PauseButton, outcome, status, tickTime } from "./common.js";

export function SchedulesPage() {
  const { admin } = useUser();
  const filters = useFilters({ everybody: false });
  const everybody = admin && filters.values.everybody;
  const query = useQuery((get) => get("/schedules", { scope: everybody ? "all" : "mine" }), [everybody]);
  const columns = {
    Schedule: (one) => scheduleLink(one.name, one.owner),
    Owner: everybody && ((one) => one.owner),
    Status: status,
    When: (one) => prose(`${one.cron} (${one.timezone})`),
    Next: (one) => tickTime(one.next_ticks[0]),
    Latest: ({ history: [latest] }) => latest && outcome(latest),
  };
  return html`
    <div>
      <${Title} text="Schedules">
        ${admin && html`<${Filters} filters=${filters}><${Field} name="everybody" label="Everybody’s" type="checkbox" /><//>`}
        <a class="button primary" href="#/new-schedule">New schedule</a>
      <//>
      <${Quiet}>A schedule submits a job at set times, which are its ticks.<//>
    </div>
    <${Card}>
      <${Loaded} query=${query}>${({ items }) => html`
        <${Table} rows=${items} id=${(one) => `${one.name} ${one.owner}`} columns=${columns} empty="There are none."
          actions=${(one) => html`<${PauseButton} schedule=${one} />`} />`}
      <//>
    <//>`;
}
