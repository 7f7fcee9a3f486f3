// What a cluster or job has really used, and what would have served it better.

import { html } from "../html.js";
import { sum } from "../parts/chart.js";
import { rounded } from "../parts/format.js";
import { Card, Loaded, Notice } from "../parts/layout.js";
import { TimeChart } from "../parts/time_chart.js";
import { useQuery } from "../state/query.js";
import { orIfOlder } from "./engines.js";

const PERIOD = 5000;
const GIB = 2 ** 30;
const CHARTS = [
  { title: "Cores", unit: "", area: ["cpu", "used"], line: ["cores", "held"] },
  { title: "Memory", unit: " GiB", scale: GIB, area: ["memory", "used"], line: ["memory_limit", "held"] },
  { title: "GPUs", unit: "", area: ["gpu", "used"], line: ["gpus", "measured"] },
  { title: "Tasks", area: ["running", "running"], line: ["waiting", "waiting"] },
  { title: "Spilled to disk", unit: " GiB", scale: GIB, area: ["spilled", "spilled"], isRare: true },
];

export function Use({ route, query = {}, status }) {
  const load = (get) => get(`${route}/use`, query).catch(orIfOlder({ advice: [] }));
  return html`
    <${Loaded} query=${useQuery(load, [route, query], { every: PERIOD, again: status })}>${({ driver, workers, advice }) => html`
      ${advice.length > 0 && html`
        <${Card} heading="What would have served better">
          <div class="stack">${advice.map((text) => html`<${Notice} tone="warn" text=${text} />`)}</div>
        <//>`}
      ${driver && html`<${History} heading="Used by the driver" ...${driver} />`}
      ${workers && html`<${History} heading="Used by workers" ...${workers} />`}`}
    <//>`;
}

function History({ heading, began_at, series }) {
  function chart({ title, unit, scale = 1, isRare, ...parts }) {
    const part = ([key, name] = []) => series[key] && { name, values: series[key].map((value) => value && value / scale) };
    const [area, line] = [part(parts.area), part(parts.line)];
    const most = ({ values }) => Math.max(0, ...values);
    if (!area || (isRare && !most(area))) return null;
    const summary = unit !== undefined
      ? `at most ${rounded(most(area))}${line ? ` of ${rounded(most(line))}` : ""}${unit}`
      : `${sum(series.finished ?? []).toLocaleString()} finished`;
    return html`<${TimeChart} key=${title} title=${title} summary=${summary} beganAt=${began_at} seconds=${series.seconds} area=${area} line=${line} />`;
  }
  return html`<${Card} heading=${heading}><div class="charts">${CHARTS.map(chart)}</div><//>`;
}
