// The list of jobs.

import { call, get, live } from "./api.js";
import { h, patch } from "./dom.js";
import { age, badge, card, check, confirm, quiet, reasonField, select, table, title } from "./parts.js";

const PAGE = 200;
const STATUSES = { all: "Any status", "waiting,running": "Not ended", done: "Done", failed: "Failed", stopped: "Stopped" };

export async function jobsPage(page) {
  const list = h("div");
  const everybody = check("Everybody’s", { onchange: () => refresh() });
  const status = select({ "aria-label": "Status", onchange: () => refresh() }, STATUSES);
  const refresh = await live(page, async () => {
    const withOwners = everybody.control.checked;
    const owner = (text) => (withOwners ? [text] : []);
    const { items, next } = await get("/jobs", { scope: withOwners ? "all" : "mine", status: status.value, limit: PAGE });
    const rows = items.map((job) => [
      jobLink(job.id, job.owner),
      ...owner(job.owner),
      badge(job.status),
      h("span", { class: "prose" }, job.title),
      job.engine,
      h("time", { datetime: job.created_at }, age(job.created_at)),
      job.status !== "done" && h("span", { class: "quiet prose" }, job.reason?.message ?? job.waiting),
      stopButton(job, page.user, () => refresh()),
    ]);
    const headings = ["Job", ...owner("Owner"), "Status", "Title", "Engine", "Age", "Note", ""];
    patch(list, table(headings, rows, "There are none."), next && quiet(`These are the newest ${PAGE}.`));
  });
  return [title("Jobs", h("div", { class: "row push" }, page.user.admin && everybody, status)), card(null, list)];
}

export const jobPath = (id) => `/jobs/${encodeURIComponent(id)}`;

// An id is unique only among its owner's jobs.
export const jobLink = (id, owner) => h("a", { href: `#${jobPath(id)}/${encodeURIComponent(owner)}` }, id);

export function stopButton({ id, owner, ended_at }, user, refresh) {
  const stop = ({ reason }) => call("POST", `${jobPath(id)}/stop`, { query: { owner, reason } });
  const onclick = () => confirm(`Stop ${id}?`, "Stop job", stop,
    quiet("It is not tried again, and the jobs that wait for it will not run."), reasonField(owner, user)).then(refresh);
  return !ended_at && h("button", { class: "danger", "aria-label": `Stop ${id}`, onclick }, "Stop");
}
