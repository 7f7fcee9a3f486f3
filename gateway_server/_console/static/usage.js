// Hours by day as a chart, and in total as a table.

import { get, request } from "./api.js";
import { h, patch, svg } from "./dom.js";
import { card, field, form, number, save, select, table, title } from "./parts.js";

const MEASURES = { core_hours: "Core hours", memory_gib_hours: "Memory, GiB hours", gpu_hours: "GPU hours" };
const DAY = 86400e3;
const SERIES = 5;
const [WIDTH, HEIGHT, LEFT, BOTTOM, TOP] = [1000, 260, 56, 24, 10];

export async function usagePage({ user }) {
  const [chart, totals] = [h("div"), h("div")];
  const splits = { ...(user.admin && { user: "User" }), backend: "Backend", group: "Group" };
  const day = (ago) => new Date(Date.now() - ago * DAY).toISOString().slice(0, 10);

  async function show({ by, days, measure, download }) {
    const query = { by: `day,${by}`, since: day(days - 1), until: day(0) };
    if (download) return save(await request("GET", "/usage", { query: { ...query, format: "csv" } }), "usage.csv");
    const items = (await get("/usage", query)).items.map((item) => ({ ...item, name: item[by] || "(none)" }));
    const ranked = [...new Set(items.map(({ name }) => name))]
      .map((name) => ({ name, items: items.filter((item) => item.name === name) }))
      .sort((a, b) => sum(b.items, measure) - sum(a.items, measure));
    const rest = ranked.slice(SERIES).flatMap((one) => one.items);
    const series = [...ranked.slice(0, SERIES), ...(rest.length ? [{ name: "All others", items: rest }] : [])];
    const dates = Array.from({ length: Number(days) }, (_, index) => day(days - 1 - index));
    patch(chart, h("h2", {}, `${MEASURES[measure]} by day, in UTC`), bars(dates, series, measure),
      h("div", { class: "row" }, series.map(({ name }, index) => h("span", {}, h("span", { class: `swatch series-${index}` }), name))));
    const rows = ranked.map((one) => [one.name, ...Object.keys(MEASURES).map((key) => number(sum(one.items, key)))]);
    patch(totals, table([splits[by], ...Object.values(MEASURES)], rows, "Nothing has run in this time."));
  }

  const choices = form({ onchange: () => choices.requestSubmit() }, show,
    field("Show", select({ name: "measure" }, MEASURES)),
    field("By", select({ name: "by" }, splits)),
    field("Over", select({ name: "days" }, { 7: "7 days", 30: "30 days", 90: "90 days", 365: "a year" })),
    h("button", { name: "download", value: "csv" }, "Download CSV"));
  choices.elements.days.value = 30;
  await show(Object.fromEntries(new FormData(choices)));
  return [title(user.admin ? "Usage" : "Your usage"), choices, card(null, chart), card(null, totals)];
}

const sum = (items, key) => items.reduce((total, item) => total + item[key], 0);

function bars(dates, series, measure) {
  const stacks = dates.map((date) => series.map(({ items }) => sum(items.filter((item) => item.day === date), measure)));
  const step = roundStep(Math.max(...stacks.map((stack) => stack.reduce((a, b) => a + b, 0))) / 4);
  const y = (value) => HEIGHT - BOTTOM - (value / (4 * step)) * (HEIGHT - BOTTOM - TOP);
  const slot = (WIDTH - LEFT) / dates.length;
  const grid = [0, 1, 2, 3, 4].map((line) => [
    svg("line", { x1: LEFT, x2: WIDTH, y1: y(line * step), y2: y(line * step) }),
    svg("text", { x: LEFT - 8, y: y(line * step) + 4, "text-anchor": "end" }, number(line * step)),
  ]);
  const columns = stacks.map((stack, index) => {
    let below = 0;
    const x = LEFT + index * slot;
    const hasLabel = (dates.length - 1 - index) % Math.ceil(dates.length / 10) === 0;
    return [
      stack.map((value, which) => value > 0 && svg("rect",
        { class: `series-${which}`, x: x + 0.12 * slot, width: 0.76 * slot, y: y((below += value)), height: y(0) - y(value) },
        svg("title", {}, `${series[which].name}, ${dates[index]}: ${number(value)}`))),
      hasLabel && svg("text", { x: Math.min(x + slot / 2, WIDTH - 18), y: HEIGHT - 6, "text-anchor": "middle" }, dates[index].slice(5)),
    ];
  });
  const label = `${MEASURES[measure]} by day. The table below has the totals.`;
  return svg("svg", { class: "chart", viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label }, grid, columns);
}

function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least || 1, 0.001)));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * power).find((step) => step >= least);
}
