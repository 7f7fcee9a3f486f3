// What waits for room, and how much of the site users have had.

import { html } from "../html.js";
import { Field, Filters } from "../parts/form.js";
import { counted, joined, number, size } from "../parts/format.js";
import { Card, Loaded, Quiet, Title } from "../parts/layout.js";
import { buildLink, clusterLink, jobLink } from "../parts/links.js";
import { Table, prose } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

const LINKS = { job: ({ name, owner }) => jobLink(name, owner), build: ({ name }) => buildLink(name) };
const percent = (share) => share.toLocaleString(undefined, { style: "percent", maximumFractionDigits: 1 });
const SHARE_COLUMNS = {
  User: (one) => one.user,
  Weight: (one) => number(one.weight),
  Group: (one) => one.group && `${one.group} (weight ${number(one.group_weight)})`,
  Lately: (one) => percent(one.recent),
  Now: (one) => percent(one.present),
};

export function LinePage() {
  const { admin } = useUser();
  const filters = useFilters({ everybody: false });
  const everybody = admin && filters.values.everybody;
  const query = useQuery((get) => get("/line", { scope: everybody ? "all" : "mine" }), [everybody]);
  const columns = {
    Request: (one) => [one.kind, " ", LINKS[one.kind]?.(one) ?? clusterLink(one.name)],
    Owner: everybody && ((one) => one.owner),
    Place: (one) => one.place,
    Needs: ({ needs: { cores, memory, gpus } }) => joined([counted(cores, "core"), size(memory), gpus > 0 && counted(gpus, "GPU")], ", "),
    "Waits for": (one) => prose(one.waiting, "quiet"),
  };
  return html`
    <div>
      <${Title} text="Line">
        ${admin && html`<${Filters} filters=${filters}><${Field} name="everybody" label="Everybody’s" type="checkbox" /><//>`}
      <//>
      <${Quiet}>When a quota is full, room goes first to whoever has lately had least of their share.<//>
    </div>
    <${Loaded} query=${query}>${({ items, total, shares }) => html`
      <${Card}>
        <${Table} rows=${items} id=${(one) => `${one.owner} ${one.kind} ${one.name} ${one.group}`} columns=${columns} empty="Nothing waits for room." />
        ${total > items.length && html`<${Quiet}>And ${(total - items.length).toLocaleString()} more.<//>`}
      <//>
      ${shares.length > 0 && html`
        <${Card} heading="Shares of the site"><${Table} rows=${shares} id=${(one) => `${one.group} ${one.user}`} columns=${SHARE_COLUMNS} /><//>`}`}
    <//>`;
}
