// The list of jobs.

import { html } from "../html.js";
import { ConfirmButton, ReasonField } from "../parts/dialog.js";
import { Field, Filters } from "../parts/form.js";
import { age } from "../parts/format.js";
import { Card, Loaded, Quiet, Title, badge } from "../parts/layout.js";
import { jobLink } from "../parts/links.js";
import { ShowOlder, Table, prose } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { path } from "../state/api.js";
import { getPages, paged, useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

const STATUSES = [["all", "Any"], ["waiting,running", "Not ended"], ["done", "Done"], ["failed", "Failed"], ["stopped", "Stopped"]];

export function JobsPage() {
  const { admin } = useUser();
  const filters = useFilters({ status: "all", everybody: false, owner: "", pages: 1 });
  const { status, owner, pages } = filters.values;
  const everybody = admin && filters.values.everybody;
  const wanted = everybody ? { status, scope: "all", owner_contains: owner.trim() } : { status };
  const query = useQuery((get) => getPages(get, "/jobs", wanted, pages), [wanted], paged(pages));
  const columns = {
    Job: (job) => jobLink(job.id, job.owner),
    Owner: everybody && ((job) => job.owner),
    Status: (job) => badge(job.status),
    Engine: (job) => job.engine,
    Age: (job) => age(job.created_at),
    Title: (job) => prose(job.title),
    Note: (job) => job.status !== "done" && prose(job.reason?.message ?? job.waiting, job.status === "failed" ? "cause" : "quiet"),
  };
  return html`
    <${Title} text="Jobs"><a class="button" href="#/notifications">Notifications</a><//>
    <${Filters} filters=${filters}>
      <${Field} name="status" label="Status" options=${STATUSES} />
      ${admin && html`<${Field} name="everybody" label="Everybody’s" type="checkbox" />`}
      ${everybody && html`<${Field} name="owner" label="Owner" type="search" />`}
    <//>
    <${Card}>
      <${Loaded} query=${query}>${(list) => html`
        <${Table} rows=${list.items} id=${(job) => `${job.id} ${job.owner}`} columns=${columns} empty="There are none."
          actions=${(job) => html`<${StopButton} job=${job} />`} />
        <${ShowOlder} list=${list} filters=${filters} />`}
      <//>
    <//>`;
}

export function StopButton({ job: { id, owner, ended_at } }) {
  const stop = ({ send }, { reason }) => send("POST", path`/jobs/${id}/stop`, { query: { owner, reason } });
  return !ended_at && html`
    <${ConfirmButton} label="Stop" subject=${id} question="Stop ${id}?" verb="Stop job" submit=${stop}>
      <${Quiet}>It is not tried again, and the jobs that need it done will not run.<//>
      <${ReasonField} owner=${owner} />
    <//>`;
}
