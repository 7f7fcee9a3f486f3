import { html } from "../html.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Field } from "../parts/form.js";
import { Card, Loaded, Quiet, Title, badge } from "../parts/layout.js";
import { Table, prose } from "../parts/table.js";
import { path } from "../state/api.js";
import { useQuery } from "../state/query.js";

const COLUMNS = {
  Backend: (backend) => backend.name,
  Kind: (backend) => backend.kind,
  Clusters: (backend) => backend.clusters,
  For: (backend) => backend.allowed_groups.join(", ") || "everybody",
  // During an upgrade, a replica that has no pools may answer.
  State: ({ drain, warm_pools = [] }) =>
    prose(drain ? [badge("draining"), ` ${drain.reason}`] : [badge("open"), ...warm_pools.map(fill)]),
};

export function BackendsPage() {
  const query = useQuery((get) => get("/backends"), []);
  return html`
    <${Title} text="Backends" />
    <${Card}>
      <${Loaded} query=${query}>${({ items }) => html`
        <${Table} rows=${items} id=${(backend) => backend.name} columns=${COLUMNS} actions=${drainButton} />`}
      <//>
    <//>`;
}

function fill({ name, ready, size }) {
  return ` ${name}: ${ready} of ${size} spares ready.`;
}

function drainButton({ name, drain }) {
  const route = path`/backends/${name}/drain`;
  if (drain) {
    return html`
      <${ConfirmButton} label="Reopen" subject=${name} question="Let ${name} take work again?" verb="Reopen" isSafe
        submit=${({ send }) => send("DELETE", route)} />`;
  }
  return html`
    <${ConfirmButton} label="Drain" subject=${name} question="Drain ${name}?" verb="Drain" isSafe
      submit=${({ send }, body) => send("PUT", route, { body })}>
      <${Quiet}>It takes no new clusters, and those on it cannot grow.<//>
      <${Field} name="reason" label="Reason" hint="which users will read" maxlength="500" />
      <${Field} name="stop" label="Stop its clusters too" type="checkbox" />
    <//>`;
}
