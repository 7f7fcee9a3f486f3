// What has become of the notifications about jobs and schedules.

import { html, useState } from "../html.js";
import { ActionButton, Field, Filters } from "../parts/form.js";
import { counted, time } from "../parts/format.js";
import { Card, Copyable, Loaded, Quiet, Title, badge } from "../parts/layout.js";
import { jobLink, scheduleLink } from "../parts/links.js";
import { ShowOlder, Table, prose } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { getPages, paged, useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

export function NotificationsPage() {
  const { admin } = useUser();
  const filters = useFilters({ everybody: false, pages: 1 });
  const { pages } = filters.values;
  const everybody = admin && filters.values.everybody;
  const query = useQuery((get) => getPages(get, "/notifications", { scope: everybody ? "all" : "mine" }, pages), [everybody], paged(pages));
  const columns = {
    About: ({ job, schedule, owner }) => (job ? jobLink(job, owner) : scheduleLink(schedule, owner)),
    Owner: everybody && ((one) => one.owner),
    Outcome: (one) => one.outcome,
    To: (one) => one.destination,
    Time: (one) => time(one.created_at),
    Status: (one) => badge(one.status),
    Problem: ({ problem, tries }) => problem && prose(`${problem} (tried ${counted(tries, "time")})`, "cause"),
  };
  return html`
    <div>
      <${Title} text="Notifications">
        ${admin && html`<${Filters} filters=${filters}><${Field} name="everybody" label="Everybody’s" type="checkbox" /><//>`}
      <//>
      <${Quiet}>Mail and webhooks that tell how a job has ended. A job or a schedule asks for them with <code>notify</code>.<//>
    </div>
    <${Card}>
      <${Loaded} query=${query}>${(list) => html`
        <${Table} rows=${list.items} id=${(one) => one.id} columns=${columns} empty="There are none." />
        <${ShowOlder} list=${list} filters=${filters} />`}
      <//>
    <//>
    <${SigningKey} />`;
}

function SigningKey() {
  const [key, setKey] = useState(null);
  const show = async ({ get }) => setKey((await get("/notifications/key")).key);
  return html`
    <${Card} heading="Signing key">
      <${Quiet}>With it, a webhook’s receiver can check that a notification is yours and comes from this gateway.<//>
      ${key ? html`<${Copyable} text=${key} />` : html`<${ActionButton} work=${show}>Show key<//>`}
    <//>`;
}
