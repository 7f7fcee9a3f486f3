// The form for a new cluster, made from the admin's options.

import { html, useRef } from "../../html.js";
import { Field, Form, words } from "../../parts/form.js";
import { Card, Loaded, Notice, Title } from "../../parts/layout.js";
import { announce } from "../../state/action.js";
import { navigate } from "../../state/address.js";
import { path } from "../../state/api.js";
import { useDraft } from "../../state/drafts.js";
import { useQuery } from "../../state/query.js";
import { getEngines, orIfOlder } from "../engines.js";
import { BackendFields, backendEntries, chosenBackends, optionsOf } from "./backends.js";
import { OptionFields, lines, mapping, optionEntries, readOptions } from "./options.js";
import { Price } from "./price.js";

export function CreatePage() {
  const site = useQuery(async (get, previous) => {
    const [{ items: backends }, offer] = await Promise.all([get("/backends"), previous ?? getOffer(get)]);
    return { ...offer, backends };
  }, []);
  return html`
    <div class="stack narrow">
      <${Title} text="New cluster" />
      <${Loaded} query=${site}>${(data) => html`<${CreateForm} ...${data} />`}<//>
    </div>`;
}

async function getOffer(get) {
  const [{ fields }, engines, software] = await Promise.all([
    get("/options"), getEngines(get), get("/software").catch(orIfOlder({ enabled: false })),
  ]);
  return { fields, engines: engines.filter((engine) => engine.backends.length > 0), software };
}

const getOptions = async (get, backend) => (await get("/options", { backend })).fields.filter(({ field }) => field !== "backend");

function CreateForm({ backends, fields, engines, software }) {
  const entries = useDraft("new cluster", { alias: "", groups: [0], software: "", pip: "", secrets: "", tags: "" });
  const { typed } = entries;
  const engine = engines.find(({ name }) => name === typed.engine) ?? engines[0];

  // The gateway adds this option if it has several backends. With one, an admin's own may have the name.
  const choice = fields.find(({ field, spec }) => field === "backend" && spec.options?.every((one) => backends.some(({ name }) => name === one)));
  const usable = backends.filter(({ name }) => (choice?.spec.options.includes(name) ?? true) && (engine?.backends.includes(name) ?? true));
  const backend = usable.find(({ name }) => name === typed.backend) ?? usable.find(({ drain }) => !drain) ?? usable[0];
  const chosen = choice && backend?.name;
  const offer = useQuery(async (get) => (chosen ? getOptions(get, chosen) : fields), [chosen], { every: null });

  const groups = entries.values.groups.slice(0, engine?.several_groups === false ? 1 : undefined);
  const forGroups = chosen && engine?.spans_backends && usable.length > 1 ? usable.map(({ name }) => name) : [];
  const backendsOf = (id) => chosenBackends(id, typed, forGroups, chosen);
  const others = [...new Set(groups.flatMap(backendsOf))].filter((name) => name !== chosen).sort();
  const otherOffers = useQuery(
    async (get) => Object.fromEntries(await Promise.all(others.map(async (name) => [name, await getOptions(get, name)]))),
    [others.join()], { every: null });
  const optionsFor = (id) => optionsOf(backendsOf(id), { ...otherOffers.data, [chosen]: offer.data });
  const values = Object.assign(
    Object.fromEntries(groups.flatMap((id) => [[`${id}.name`, id ? "" : "default"], [`${id}.workers`, 1]])),
    entries.values,
    ...groups.map((id) => optionEntries(optionsFor(id) ?? [], `${id}.options.`, typed)),
    ...groups.map((id) => backendEntries(id, backendsOf(id))),
    { engine: engine?.name, backend: chosen, groups },
  );

  const create = useCreate();
  function makeBody() {
    if (!offer.data || !groups.every(optionsFor)) throw new Error("The options have not been loaded yet.");
    const read = groups.map((id) => ({ id, backends: backendsOf(id), options: readOptions(optionsFor(id), `${id}.options.`, values) }));
    return requestFor(values, others.length ? acrossBackends(read, typed, chosen, offer.data) : onOneBackend(read));
  }
  return html`
    ${usable.filter(({ drain }) => drain).map(({ name, drain }) => html`
      <${Notice} tone=${name === backend.name ? "bad" : "warn"} text="The backend ${name} is being drained, and takes no new clusters. ${drain.reason}" />`)}
    <${Card}>
      <${Form} class="stack" draft=${{ ...entries, values }} submit=${(tools) => create(tools, makeBody())}>
        <${Field} name="alias" label="Name" hint="optional" maxlength="100" autofocus />
        ${engines.length > 1 && html`<${Field} name="engine" label="Engine" options=${engines.map(({ name, title }) => [name, title])} />`}
        ${choice && usable.length > 1 && html`
          <${Field} name="backend" label="Backend" options=${usable.map(({ name, drain }) => [name, drain ? `${name} (draining)` : name, Boolean(drain)])} />`}
        <${Loaded} query=${offer}>${() => groups.map((id) => html`
          <${Group} key=${id} id=${id} isNamed=${groups.length > 1}
            remove=${() => entries.set({ groups: groups.filter((other) => other !== id) })}>
            <${BackendFields} id=${id} names=${forGroups} chosen=${backendsOf(id)} />
            <${Loaded} query=${{ ...otherOffers, data: optionsFor(id) }}>${(options) => html`
              <${OptionFields} options=${options} prefix="${id}.options." />`}
            <//>
          <//>`)}
        <//>
        ${engine?.several_groups !== false && html`
          <button type="button" onClick=${() => entries.set({ groups: [...groups, Math.max(...groups) + 1] })}>Add a worker group</button>`}
        ${software.enabled && html`<${SoftwareFields} environments=${software.environments} />`}
        <${Field} name="secrets" label="Secrets" hint="optional" placeholder="DB_PASSWORD" />
        <${Field} name="tags" label="Tags" hint="optional" placeholder="project=apollo" />
        <${Field} name="wait_in_line" label="If a quota is full, wait in line" type="checkbox" />
        ${backends.some(({ price }) => price) && html`<${Price} makeBody=${makeBody} />`}
        <div class="row">
          <button class="primary">Create</button>
          <a class="button" href="#/" onClick=${entries.clear}>Cancel</a>
        </div>
      <//>
    <//>`;
}

const Group = ({ id, isNamed, remove, children }) => html`
  <div class="stack ${isNamed ? "boxed" : ""}">
    ${isNamed && html`<${Field} name="${id}.name" label="Group name" required maxlength="20" autofocus=${id > 0} />`}
    <${Field} name="${id}.workers" label="Workers" type="number" min="0" required />
    ${children}
    ${id > 0 && html`<button type="button" onClick=${remove}>Remove this group</button>`}
  </div>`;

const SoftwareFields = ({ environments }) => html`
  ${environments.length > 0 && html`
    <${Field} name="software" label="Software" options=${[["", "The site’s own"], ...environments.map((name) => [name, name])]} />`}
  <${Field} name="pip" label="More packages" hint="optional, one on each line" rows="3" placeholder=${"xarray>=2026\nzarr"} spellcheck=${false} />`;

// The scheduler takes its options from the first group.
const onOneBackend = (groups) => ({ options: groups[0].options, groups });

// Backends differ in their defaults, so an option that was left alone is not sent. But a group
// would inherit what the cluster was given, so for those options it sends what its fields show.
function acrossBackends(groups, typed, home, homeOffer) {
  const only = (options, keeps) => Object.fromEntries(Object.entries(options).filter(([name]) => keeps(name)));
  const isTyped = ({ id }, name) => `${id}.options.${name}` in typed;
  const [first] = groups;
  const isForScheduler = (name) => first.backends.includes(home) && isTyped(first, name) && homeOffer.some(({ field }) => field === name);
  const own = (group) => ({ ...only(group.options, (name) => isTyped(group, name) || isForScheduler(name)), backend: group.backends });
  return { options: only(first.options, isForScheduler), groups: groups.map((group) => ({ ...group, options: own(group) })), spans: true };
}

function requestFor(values, asked) {
  const groups = asked.groups.map(({ id, options }) => [values[`${id}.name`], { workers: Number(values[`${id}.workers`]), options }]);
  if (new Set(groups.map(([name]) => name)).size < groups.length) throw new Error("Two groups have the same name.");
  const [[, first]] = groups;
  const [pip, secrets] = [lines(values.pip), words(values.secrets)];
  return {
    alias: values.alias.trim() || null,
    engine: values.engine,
    options: { ...asked.options, ...(values.backend && { backend: values.backend }) },
    ...(groups.length > 1 || asked.spans ? { groups: Object.fromEntries(groups) } : { workers: first.workers }),
    ...((values.software || pip.length > 0) && { software: { environment: values.software || null, pip } }),
    ...(secrets.length > 0 && { secrets }),
    ...(values.tags.trim() && { tags: mapping(values.tags.replace(/[\s,]+(?=[\w.-]+\s*=)/g, "\n"), "Tags") }),
    ...(values.wait_in_line && { wait_in_line: true }),
  };
}

// The same entries keep their idempotency key, so trying again after a lost answer makes no second cluster.
function useCreate() {
  const last = useRef({});
  return async ({ send, signal }, body) => {
    const text = JSON.stringify(body);
    if (last.current.text !== text) last.current = { text, key: crypto.getRandomValues(new Uint32Array(4)).join("-") };
    const { status, data } = await send("POST", "/clusters", { body, headers: { "Idempotency-Key": last.current.key } }).catch((error) => {
      error.message = error.message.replace(/^(A cluster's|An) alias\b/, "A cluster’s name");
      throw error;
    });
    if (status === 200 && body.alias) throw new Error(`The name “${data.alias}” is in use by a cluster of yours. Choose another, or stop that one first.`);
    if (signal.aborted) return `The cluster ${data.alias ?? data.name} was created.`;
    navigate(path`/clusters/${data.name}`);
    announce("warn", data.warning);
  };
}
