// A cluster's groups, with the forms that scale them, and its members.

import { html } from "../../html.js";
import { Field, Form } from "../../parts/form.js";
import { counted, size } from "../../parts/format.js";
import { Card, Quiet, badge } from "../../parts/layout.js";
import { Table, prose } from "../../parts/table.js";
import { path } from "../../state/api.js";
import { useDraft } from "../../state/drafts.js";

const JOINED = "(joined)";

export function Workers({ cluster, members }) {
  const hasSeveral = cluster.groups.length > 1;
  const columns = {
    Member: ({ name, group }) => (hasSeveral && group ? `${name} (${group})` : name),
    Phase: ({ phase, reason }) => badge(reason?.failure ? "failed" : phase),
    "Runs on": ({ backend = cluster.backend, host }) => [backend, host && html`<div class="quiet">${host}</div>`],
    Note: ({ reason, waiting }) => prose(reason?.message ?? waiting),
  };
  return html`
    <${Card} heading="Workers">
      <div class="stack">
        ${cluster.groups.map((group) => html`
          <div key=${group.name} role="group" aria-label="Workers in ${group.name}">
            <p>${hasSeveral && [badge(group.name), " "]}${!cluster.reason && state(group)}${shape(group)}</p>
            <${Backends} cluster=${cluster} group=${group} />
            ${!cluster.reason && !isJoined(group) && cluster.rights.includes("use") && html`
              <div class="row forms">
                <${SizeForm} cluster=${cluster} group=${group} verb="Scale" />
                <${SizeForm} cluster=${cluster} group=${group} verb="Adapt" />
              </div>`}
          </div>`)}
        <div class="short" tabindex="0" role="region" aria-label="Members">
          <${Table} rows=${members} id=${(member) => member.id} columns=${columns} empty="There are no members." />
        </div>
      </div>
    <//>`;
}

// During an upgrade, an older replica names no backends.
const isJoined = ({ backends = [] }) => backends[0]?.backend === JOINED;

function Backends({ cluster, group }) {
  const { backends = [] } = group;
  if (isJoined(group)) return html`<${Quiet}>Joined from users’ own machines, where they are started and stopped.<//>`;
  if (backends.every(({ backend }) => backend === cluster.backend)) return null;
  const hasCounts = backends.length > 1 && !cluster.reason;
  const parts = backends.map(({ backend, running, target }) => (hasCounts ? `${backend} (${running} of ${target})` : backend));
  return html`<${Quiet}>On ${parts.join(", then ")}.<//>`;
}

const state = ({ running, target, awaited, adaptive }) => [
  html`<strong>${running} of ${target} running</strong>`,
  awaited > 0 && `, ${awaited} more in line`,
  adaptive && `, adapting from ${adaptive.minimum} to ${adaptive.maximum}`,
  ". ",
];

const shape = ({ cores, gpus, memory }) => `Each has ${counted(cores, "core")}${gpus ? `, ${counted(gpus, "GPU")}` : ""} and ${size(memory)}.`;

const LABELS = { count: "Count", minimum: "Minimum", maximum: "Maximum" };
const PRESENT = {
  Scale: ({ target, awaited = 0 }) => ({ count: target + awaited, wait_in_line: awaited > 0 }),
  Adapt: ({ adaptive }) => ({ minimum: adaptive?.minimum ?? "", maximum: adaptive?.maximum ?? "" }),
};

function SizeForm({ cluster, group, verb }) {
  const route = path`/clusters/${cluster.name}`;
  const draft = useDraft(`${verb} ${cluster.name} ${group.name}`, PRESENT[verb](group));
  async function submit({ get, send }) {
    // The page may be seconds behind, and a field that was not touched must not undo another's change.
    const now = (await get(route)).groups.find(({ name }) => name === group.name);
    const { wait_in_line, ...sizes } = { ...PRESENT[verb](now), ...draft.typed };
    const body = Object.fromEntries(Object.entries(sizes).map(([name, text]) => [name, text === "" ? null : Number(text)]));
    if (wait_in_line) body.wait_in_line = true;
    return (await send("POST", `${route}/${verb.toLowerCase()}`, { body: { ...body, group: group.name } })).data.warning;
  }
  return html`
    <${Form} draft=${draft} submit=${submit}>
      ${Object.keys(draft.values).filter((name) => name in LABELS).map((name) => html`
        <${Field} name=${name} label=${LABELS[name]} type="number" min="0" required=${name === "count"} />`)}
      ${verb === "Scale" && html`<${Field} name="wait_in_line" label="Wait in line" type="checkbox" />`}
      <button>${verb}</button>
    <//>`;
}
