// One cluster.

import { html } from "../../html.js";
import { Field, Filters } from "../../parts/form.js";
import { costText, joined, tagsText, time } from "../../parts/format.js";
import { Card, Copyable, Loaded, Notice, Quiet, Title, badge } from "../../parts/layout.js";
import { buildLink } from "../../parts/links.js";
import { Log } from "../../parts/log.js";
import { Table, prose } from "../../parts/table.js";
import { useFilters } from "../../state/address.js";
import { ADDRESS, path } from "../../state/api.js";
import { useQuery } from "../../state/query.js";
import { useUser } from "../../state/session.js";
import { getEngines } from "../engines.js";
import { Use } from "../use.js";
import { DashboardLink, MadeFor, StopButton, nameOf, remarks, status } from "./common.js";
import { Joining } from "./joining.js";
import { Sharing } from "./sharing.js";
import { Workers } from "./workers.js";

const MOST_EVENTS = 1000;

export function ClusterPage({ name }) {
  const query = useQuery(async (get, previous) => {
    // The address may hold an alias, which can pass to another cluster while the page is open.
    const cluster = await get(path`/clusters/${previous?.cluster.name ?? name}`);
    const members = (await get(path`/clusters/${cluster.name}/members`)).items;
    const engine = previous?.engine ?? (await getEngines(get)).find((one) => one.name === cluster.engine) ?? {};
    return { cluster, members, engine };
  }, [name]);
  return html`
    <${Loaded} query=${query} isPage>${({ cluster, members, engine }) => html`
      <${Summary} cluster=${cluster} />
      ${remarks(cluster).map((remark) => html`<${Notice} ...${remark} />`)}
      <${AwaitedBuild} cluster=${cluster} />
      <div class="columns">
        <${Workers} cluster=${cluster} members=${members} />
        <div class="stack">
          <${Connect} cluster=${cluster} engine=${engine} />
          <${Sharing} cluster=${cluster} />
        </div>
      </div>
      <${Use} route=${path`/clusters/${cluster.name}`} status=${cluster.status} />
      <${Joining} cluster=${cluster} engine=${engine} />
      <${Events} name=${cluster.name} />
      ${members.length > 0 && html`<${MemberLog} cluster=${cluster} members=${members} />`}`}
    <//>`;
}

function Summary({ cluster }) {
  const facts = [
    cluster.alias && html`<code>${cluster.name}</code>`,
    cluster.owner,
    cluster.engine,
    cluster.backend,
    time(cluster.created_at),
    cluster.job && html`<${MadeFor} cluster=${cluster} />`,
    cluster.software?.build && ["software ", buildLink(cluster.software.build)],
    cluster.secrets?.length > 0 && `secrets ${cluster.secrets.join(", ")}`,
    tagsText(cluster.tags),
    costText(cluster.cost),
  ];
  return html`
    <div>
      <${Title} text=${nameOf(cluster)} badge=${status(cluster)}>
        <${DashboardLink} cluster=${cluster} class="button" />
        <${StopButton} cluster=${cluster} />
      <//>
      <${Quiet}>${joined(facts, " · ")}<//>
    </div>`;
}

// Only the owner and admins may read a build.
function AwaitedBuild({ cluster: { software, owner, status } }) {
  const user = useUser();
  return software?.build && status === "pending" && (user.admin || user.name === owner) && html`
    <${Card} heading=${["Build ", buildLink(software.build)]}>
      <${Log} label="Build log" route=${path`/builds/${software.build}`} fileName="build-${software.build}.log" />
    <//>`;
}

function Connect({ cluster, engine }) {
  const example = cluster.job ? engine.connect_to_job : engine.connect;
  if (!example || cluster.reason || !cluster.rights.includes("use")) return null;
  const lines = [
    "from gateway_client import Gateway",
    "",
    `gateway = Gateway(${JSON.stringify(ADDRESS)})`,
    example.replace("{cluster}", `gateway.connect("${cluster.name}")`),
  ];
  return html`
    <${Card} heading="Connect">
      <${Copyable} text=${lines.join("\n")} />
      <${Quiet}>To log in there, run <code>gateway login ${ADDRESS}</code> first.<//>
    <//>`;
}

function Events({ name }) {
  const query = useQuery(async (get, known = []) => {
    const { items } = await get(path`/clusters/${name}/events`, { after: known[0]?.sequence });
    return [...items.reverse(), ...known].slice(0, MOST_EVENTS);
  }, [name]);
  const columns = {
    Time: (event) => time(event.time),
    Event: (event) => prose([event.level !== "info" && [badge(event.level), " "], event.message]),
    By: (event) => event.actor,
  };
  return html`
    <${Card} heading="Events">
      <div class="short" tabindex="0" role="region" aria-label="Events">
        <${Loaded} query=${query}>${(events) => html`
          <${Table} rows=${events} id=${(event) => event.sequence} columns=${columns} empty="There are none." />`}
        <//>
      </div>
    <//>`;
}

function MemberLog({ cluster, members }) {
  const filters = useFilters({ member: members[0].name });
  const { member } = filters.values;
  const names = [...new Set([...members.map(({ name }) => name), member])];
  return html`
    <${Card} heading="Log">
      <${Filters} filters=${filters}><${Field} name="member" label="Member" options=${names.map((name) => [name, name])} /><//>
      <${Log} label="Log" route=${path`/clusters/${cluster.name}`} query=${{ member }} fileName="${nameOf(cluster)}-${member}.log"
        hasEnded=${members.some(({ name, phase }) => name === member && phase === "ended")} />
    <//>`;
}
