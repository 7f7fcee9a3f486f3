// A small chart of samples over time. Each sample is a level that holds for its seconds.

import { html } from "../html.js";
import { AXIS, roundStep, sum, useWidth } from "./chart.js";

const [HEIGHT, LEFT, BOTTOM, TOP] = [130, 40, 20, 8];
const DAY = 86400;

// `area` and `line` each have a `name`, and `values` in which null is a gap. `line` may be missing.
export function TimeChart({ title, summary, beganAt, seconds, area, line }) {
  const [frame, width] = useWidth();
  const span = sum(seconds) || 1;
  const top = 2 * roundStep(Math.max(...area.values, ...(line?.values ?? [])) / 2);
  const x = (at) => LEFT + (sum(seconds.slice(0, at)) / span) * (width - LEFT);
  const y = (value) => HEIGHT - BOTTOM - (value / top) * (HEIGHT - BOTTOM - TOP);
  const filled = area.values.map((value, at) => (value ? `M${x(at)},${y(0)}V${y(value)}H${x(at + 1)}V${y(0)}Z` : "")).join("");
  const drawn = line?.values.map((value, at, all) =>
    (value === null ? "" : `${at && all[at - 1] !== null ? "L" : "M"}${x(at)},${y(value)}H${x(at + 1)}`)).join("");
  const clock = new Intl.DateTimeFormat(undefined, { timeStyle: span < 600 ? "medium" : "short", ...(span > DAY && { dateStyle: "short" }) });
  const gridLine = (value) => html`
    <line x1=${LEFT} x2=${width} y1=${y(value)} y2=${y(value)} />
    <text x=${LEFT - 6} y=${y(value) + 4} text-anchor="end">${AXIS.format(value)}</text>`;
  return html`
    <figure ref=${frame}>
      <figcaption><strong>${title}</strong> <span class="quiet">${summary}</span></figcaption>
      <svg class="chart" height=${HEIGHT} role="img" aria-label="${title}: ${summary}">
        ${width > LEFT && html`
          ${[0, top / 2, top].map(gridLine)}
          <path class="area series-0" d=${filled} />
          <path class="level series-1" d=${drawn} />
          <text x=${LEFT} y=${HEIGHT - 4}>${clock.format(new Date(beganAt))}</text>
          <text x=${width} y=${HEIGHT - 4} text-anchor="end">${clock.format(Date.parse(beganAt) + 1000 * span)}</text>`}
      </svg>
      <div class="row quiet">
        ${[area, line].map((one, which) => one && html`<span><span class="swatch series-${which}"></span>${one.name}</span>`)}
      </div>
    </figure>`;
}
