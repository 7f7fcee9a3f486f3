// One schedule.

import { html } from "../../html.js";
import { ConfirmButton } from "../../parts/dialog.js";
import { Field, Form } from "../../parts/form.js";
import { counted, joined } from "../../parts/format.js";
import { Card, Loaded, Notice, Quiet, Title } from "../../parts/layout.js";
import { jobLink } from "../../parts/links.js";
import { Table, prose } from "../../parts/table.js";
import { navigate } from "../../state/address.js";
import { path } from "../../state/api.js";
import { useDraft } from "../../state/drafts.js";
import { useQuery } from "../../state/query.js";
import { useUser } from "../../state/session.js";
import { MISSED, OVERLAP, PauseButton, outcome, status, tickTime } from "./common.js";

export function SchedulePage({ name, owner }) {
  const user = useUser();
  const query = useQuery((get) => get(path`/schedules/${name}`, { owner }), [name, owner]);
  return html`
    <${Loaded} query=${query} isPage>${(schedule) => html`
      <${Summary} schedule=${schedule} isOwn=${user.name === schedule.owner} />
      <${Notice} tone="warn" text=${schedule.paused} />
      <div class="columns">
        <${Timing} schedule=${schedule} />
        ${user.name === schedule.owner && html`<${Backfill} name=${schedule.name} />`}
      </div>
      <${History} schedule=${schedule} />`}
    <//>`;
}

function Summary({ schedule, isOwn }) {
  const { name, owner, title, cron, timezone, notify } = schedule;
  async function runNow({ send, signal }) {
    const { data } = await send("POST", path`/schedules/${name}/run`);
    if (!signal.aborted) navigate(path`/jobs/${data.id}`);
  }
  async function remove({ send, signal }) {
    await send("DELETE", path`/schedules/${name}`, { query: { owner } });
    if (!signal.aborted) navigate("/schedules");
  }
  return html`
    <div>
      <${Title} text=${name} badge=${status(schedule)}>
        ${isOwn && html`
          <${ConfirmButton} isSafe label="Run" subject=${name} question="Run ${name} now?" verb="Run now" submit=${runNow}>
            <${Quiet}>Its job is submitted even if an earlier one has not ended.<//>
          <//>`}
        <${PauseButton} schedule=${schedule} />
        <${ConfirmButton} label="Delete" subject=${name} question="Delete ${name}?" verb="Delete schedule" submit=${remove}>
          <${Quiet}>Its files and its history are lost. Its jobs stay, and go on.<//>
        <//>
      <//>
      <p>${title}</p>
      <${Quiet}>${joined([owner, html`<code>${cron}</code>`, timezone, notify.length > 0 && `notifies ${notify.join(", ")}`], " · ")}<//>
    </div>`;
}

const Timing = ({ schedule: { next_ticks, queued, overlap, missed } }) => html`
  <${Card} heading="Next ticks">
    ${next_ticks.length ? html`<ol>${next_ticks.map((tick) => html`<li>${tickTime(tick)}</li>`)}</ol>` : html`<${Quiet}>There are none.<//>`}
    ${queued > 0 && html`<p>Waiting for their turn: ${counted(queued, "earlier tick")}.</p>`}
    <${Quiet}>If the last run is still going: ${OVERLAP[overlap].toLowerCase()}. Of the ticks missed in an outage: ${MISSED[missed].toLowerCase()}.<//>
  <//>`;

function Backfill({ name }) {
  const draft = useDraft(`backfill ${name}`, { start: "", end: "" });
  const backfill = async ({ send }, { start, end }) => (await send("POST", path`/schedules/${name}/backfill`, { body: { start, end: end || null } })).data.warning;
  return html`
    <${Card} heading="Backfill">
      <${Quiet}>Run the past ticks of these days that have no job, oldest first.<//>
      <${Form} draft=${draft} submit=${backfill}>
        <${Field} name="start" label="First day" type="date" required />
        <${Field} name="end" label="Last day" hint="optional" type="date" />
        <button>Backfill</button>
      <//>
    <//>`;
}

function History({ schedule: { history, owner } }) {
  const columns = {
    Tick: (one) => tickTime(one.tick),
    Outcome: outcome,
    Job: (one) => (one.status ? jobLink(one.job, owner) : one.job),
    Note: (one) => prose(one.note, one.outcome === "refused" ? "cause" : "quiet"),
  };
  return html`
    <${Card} heading="History">
      <${Table} rows=${history} id=${(one) => `${one.tick} ${one.outcome} ${one.job}`} columns=${columns} empty="There have been no ticks yet." />
    <//>`;
}
