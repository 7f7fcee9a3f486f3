// What an hour of the cluster in the form would cost.

import { html } from "../../html.js";
import { money } from "../../parts/format.js";
import { request } from "../../state/api.js";
import { useQuery } from "../../state/query.js";

// `makeBody` throws while the form is incomplete. That, or a refusal, is left for Create to report.
export function Price({ makeBody }) {
  const body = attempt(makeBody);
  const ask = async () => (await request("POST", "/price", { body })).data;
  const { data } = useQuery(async () => (body ? ask().catch(() => null) : null), [body], { every: null });
  return html`<p role="status">${data && html`<strong>${money(data.hourly, data.currency)}</strong> an hour${data.warning && `. ${data.warning}`}`}\u00a0</p>`;
}

function attempt(makeBody) {
  try {
    const { engine, options, groups, workers } = makeBody();
    return { engine, options, groups, workers };
  } catch {
    return null;
  }
}
