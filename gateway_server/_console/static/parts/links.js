// Links from one record to another.

import { html } from "../html.js";
import { path } from "../state/api.js";

export const clusterLink = (name, alias) => html`<a href=${path`#/clusters/${name}`}>${alias ?? html`<code>${name}</code>`}</a>`;
// An id is unique only among its owner's jobs.
export const jobAddress = (id, owner) => path`#/jobs/${id}/${owner}`;
export const jobLink = (id, owner) => html`<a href=${jobAddress(id, owner)}>${id}</a>`;
export const scheduleLink = (name, owner) => html`<a href=${path`#/schedules/${name}/${owner}`}>${name}</a>`;
export const buildLink = (id) => html`<a href=${path`#/software/${id}`}><code>${id}</code></a>`;
