// For admins: the backends' load, waste, failures, and the config.

import { html } from "../html.js";
import { Field, Filters } from "../parts/form.js";
import { counted, number, rounded, size } from "../parts/format.js";
import { Card, Loaded, Quiet, Title, badge } from "../parts/layout.js";
import { clusterLink } from "../parts/links.js";
import { Table, prose } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { useQuery } from "../state/query.js";
import { Config } from "./config.js";

const PERIOD = 15_000;
const SPANS = [["7", "7 days"], ["1", "a day"], ["30", "30 days"]];
const held = (key, format) => (one) => `${format(one.held[key])}${key in one.capacity ? ` of ${format(one.capacity[key])}` : ""}`;
const LOAD_COLUMNS = {
  Backend: (one) => one.name,
  "Cores held": held("cores", number),
  "Cores used": (one) => rounded(one.cpu),
  "Memory held": held("memory", size),
  "Memory used": (one) => size(Math.round(one.memory)),
  "GPUs held": held("gpus", number),
  "In line": (one) => (one.waiting ? html`<a href="#/line?everybody=true">${one.waiting}, for ${counted(one.waiting_cores, "core")}</a>` : "0"),
};
const WASTE_COLUMNS = {
  Cluster: (one) => clusterLink(one.name, one.alias),
  Owner: (one) => one.owner,
  Status: (one) => badge(one.status),
  "Unused core hours": (one) => rounded(one.unused_core_hours),
  "Unused GiB hours": (one) => rounded(one.unused_memory_gib_hours),
  Advice: (one) => prose(one.advice.join(" "), "quiet"),
};
const FAILURE_COLUMNS = {
  Reason: (one) => html`<code>${one.code}</code>`,
  "Of a": (one) => one.kind,
  Times: (one) => one.count.toLocaleString(),
  "For example": (one) => prose(one.example, "cause"),
};

export function OverviewPage() {
  const filters = useFilters({ days: SPANS[0][0] });
  const { days } = filters.values;
  const query = useQuery((get) => get("/overview", { days }), [days], { every: PERIOD });
  return html`
    <${Title} text="Overview">
      <${Filters} filters=${filters}><${Field} name="days" label="Waste and failures over" options=${SPANS} /><//>
    <//>
    <${Loaded} query=${query}>${({ backends, wasteful, failures }) => html`
      <${Card} heading="Backends">
        <${Table} rows=${backends} id=${(one) => one.name} columns=${LOAD_COLUMNS} />
        <${Quiet}>What is used is measured on workers and drivers. What is held includes schedulers.<//>
      <//>
      <${Card} heading="Most wasteful clusters">
        <${Table} rows=${wasteful} id=${(one) => one.name} columns=${WASTE_COLUMNS} empty="No waste has been measured." />
      <//>
      <${Card} heading="Failures">
        <${Table} rows=${failures} id=${(one) => `${one.kind} ${one.code}`} columns=${FAILURE_COLUMNS} empty="Nothing has failed." />
      <//>`}
    <//>
    <${Config} />`;
}
