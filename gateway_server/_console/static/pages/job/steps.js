// A pipeline's steps, drawn from left to right in the order in which they run.

import { html } from "../../html.js";
import { Card, toneOf } from "../../parts/layout.js";
import { jobAddress } from "../../parts/links.js";

const [WIDTH, HEIGHT, ACROSS, DOWN, MARGIN] = [168, 48, 48, 16, 4];
const LONGEST_NAME = 18;
const CONDITIONS = { failed: "on failure", always: "either way" };

export function Steps({ job: { steps, owner } }) {
  const { places, width, height } = arrange(steps);
  const undone = steps.filter(({ status }) => ["failed", "stopped"].includes(status)).map(({ name }) => name);
  // A step that failed only because another did would hide the one to look at.
  const isKeptBack = ({ name, run_if, after }) => undone.includes(name) && run_if === "done" && after.some((one) => undone.includes(one));
  const shown = steps.map((step) => (isKeptBack(step) ? { ...step, status: "not run" } : step));
  const arrows = steps.flatMap((step) => step.after.map((name) => html`
    <path class="arrow ${step.run_if === "done" ? "" : "conditional"}" d=${arrow(places.get(name), places.get(step.name)[0])} />`));
  return html`
    <${Card} heading="Steps">
      <div class="graph">
        <svg width=${width} height=${height} role="group" aria-label="Steps">
          ${arrows}
          ${shown.map((step) => html`<${Step} key=${step.name} step=${step} owner=${owner} ...${places.get(step.name)[0]} />`)}
        </svg>
      </div>
    <//>`;
}

function Step({ step: { name, job, status, after, run_if }, owner, x, y }) {
  const letters = [...name];
  const state = [status, CONDITIONS[run_if]].filter(Boolean).join(" · ");
  const label = `${name}: ${state}${after.length ? `, after ${after.join(", ")}` : ""}`;
  return html`
    <a href=${jobAddress(job, owner)} class=${toneOf(status)} aria-label=${label}>
      <title>${label}</title>
      <rect x=${x} y=${y - HEIGHT / 2} width=${WIDTH} height=${HEIGHT} rx="8" />
      <text class="name" x=${x + 10} y=${y - 4}>${letters.length > LONGEST_NAME ? `${letters.slice(0, LONGEST_NAME - 1).join("")}…` : name}</text>
      <text x=${x + 10} y=${y + 14}>${state}</text>
    </a>`;
}

// A step's places are its box, and then a lane in each column that its arrows pass. Without the
// lanes, an arrow would go behind another step's box and seem to come from there.
function arrange(steps) {
  const columnOf = new Map();
  for (const { name, after } of steps) columnOf.set(name, Math.max(-1, ...after.map((one) => columnOf.get(one))) + 1);
  const reachOf = new Map(columnOf);
  for (const { name, after } of steps) after.forEach((one) => reachOf.set(one, Math.max(reachOf.get(one), columnOf.get(name) - 1)));

  const places = new Map(steps.map(({ name }) => [name, []]));
  const latestY = (name) => places.get(name).at(-1).y;
  const count = Math.max(...columnOf.values()) + 1;
  let height = 0;
  for (let column = 0; column < count; column++) {
    const entries = steps.filter(({ name }) => columnOf.get(name) <= column && column <= reachOf.get(name)).map(({ name, after }) => {
      const isBox = columnOf.get(name) === column;
      const sources = isBox ? after : [name];
      return { name, size: isBox ? HEIGHT : 0, wanted: sources.reduce((sum, one) => sum + latestY(one) / sources.length, 0) };
    });
    let top = MARGIN;
    for (const { name, size, wanted } of entries.sort((one, other) => one.wanted - other.wanted)) {
      const y = Math.max(top + size / 2, wanted);
      places.get(name).push({ x: MARGIN + column * (WIDTH + ACROSS), y });
      top = y + size / 2 + DOWN;
    }
    height = Math.max(height, top - DOWN + MARGIN);
  }
  return { places, height, width: 2 * MARGIN + count * (WIDTH + ACROSS) - ACROSS };
}

function arrow([box, ...lanes], target) {
  let from = box;
  const parts = [...lanes.filter(({ x }) => x < target.x), target].map((to) => {
    const middle = to.x - ACROSS / 2;
    const curve = `C ${middle} ${from.y} ${middle} ${to.y} ${to.x - 6} ${to.y}`;
    from = to;
    return to === target ? `${curve} h 6 m -6 -4 l 6 4 l -6 4` : `${curve} H ${to.x + WIDTH}`;
  });
  return `M ${box.x + WIDTH} ${box.y} ${parts.join(" ")}`;
}
