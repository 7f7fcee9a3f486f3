// The files that a job has kept.

import { html } from "../../html.js";
import { ActionButton } from "../../parts/form.js";
import { size } from "../../parts/format.js";
import { Card, Loaded, Quiet, save } from "../../parts/layout.js";
import { Table, prose } from "../../parts/table.js";
import { path } from "../../state/api.js";
import { useQuery } from "../../state/query.js";
import { useUser } from "../../state/session.js";

const MOST_SHOWN = 200;
const COLUMNS = { File: (output) => prose(output.path), Size: (output) => size(output.size) };

export function Outputs({ job }) {
  const isOwn = useUser().name === job.owner;
  return html`<${Card} heading="Outputs">${isOwn ? html`<${Files} job=${job} />` : html`<${Quiet}>Only the owner may see them.<//>`}<//>`;
}

function Files({ job: { id, revision, ended_at } }) {
  const query = useQuery((get) => get(path`/jobs/${id}/outputs`, { limit: MOST_SHOWN }), [id], { every: null, again: revision });
  function downloadButton(output) {
    const download = async ({ get }) => save([await get(path`/jobs/${id}/output`, { path: output.path }, { as: "blob" })], output.path.split("/").at(-1));
    return html`<${ActionButton} work=${download} aria-label="Download ${output.path}">Download<//>`;
  }
  return html`
    <${Loaded} query=${query}>${({ items, next }) => items.length === 0 ? html`<${Quiet}>${ended_at ? "There are none." : "There are none yet."}<//>` : html`
      <div class="short" tabindex="0" role="region" aria-label="Outputs">
        <${Table} rows=${items} id=${(output) => output.path} columns=${COLUMNS} actions=${downloadButton} />
      </div>
      <${Quiet}>${next && `These are the first ${MOST_SHOWN}. `}To get all, run <code>gateway job download ${id}</code>.<//>`}
    <//>`;
}
