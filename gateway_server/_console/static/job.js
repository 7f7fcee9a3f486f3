// One job.

import { call, get, live, request } from "./api.js";
import { h, patch } from "./dom.js";
import { logCard } from "./history.js";
import { jobLink, jobPath, stopButton } from "./jobs.js";
import { badge, card, confirm, counted, form, notice, quiet, save, table, time } from "./parts.js";

const SUFFIXES = { bytes: "bin", json: "json", pickle: "pickle" };

export async function jobPage(page) {
  const [id, owner = page.user.name] = page.path.map(decodeURIComponent);
  const path = jobPath(id);
  const [heading, ending, attempts] = [h("div"), h("div", { class: "contents" }), h("div")];
  const result = resultCard(path, page.user);
  const log = logCard(path, "Attempt", (attempt) => ({ owner, attempt: attempt || null }), () => refresh());
  const refresh = await live(page, async () => {
    const job = await get(path, { owner });
    patch(heading, summary(job, page.user, () => refresh()));
    patch(ending, outcome(job));
    patch(attempts, attemptTable(job));
    result.draw(job);
    await log.draw(job.attempts.length ? [["", "Latest"], ...job.attempts.map((_, index) => [`${index + 1}`, index + 1])] : []);
  });
  return [heading, ending, result.element, card("Attempts", attempts), log.element];
}

function summary(job, user, refresh) {
  const facts = [job.owner, job.engine, job.backend, time(job.created_at), job.exit_code !== null && `exit code ${job.exit_code}`];
  return [
    h("div", { class: "row" },
      h("h1", { tabindex: -1 }, job.id),
      badge(job.status),
      h("div", { class: "row push" }, stopButton(job, user, refresh), deleteButton(job))),
    h("p", {}, job.title),
    quiet(joined(facts.filter(Boolean), " · ")),
    job.after.length > 0 && quiet(["Runs after ", joined(job.after.map((id) => jobLink(id, job.owner)), ", ")]),
  ];
}

const joined = (items, separator) => items.map((item, index) => [index > 0 && separator, item]);

function outcome({ status, reason, waiting }) {
  if (!reason) return notice("warn", waiting);
  return notice({ done: "good", failed: "bad" }[status] ?? "warn", reason.message, reason.log_tail);
}

function deleteButton({ id, owner, ended_at }) {
  async function remove() {
    await call("DELETE", jobPath(id), { query: { owner } });
    location.hash = "#/jobs";
  }
  const onclick = () => confirm(`Delete ${id}?`, "Delete job", remove,
    quiet("Its result and logs are lost, and its id can be used again."));
  return ended_at && h("button", { class: "danger", "aria-label": `Delete ${id}`, onclick }, "Delete");
}

function attemptTable({ attempts, ended_at }) {
  return table(["No.", "Cluster", "Began", "Program started", "Ended", "How"], attempts.map((attempt, index) => [
    index + 1,
    h("a", { href: `#/clusters/${attempt.cluster}` }, h("code", {}, attempt.cluster)),
    time(attempt.created_at),
    time(attempt.started_at),
    time(attempt.ended_at),
    h("span", { class: "prose" }, attempt.reason?.message),
  ]), ended_at ? "There were none." : "There are none yet.");
}

function resultCard(path, user) {
  const about = h("p");
  let name;
  // A plain link would lack the console's header.
  const download = form({}, async () => save(await request("GET", `${path}/result`), name), h("button", {}, "Download result"));
  const element = card("Result", about, download);
  return {
    element,
    draw({ id, owner, result }) {
      element.hidden = !result;
      if (!result) return;
      name = `${id}.${SUFFIXES[result.format]}`;
      download.hidden = owner !== user.name;
      patch(about, counted(result.size, "byte"), result.format !== "bytes" && ` of ${result.format}`, ".",
        download.hidden && " Only the owner may download it.");
    },
  };
}
