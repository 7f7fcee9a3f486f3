// Lists of clusters.

import { html } from "../html.js";
import { Field, Filters } from "../parts/form.js";
import { age, joined, money } from "../parts/format.js";
import { Card, Loaded, Title, badge } from "../parts/layout.js";
import { clusterLink } from "../parts/links.js";
import { ShowOlder, Table, prose } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { path } from "../state/api.js";
import { getPages, paged, useQuery } from "../state/query.js";
import { Budgets } from "./budgets.js";
import { DashboardLink, MadeFor, StopButton, remarks, status } from "./cluster/common.js";
import { DEFAULT_ENGINE } from "./engines.js";
import { Quotas } from "./quotas.js";

const ENDED_ROWS_STAY = 10 * 60_000;

export function MyClustersPage() {
  const filters = useFilters({ ended: false, pages: 1 });
  const [mine, shared] = [useClusters("mine", filters.values), useClusters("shared", filters.values)];
  return html`
    <${Title} text="Your clusters">
      <${Filters} filters=${filters}><${Field} name="ended" label="Show ended" type="checkbox" /><//>
      <a class="button primary" href="#/new">New cluster</a>
    <//>
    <${Card}><${List} query=${mine} filters=${filters} empty="You have no clusters${filters.values.ended ? "" : " running"}." /><//>
    ${(shared.data?.items.length > 0 || (shared.error && !shared.data)) && html`
      <${Card} heading="Shared with you"><${List} query=${shared} filters=${filters} withOwners /><//>`}
    <${Quotas} />
    <${Budgets} />`;
}

export function AllClustersPage() {
  const filters = useFilters({ owner: "", ended: false, pages: 1 });
  return html`
    <${Title} text="All clusters" />
    <${Filters} filters=${filters}>
      <${Field} name="owner" label="Owner" type="search" />
      <${Field} name="ended" label="Show ended" type="checkbox" />
    <//>
    <${Card}><${List} query=${useClusters("all", filters.values)} filters=${filters} withOwners empty="There are none." /><//>`;
}

function useClusters(scope, { owner, ended, pages }) {
  const query = { scope, owner_contains: owner?.trim(), status: ended ? "all" : "pending,running,stopping" };
  return useQuery(async (get, previous) => {
    const list = await getPages(get, "/clusters", query, pages);
    const left = ended ? [] : await latelyEnded(get, previous?.items ?? [], list.items);
    return { ...list, items: [...list.items, ...left].sort((a, b) => new Date(b.created_at) - new Date(a.created_at)) };
  }, [query], paged(pages));
}

// A cluster that ends in front of the user keeps its row for a while, so that they can read why.
async function latelyEnded(get, before, now) {
  const listed = new Set(now.map(({ name }) => name));
  const kept = [];
  for (let cluster of before.filter(({ name }) => !listed.has(name))) {
    if (!cluster.leftAt) {
      const gone = (error) => ([403, 404].includes(error.status) ? null : Promise.reject(error));
      cluster = { ...await get(path`/clusters/${cluster.name}`).catch(gone), leftAt: Date.now() };
    }
    if (cluster.ended_at && Date.now() - cluster.leftAt < ENDED_ROWS_STAY) kept.push(cluster);
  }
  return kept;
}

function List({ query, filters, withOwners, empty }) {
  const hasRemarks = query.data?.items.some((cluster) => remarks(cluster).length > 0);
  const columns = {
    Cluster: (cluster) => joined([
      clusterLink(cluster.name, cluster.alias),
      cluster.engine !== DEFAULT_ENGINE && badge(cluster.engine),
      cluster.job && html`<${MadeFor} cluster=${cluster} />`,
    ], " "),
    Owner: withOwners && ((cluster) => cluster.owner),
    Status: status,
    Backend: (cluster) => cluster.backend,
    Workers: (cluster) => !cluster.reason && cluster.groups.map(workers).join(", "),
    Age: (cluster) => age(cluster.created_at),
    Cost: query.data?.items.some(({ cost }) => cost) && (({ cost }) => cost && money(cost.amount, cost.currency)),
    Note: hasRemarks && ((cluster) => remarks(cluster).map(({ tone, text }) => prose(text, tone === "bad" ? "cause" : "quiet"))),
  };
  const actions = (cluster) => html`<${DashboardLink} cluster=${cluster} /><${StopButton} cluster=${cluster} />`;
  return html`
    <${Loaded} query=${query}>${(list) => html`
      <${Table} rows=${list.items} id=${(cluster) => cluster.name} columns=${columns} actions=${actions} empty=${empty} />
      <${ShowOlder} list=${list} filters=${filters} />`}
    <//>`;
}

function workers({ name, running, target, adaptive }, _, all) {
  return `${all.length > 1 ? `${name}: ` : ""}${running} of ${target}${adaptive ? ` (${adaptive.minimum} to ${adaptive.maximum})` : ""}`;
}
