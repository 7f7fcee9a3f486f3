// Lists of clusters, and the quotas.

import { ADDRESS, call, get, live } from "./api.js";
import { h, patch } from "./dom.js";
import { DEFAULT_ENGINE } from "./engines.js";
import { jobLink } from "./jobs.js";
import { age, badge, card, check, confirm, number, quiet, reasonField, size, table, title } from "./parts.js";

const PAGE = 200;
const AMOUNTS = { clusters: "Clusters", workers: "Workers", cores: "Cores", memory: "Memory", gpus: "GPUs" };

export async function myClustersPage(page) {
  const [mine, shared, quotas] = [h("div"), h("div", { class: "contents" }), h("div", { class: "stack" })];
  const ended = check("Show ended", { onchange: () => refresh() });
  const refresh = await live(page, async () => {
    const [own, others, limits] = await Promise.all([
      get("/clusters", { status: statuses(ended), limit: PAGE }),
      get("/clusters", { scope: "shared", limit: PAGE }),
      get("/quotas"),
    ]);
    patch(mine, list(own, page.user, () => refresh(), false, "You have no clusters running."));
    patch(shared, others.items.length > 0 && card("Shared with you", list(others, page.user, () => refresh(), true)));
    patch(quotas, limits.items.map(quotaCard));
  });
  const create = h("a", { class: "button primary", href: "#/new" }, "New cluster");
  return [title("Your clusters", h("span", { class: "push" }, ended), create), card(null, mine), shared, quotas];
}

export async function allClustersPage(page) {
  const all = h("div");
  const owner = h("input", { type: "search", placeholder: "Owner", "aria-label": "Owner", onchange: () => refresh() });
  const ended = check("Show ended", { onchange: () => refresh() });
  const refresh = await live(page, async () => {
    const query = { scope: "all", owner: owner.value.trim() || null, status: statuses(ended), limit: PAGE };
    patch(all, list(await get("/clusters", query), page.user, () => refresh(), true, "There are none."));
  });
  return [title("All clusters", h("span", { class: "push" }, ended), owner), card(null, all)];
}

export function dashboardLink(cluster, attributes = {}) {
  const link = { href: ADDRESS + cluster.dashboard_route, target: "_blank", rel: "noopener noreferrer" };
  return cluster.dashboard_route && h("a", { ...link, ...attributes }, "Dashboard");
}

// Sharing a cluster does not share its job.
export function madeFor({ job, owner }, user) {
  return job && h("span", { class: "quiet" }, " for the job ", user.admin || owner === user.name ? jobLink(job, owner) : job);
}

export function stopButton(cluster, user, refresh) {
  const name = cluster.alias ?? cluster.name;
  const stop = ({ reason }) => call("DELETE", `/clusters/${cluster.name}`, { query: { reason } });
  const onclick = () => confirm(`Stop ${name}?`, "Stop cluster", stop,
    quiet("Its running work and the results in its memory are lost."), reasonField(cluster.owner, user)).then(refresh);
  return !cluster.reason && cluster.rights.includes("stop") &&
    h("button", { class: "danger", "aria-label": `Stop ${name}`, onclick }, "Stop");
}

function statuses(ended) {
  return ended.control.checked ? "all" : "pending,running,stopping";
}

function list({ items, next }, user, refresh, withOwners, ifEmpty) {
  const owner = (text) => (withOwners ? [text] : []);
  const rows = items.map((cluster) => [
    [
      h("a", { href: `#/clusters/${cluster.name}` }, cluster.alias ?? cluster.name),
      cluster.engine !== DEFAULT_ENGINE && [" ", badge(cluster.engine)],
      madeFor(cluster, user),
    ],
    ...owner(cluster.owner),
    badge(cluster.status),
    cluster.backend,
    cluster.reason ? h("span", { class: "quiet" }, cluster.reason.message) : cluster.groups.map(workers).join(", "),
    age(cluster.created_at),
    dashboardLink(cluster),
    stopButton(cluster, user, refresh),
  ]);
  const headings = ["Cluster", ...owner("Owner"), "Status", "Backend", "Workers", "Age", "", ""];
  return [table(headings, rows, ifEmpty), next && quiet(`These are the newest ${PAGE}.`)];
}

function workers({ name, running, target, adaptive }, _, all) {
  return `${all.length > 1 ? `${name}: ` : ""}${running} of ${target}${adaptive ? ` (${adaptive.minimum} to ${adaptive.maximum})` : ""}`;
}

function quotaCard({ kind, name, limits, used }) {
  const own = Object.keys(limits).length ? "Your quota" : "What you hold";
  const heading = { user: own, group: `Quota of the group ${name}`, backend: `Capacity of ${name}` }[kind];
  const shown = Object.entries(AMOUNTS).filter(([key]) => kind === "user" || key in limits);
  return shown.length > 0 && card(heading, h("div", { class: "meters" }, shown.map(([key, label]) => {
    const format = key === "memory" ? size : number;
    const max = limits[key];
    return h("div", {},
      h("span", { class: "quiet" }, label),
      h("strong", {}, format(used[key]), key in limits && ` of ${format(max)}`),
      max > 0 && h("meter", { "aria-label": label, value: used[key], max, high: 0.85 * max, optimum: 0 }));
  })));
}
