// One job.

import { html } from "../../html.js";
import { ConfirmButton } from "../../parts/dialog.js";
import { ActionButton, Field, Filters } from "../../parts/form.js";
import { costText, joined, size, tagsText, time } from "../../parts/format.js";
import { Card, Loaded, Notice, Quiet, Title, badge, save } from "../../parts/layout.js";
import { clusterLink, jobLink, scheduleLink } from "../../parts/links.js";
import { Log } from "../../parts/log.js";
import { Table, prose } from "../../parts/table.js";
import { navigate, useFilters } from "../../state/address.js";
import { path } from "../../state/api.js";
import { useQuery } from "../../state/query.js";
import { useUser } from "../../state/session.js";
import { StopButton } from "../jobs.js";
import { Use } from "../use.js";
import { Items } from "./items.js";
import { Outputs } from "./outputs.js";
import { Steps } from "./steps.js";

// During an upgrade, an older replica may answer without these.
const IF_OLDER = { secrets: [], outputs: [], steps: [] };
const SUFFIXES = { bytes: "bin", json: "json", pickle: "pickle" };
const ATTEMPT_COLUMNS = {
  Attempt: (attempt) => attempt.number,
  Cluster: (attempt) => attempt.cluster && clusterLink(attempt.cluster),
  Began: (attempt) => time(attempt.created_at),
  "Program started": (attempt) => time(attempt.started_at),
  Ended: (attempt) => time(attempt.ended_at),
  How: (attempt) => prose(attempt.reason?.message),
};

export function JobPage({ id, owner }) {
  const query = useQuery(async (get) => ({ ...IF_OLDER, ...await get(path`/jobs/${id}`, { owner }) }), [id, owner]);
  return html`
    <${Loaded} query=${query} isPage>${(job) => html`
      <${Summary} job=${job} />
      <${Notice} tone=${{ done: "good", failed: "bad" }[job.status] ?? "warn"} text=${job.reason?.message ?? job.waiting} log=${job.reason?.log_tail} />
      <${Notice} tone="warn" text=${job.output_warning && `Outputs: ${job.output_warning}`} />
      ${job.items && html`<${Items} job=${job} />`}
      ${job.result && html`<${Result} job=${job} />`}
      ${job.outputs.length > 0 && html`<${Outputs} job=${job} />`}
      ${job.steps.length > 0 ? html`<${Steps} job=${job} />` : html`<${Attempts} job=${job} />`}
      ${job.attempts.length > 0 && html`<${Use} route=${path`/jobs/${job.id}`} query=${{ owner: job.owner }} status=${job.status} />`}
      ${job.attempts.length > 0 && html`<${AttemptLog} job=${job} />`}`}
    <//>`;
}

function Summary({ job }) {
  const facts = [
    job.owner,
    job.engine,
    job.backend,
    time(job.created_at),
    job.exit_code !== null && `exit code ${job.exit_code}`,
    job.pipeline && ["a step of ", jobLink(job.pipeline, job.owner)],
    job.schedule && ["submitted by ", scheduleLink(job.schedule, job.owner), job.tick && [" for ", time(job.tick)]],
    job.secrets.length > 0 && `secrets ${job.secrets.join(", ")}`,
    tagsText(job.tags),
    costText(job.cost),
  ];
  async function remove({ send, signal }) {
    await send("DELETE", path`/jobs/${job.id}`, { query: { owner: job.owner } });
    if (!signal.aborted) navigate("/jobs");
  }
  return html`
    <div>
      <${Title} text=${job.id} badge=${badge(job.status)}>
        <${StopButton} job=${job} />
        <${RetryButton} job=${job} />
        ${job.ended_at && html`
          <${ConfirmButton} label="Delete" subject=${job.id} question="Delete ${job.id}?" verb="Delete job" submit=${remove}>
            <${Quiet}>Its result, outputs and logs are lost, and its id can be used again.<//>
          <//>`}
      <//>
      <p>${job.title}</p>
      <${Quiet}>${joined(facts, " · ")}<//>
      ${job.after.length > 0 && job.steps.length === 0 && html`<${Quiet}>Runs after ${joined(job.after.map((id) => jobLink(id, job.owner)), ", ")}<//>`}
    </div>`;
}

function RetryButton({ job: { id, owner, status, revision, items, steps } }) {
  const isOwn = useUser().name === owner;
  const retry = ({ send }) => send("POST", path`/jobs/${id}/retry`, { query: { revision } });
  const what = items ? "Its items that are not done run" : steps.length ? "Its steps that are not done run" : "It runs";
  return isOwn && ["failed", "stopped"].includes(status) && html`
    <${ConfirmButton} isSafe label="Retry" subject=${id} question="Retry ${id}?" verb="Retry job" submit=${retry}>
      <${Quiet}>${what} again, and so do the jobs that failed because of it.<//>
    <//>`;
}

function Attempts({ job: { attempts, ended_at } }) {
  const columns = { ...ATTEMPT_COLUMNS, ...(!attempts.some(({ cluster }) => cluster) && { Cluster: false }) };
  return html`
    <${Card} heading="Attempts">
      <${Table} rows=${attempts.map((attempt, at) => ({ ...attempt, number: at + 1 }))} id=${(attempt) => attempt.number}
        columns=${columns} empty=${ended_at ? "There were none." : "There are none yet."} />
    <//>`;
}

function Result({ job: { id, owner, result } }) {
  const isOwn = useUser().name === owner;
  const download = async ({ get }) => save([await get(path`/jobs/${id}/result`, {}, { as: "blob" })], `${id}.${SUFFIXES[result.format]}`);
  return html`
    <${Card} heading="Result">
      <p>${size(result.size)}${result.format !== "bytes" && ` of ${result.format}`}.${!isOwn && " Only the owner may download it."}</p>
      ${isOwn && html`<div class="row"><${ActionButton} work=${download}>Download result<//></div>`}
    <//>`;
}

function AttemptLog({ job: { id, owner, attempts, ended_at } }) {
  const filters = useFilters({ attempt: "" });
  const { attempt } = filters.values;
  const options = [["", "Latest"], ...attempts.map((_, at) => [`${at + 1}`, at + 1])];
  return html`
    <${Card} heading="Log">
      ${attempts.length > 1 && html`<${Filters} filters=${filters}><${Field} name="attempt" label="Attempt" options=${options} /><//>`}
      <${Log} label="Log" route=${path`/jobs/${id}`} query=${{ owner, attempt }} hasEnded=${Boolean(ended_at)}
        fileName="${id}-${attempt || attempts.length}.log" />
    <//>`;
}
