// Secrets, which can be set and deleted but never read.

import { html, useRef } from "../html.js";
import { ConfirmButton } from "../parts/dialog.js";
import { Field, FileField, Form } from "../parts/form.js";
import { time } from "../parts/format.js";
import { Card, Loaded, Quiet, Title } from "../parts/layout.js";
import { Table, prose } from "../parts/table.js";
import { announce } from "../state/action.js";
import { path } from "../state/api.js";
import { useDraft } from "../state/drafts.js";
import { useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

const COLUMNS = { Secret: (secret) => prose(secret.name), Set: (secret) => time(secret.set_at), By: (secret) => secret.set_by };

export function SecretsPage() {
  const { admin } = useUser();
  const query = useQuery((get) => get("/secrets"), []);
  const isOfGroup = ({ name }) => name.includes("/");
  return html`
    <div>
      <${Title} text="Secrets" />
      <${Quiet}>A secret reaches only the jobs and clusters that name it. It can be replaced, but not read back.<//>
    </div>
    <${SetSecret} />
    <${Card}>
      <${Loaded} query=${query}>${({ items }) => html`
        <${Table} rows=${items} id=${(secret) => secret.name} columns=${COLUMNS} empty="There are none."
          actions=${(secret) => (admin || !isOfGroup(secret)) && deleteButton(secret)} />`}
      <//>
    <//>`;
}

function SetSecret() {
  const { admin } = useUser();
  const draft = useDraft(null, { name: "", value: "" });
  const input = useRef();
  async function set({ send }, { name, value }) {
    const [file] = input.current.files;
    if (Boolean(file) === Boolean(value)) throw new Error("Give either a value or a file.");
    const { data } = await send("PUT", path`/secrets/${name.trim()}`, { body: file ?? new Blob([value]) });
    if (input.current) input.current.value = "";
    announce("good", `The secret ${data.name} is set. What is running keeps the value that it started with.`);
  }
  return html`
    <${Card} heading="Add or replace a secret">
      <${Form} draft=${draft} submit=${set}>
        <${Field} name="name" label="Name" hint=${admin && "GROUP/NAME for a group’s"} placeholder="DB_PASSWORD" required autocomplete="off" />
        <${Field} name="value" label="Value" type="password" autocomplete="new-password" />
        <${FileField} input=${input} label="Or a file" />
        <button class="primary">Set secret</button>
      <//>
    <//>`;
}

const deleteButton = ({ name }) => html`
  <${ConfirmButton} label="Delete" subject=${name} question="Delete ${name}?" verb="Delete secret" submit=${({ send }) => send("DELETE", path`/secrets/${name}`)}>
    <${Quiet}>The jobs and schedules that name it will fail until it is set again.<//>
  <//>`;
