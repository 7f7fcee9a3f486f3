// Forms, whose fields show a draft or the address's filters.

import { createContext, html, useContext, useEffect, useRef } from "../html.js";
import { useAction } from "../state/action.js";

const DOUBLE_CLICK = 1000;
const Entries = createContext(null);

// `submit` is an action's work, and gets the draft's values. If it succeeds, the draft is cleared.
// `footer` draws what depends on the action's state.
export function Form({ draft, submit, footer, children, ...attributes }) {
  const form = useRef();
  const succeededAt = useRef(0);
  const action = useAction(async (tools) => {
    const fields = [...form.current.querySelectorAll("[data-label]")];
    const blank = fields.find((field) => field.required && !field.value.trim());
    if (blank) throw new Error(`“${blank.dataset.label}” needs more than spaces.`);
    try {
      return await submit(tools, draft.values);
    } catch (error) {
      if (error.code === "invalid") error.message = withLabels(error.message, fields);
      throw error;
    }
  });
  async function onSubmit(event) {
    event.preventDefault();
    // A quick gateway answers between the two clicks of a double click.
    const isRepeat = Math.abs(Date.now() - succeededAt.current) < DOUBLE_CLICK && !Object.keys(draft.typed).length;
    if (!isRepeat && await action.run()) {
      succeededAt.current = Date.now();
      draft.clear();
    }
  }
  return html`
    <form ref=${form} aria-busy=${Boolean(action.isBusy)} onSubmit=${onSubmit} ...${attributes}>
      <${Entries.Provider} value=${draft}>${children}<//>
      ${footer?.(action)}
      <${Outcome} action=${action} />
    </form>`;
}

// The gateway calls a field by its name in the API, which is the last part of its name here. A name
// that is also a plain word counts only at the start of a sentence, and quoted values stay as they are.
function withLabels(message, fields) {
  const labels = new Map(fields.map(({ name, dataset }) => [name.split(".").at(-1), dataset.label]));
  const names = /(?<!\w)'[^']*'|"[^"]*"|\b\w+_\w+\b|(?<=^|[.:] )\w+(?= )/g;
  return message.replace(names, (word) => (labels.has(word) ? `“${labels.get(word)}”` : word));
}

export const Filters = ({ filters, children }) => html`
  <form role="search" onSubmit=${(event) => event.preventDefault()}>
    <${Entries.Provider} value=${filters}>${children}<//>
  </form>`;

// An input, or with `options` (pairs of value and label) a choice, or with `rows` a text area.
export function Field({ name, label, hint, options, autofocus, ...attributes }) {
  const { values, set } = useContext(Entries);
  const control = useRef();
  useEffect(() => autofocus && control.current.focus(), []);
  const shared = { ref: control, name, "data-label": label, ...attributes };
  if (attributes.type === "checkbox") {
    const onChange = ({ target }) => set({ [name]: target.checked });
    return html`<label class="check"><input ...${shared} checked=${Boolean(values[name])} onChange=${onChange} />${label}</label>`;
  }
  Object.assign(shared, { value: values[name] ?? "", onInput: ({ target }) => set({ [name]: target.value }) });
  const Tag = options ? "select" : attributes.rows ? "textarea" : "input";
  return html`
    <label>
      <span>${label}${hint && ` (${hint})`}</span>
      <${Tag} ...${shared}>
        ${options?.map(([value, text, disabled]) => html`<option key=${value} value=${value} disabled=${disabled}>${text}</option>`)}
      <//>
    </label>`;
}

// A draft cannot hold a file, so the form reads it from `input`, a ref.
export const FileField = ({ input, label, ...attributes }) => html`
  <label><span>${label}</span><input ref=${input} type="file" ...${attributes} /></label>`;

// The entries of a field that takes several, with commas or spaces between them.
export const words = (text) => text.split(/[\s,]+/).filter(Boolean);

// A button that acts at once, with no entries.
export function ActionButton({ work, children, ...attributes }) {
  const action = useAction(work);
  return html`
    <button type="button" aria-busy=${Boolean(action.isBusy)} onClick=${() => action.run()} ...${attributes}>${children}</button>
    <${Outcome} action=${action} />`;
}

function Outcome({ action: { outcome } }) {
  const element = useRef();
  useEffect(() => outcome && element.current.scrollIntoView({ block: "nearest" }), [outcome]);
  return outcome && html`<p ref=${element} class="notice wide ${outcome.tone}" role="alert">${outcome.text}</p>`;
}
