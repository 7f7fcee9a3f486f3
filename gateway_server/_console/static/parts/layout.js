// The pieces that pages are laid out with.

import { html, useEffect, useRef, useState } from "../html.js";

const TONES = {
  good: ["running", "done", "ready", "open", "active", "sent"],
  warn: ["building", "pending", "waiting", "starting", "new", "retiring", "stopping", "warning", "draining", "paused", "missed", "sending"],
  bad: ["failed", "failing", "error", "expired", "refused"],
};

// A page has one. It names the tab, and is where the keyboard starts.
export function Title({ text, badge, children }) {
  const heading = useRef();
  useEffect(() => { document.title = `${text} · cluster-gateway`; }, [text]);
  useEffect(() => heading.current.focus({ preventScroll: true }), []);
  return html`
    <div class="row">
      <h1 ref=${heading} tabindex="-1">${text}</h1>
      ${badge}
      <div class="row push">${children}</div>
    </div>`;
}

export const Card = ({ heading, children }) => html`<section>${heading && html`<h2>${heading}</h2>`}${children}</section>`;
export const Quiet = ({ children }) => html`<p class="quiet">${children}</p>`;
export const toneOf = (word) => Object.keys(TONES).find((tone) => TONES[tone].includes(word)) ?? "";
export const badge = (word) => html`<span class="badge ${toneOf(word)}">${word}</span>`;

export function Notice({ tone, text, log, ...attributes }) {
  const output = useRef();
  // The cause of a failure is usually in its last lines.
  useEffect(() => output.current?.scrollTo(0, output.current.scrollHeight), [log]);
  return text && html`
    <div class="notice ${tone}" ...${attributes}>
      ${text}${log && html`<pre ref=${output} tabindex="0" aria-label="Last output">${log}</pre>`}
    </div>`;
}

// Draws a query: `children` is a function of its data. With `isPage`, a failure has a title.
export function Loaded({ query: { data, error, isStale }, isPage, children }) {
  if (data !== undefined) return html`<div class="contents ${isStale ? "stale" : ""}">${children(data)}</div>`;
  if (!error) return html`<p class="quiet" role="status">Loading…</p>`;
  const text = !error.code || error.status >= 500 ? `${error.message} Trying again.` : error.message;
  return isPage ? html`<${Refusal} text=${text} />` : html`<${Notice} tone="bad" role="alert" text=${text} />`;
}

export const Refusal = ({ text }) => html`
  <${Title} text="This page cannot be shown" />
  <${Notice} tone="bad" role="alert" text=${text} />`;

export function Copyable({ text }) {
  const shown = useRef();
  const [label, setLabel] = useState("Copy");
  async function copy() {
    getSelection().selectAllChildren(shown.current);
    try {
      await navigator.clipboard.writeText(text);
      setLabel("Copied");
    } catch {
      setLabel("Selected"); // Browsers offer the clipboard only over HTTPS, and may refuse it.
    }
  }
  return html`<pre ref=${shown} tabindex="0">${text}</pre><button type="button" onClick=${copy}>${label}</button>`;
}

// A plain link to a download would lack the console's header.
export function save(content, name) {
  const href = URL.createObjectURL(new Blob(content));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  URL.revokeObjectURL(href);
}
