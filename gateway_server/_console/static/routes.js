// The pages, and who may open them. A `label` puts a page in the menu, and `under` names its entry there.

import { AuditPage } from "./pages/audit.js";
import { BackendsPage } from "./pages/backends.js";
import { ClusterPage } from "./pages/cluster/page.js";
import { AllClustersPage, MyClustersPage } from "./pages/clusters.js";
import { CreatePage } from "./pages/create/page.js";
import { JobPage } from "./pages/job/page.js";
import { JobsPage } from "./pages/jobs.js";
import { LinePage } from "./pages/line.js";
import { NotificationsPage } from "./pages/notifications.js";
import { OverviewPage } from "./pages/overview.js";
import { NewSchedulePage } from "./pages/schedules/create.js";
import { SchedulesPage } from "./pages/schedules/list.js";
import { SchedulePage } from "./pages/schedules/page.js";
import { SecretsPage } from "./pages/secrets.js";
import { BuildPage, BuildsPage } from "./pages/software.js";
import { TokensPage } from "./pages/tokens.js";
import { UsagePage } from "./pages/usage.js";

const ROUTES = [
  { route: "", page: MyClustersPage, label: "Clusters" },
  { route: "clusters", page: MyClustersPage, under: "" },
  { route: "clusters/:name", page: ClusterPage, under: "" },
  { route: "new", page: CreatePage, under: "" },
  { route: "all", page: AllClustersPage, label: "All clusters", forAdmins: true },
  { route: "jobs", page: JobsPage, label: "Jobs" },
  { route: "jobs/:id", page: JobPage, under: "jobs" },
  { route: "jobs/:id/:owner", page: JobPage, under: "jobs" },
  { route: "notifications", page: NotificationsPage, under: "jobs" },
  { route: "schedules", page: SchedulesPage, label: "Schedules" },
  { route: "schedules/:name", page: SchedulePage, under: "schedules" },
  { route: "schedules/:name/:owner", page: SchedulePage, under: "schedules" },
  { route: "new-schedule", page: NewSchedulePage, under: "schedules" },
  { route: "line", page: LinePage, label: "Line" },
  { route: "secrets", page: SecretsPage, label: "Secrets" },
  { route: "software", page: BuildsPage, label: "Software" },
  { route: "software/:id", page: BuildPage, under: "software" },
  { route: "overview", page: OverviewPage, label: "Overview", forAdmins: true },
  { route: "backends", page: BackendsPage, label: "Backends", forAdmins: true },
  { route: "usage", page: UsagePage, label: "Usage" },
  { route: "audit", page: AuditPage, label: "Audit" },
  { route: "tokens", page: TokensPage, label: "Tokens" },
];

const mayOpen = (user, { forAdmins }) => user.admin || !forAdmins;

export const menuFor = (user) => ROUTES.filter((entry) => entry.label && mayOpen(user, entry));

// Returns the `page` with its `parameters` and its `section` of the menu, or else a `refusal`.
export function resolve(user, route) {
  const given = segments(route);
  for (const entry of ROUTES) {
    const wanted = segments(entry.route);
    if (wanted.length !== given.length || wanted.some((word, at) => word[0] !== ":" && word !== given[at])) continue;
    if (!mayOpen(user, entry)) return { refusal: "Only an admin may open this page." };
    const named = wanted.flatMap((word, at) => (word[0] === ":" ? [[word.slice(1), decoded(given[at])]] : []));
    return { page: entry.page, parameters: Object.fromEntries(named), section: entry.under ?? entry.route };
  }
  return { refusal: "The console has no such page." };
}

const segments = (route) => route.split("/").filter(Boolean);

function decoded(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    return segment; // A `%` that was typed by hand stands for itself.
  }
}
