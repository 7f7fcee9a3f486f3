// The form for a schedule of one script or notebook. The client and the command offer the rest.

import { html, useRef } from "../../html.js";
import { Field, FileField, Form, words } from "../../parts/form.js";
import { Card, Quiet, Title } from "../../parts/layout.js";
import { announce } from "../../state/action.js";
import { navigate } from "../../state/address.js";
import { path } from "../../state/api.js";
import { useDraft } from "../../state/drafts.js";
import { lines } from "../create/options.js";
import { MISSED, OVERLAP } from "./common.js";

const LARGEST_SCRIPT = 16 * 2 ** 20;

export function NewSchedulePage() {
  const timezone = Intl.DateTimeFormat().resolvedOptions().timeZone;
  const draft = useDraft("new schedule", {
    name: "", cron: "", timezone, overlap: "skip", missed: "latest", workers: "", pip: "", secrets: "", outputs: "", notify: "",
  });
  const input = useRef();
  async function create({ send, signal }, values) {
    const { data } = await send("POST", "/schedules", { body: await requestFor(values, input.current.files[0]) });
    if (signal.aborted) return `The schedule ${data.name} was created.`;
    navigate(path`/schedules/${data.name}`);
    announce("warn", data.warning);
  }
  return html`
    <div class="stack narrow">
      <${Title} text="New schedule" />
      <${Card}>
        <${Form} class="stack" draft=${draft} submit=${create}>
          <${Field} name="name" label="Name" required autofocus />
          <${Field} name="cron" label="When" hint="minute, hour, day, month and weekday, as for cron" placeholder="0 2 * * *" required />
          <${Field} name="timezone" label="Time zone" required />
          <${FileField} input=${input} label="Python script or notebook" accept=".py,.ipynb" required />
          <${Field} name="workers" label="Workers" hint="empty for no cluster" type="number" min="0" />
          <${Field} name="pip" label="More packages" hint="optional, one on each line" rows="2" spellcheck=${false} />
          <${Field} name="secrets" label="Secrets" hint="optional" placeholder="DB_PASSWORD" />
          <${Field} name="outputs" label="Files to keep" hint="optional, one on each line" rows="2" placeholder="out/*.csv" spellcheck=${false} />
          <${Field} name="notify" label="Notify on failure" hint="optional, one mail address or webhook on each line" rows="2" spellcheck=${false} />
          <${Field} name="overlap" label="If the last run is still going" options=${Object.entries(OVERLAP)} />
          <${Field} name="missed" label="Ticks missed in an outage" options=${Object.entries(MISSED)} />
          <div class="row">
            <button class="primary">Create</button>
            <a class="button" href="#/schedules" onClick=${draft.clear}>Cancel</a>
          </div>
        <//>
      <//>
      <${Quiet}>For a pipeline, more files or a cluster’s options, use <code>gateway schedule create</code>.<//>
    </div>`;
}

async function requestFor({ workers, pip, secrets, outputs, notify, ...timing }, file) {
  if (file.size > LARGEST_SCRIPT) throw new Error(`${file.name} is too large for this form. Use “gateway schedule create”.`);
  return {
    ...timing,
    script: file.name,
    files: { [file.name]: await base64(file) },
    ...(workers === "" ? { cluster: false } : { workers: Number(workers) }),
    ...(lines(pip).length > 0 && { software: { pip: lines(pip) } }),
    secrets: words(secrets),
    outputs: lines(outputs).map((line) => line.trim()),
    notify: lines(notify).map((line) => line.trim()),
  };
}

const base64 = (file) => new Promise((resolve, reject) => {
  const reader = Object.assign(new FileReader(), { onload: () => resolve(reader.result.split(",")[1] ?? ""), onerror: () => reject(reader.error) });
  reader.readAsDataURL(file);
});
