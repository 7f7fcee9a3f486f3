// For admins: how each replica's latest reading of its config went, and the button that reloads it.

import { html } from "../html.js";
import { ConfirmButton } from "../parts/dialog.js";
import { time } from "../parts/format.js";
import { Card, Loaded, Notice, Quiet } from "../parts/layout.js";
import { Table, prose } from "../parts/table.js";
import { useQuery } from "../state/query.js";

const COLUMNS = {
  Replica: (one) => one.host,
  Loaded: (one) => time(one.loaded_at) ?? "It is too old to reload.",
  "Changed then": (one) => prose(one.changed.join(", ") || "nothing"),
};

export function Config() {
  const query = useQuery((get) => get("/config"), []);
  return html`
    <${Card} heading="Config">
      <div class="stack">
        <${Loaded} query=${query}>${({ replicas, differences }) => html`
          <${Notice} tone="bad" text=${differences.length > 0 && `The replicas differ in ${differences.join(", ")}.`} />
          ${replicas.map(({ host, problem, needs_restart: rest }) => html`
            <${Notice} tone="bad" text=${problem && `${host} has kept its old config. ${problem}`} />
            <${Notice} tone="warn" text=${rest.length > 0 && `${host} needs a restart to change ${rest.join(", ")}.`} />`)}
          <${Table} rows=${replicas} id=${(one) => one.name} columns=${COLUMNS} />`}
        <//>
        <div class="row">
          <${ConfirmButton} isSafe label="Reload" subject="the config" question="Reload the config?" verb="Reload config"
            submit=${({ send }) => send("POST", "/config/reload")}>
            <${Quiet}>Every replica reads its file again. Clusters and connections go on, and a bad file changes nothing.<//>
          <//>
        </div>
      </div>
    <//>`;
}
