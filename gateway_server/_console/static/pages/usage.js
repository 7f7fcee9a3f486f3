// Hours and cost over time as a chart, and in total as a table.

import { html } from "../html.js";
import { BarChart, sum } from "../parts/chart.js";
import { ActionButton, Field, Filters } from "../parts/form.js";
import { hours, money } from "../parts/format.js";
import { Card, Loaded, Notice, Quiet, Title, save } from "../parts/layout.js";
import { Table } from "../parts/table.js";
import { useFilters } from "../state/address.js";
import { useQuery } from "../state/query.js";
import { useUser } from "../state/session.js";

const MEASURES = { core_hours: "Core hours", memory_gib_hours: "Memory, GiB hours", gpu_hours: "GPU hours" };
const SPANS = [["7", "7 days"], ["30", "30 days"], ["90", "90 days"], ["365", "a year"], ["dates", "chosen dates"]];
const [EARLIEST, LATEST] = ["2000-01-01", "2099-12-31"];
const DAY = 86400e3;
const MOST_SERIES = 5;
const PERIOD = 60_000;
// Without this mark, Excel reads a file in the system's own encoding and not in UTF-8.
const BYTE_ORDER_MARK = "\ufeff";

const formatOf = (measure) => (measure === "cost" ? money : hours);
const dayOf = (moment) => new Date(moment).toISOString().slice(0, 10);

export function UsagePage() {
  const { admin } = useUser();
  const splits = { ...(admin && { user: "User" }), backend: "Backend", group: "Group", tag: "Tag" };
  const currency = useQuery((get) => get("/usage", { by: "", since: dayOf(Date.now()) }), [], { every: PERIOD }).data?.currency;
  const measures = { ...MEASURES, ...(currency && { cost: `Cost, ${currency}` }) };
  const filters = useChoices(Object.keys(splits), Object.keys(measures));
  const { measure, since, until } = filters.values;
  const tag = filters.values.tag.trim().toLowerCase() || "project";
  const [by, heading] = filters.values.by === "tag" ? [`tag:${tag}`, tag] : [filters.values.by, splits[filters.values.by]];
  return html`
    <${Title} text=${admin ? "Usage" : "Your usage"} />
    <${Filters} filters=${filters}>
      <${Field} name="measure" label="Show" options=${Object.entries(measures)} />
      <${Field} name="by" label="By" options=${Object.entries(splits)} />
      ${filters.values.by === "tag" && html`<${Field} name="tag" label="Tag’s name" placeholder="project" />`}
      <${Field} name="days" label="Over" options=${SPANS} />
      <${Field} name="since" label="From" type="date" min=${EARLIEST} max=${LATEST} />
      <${Field} name="until" label="To" type="date" min=${EARLIEST} max=${LATEST} />
    <//>
    ${EARLIEST <= since && since <= until && until <= LATEST && !Number.isNaN(new Date(until) - new Date(since))
      ? html`<${Report} measures=${measures} measure=${measure} by=${by} heading=${heading} since=${since} until=${until} />`
      : html`<${Notice} tone="warn" text="Choose two dates in this century, the earlier one first." />`}`;
}

// A span sets both dates, and a change of either date ends the span.
function useChoices(splits, measures) {
  const { values, set } = useFilters({ measure: "core_hours", by: splits[0], tag: "", days: "30", since: "", until: "" });
  const offered = (name, choices) => (choices.includes(values[name]) ? values[name] : choices[0]);
  const days = offered("days", ["30", ...SPANS.map(([value]) => value)]);
  const { since, until } = days === "dates" ? values : { since: dayOf(Date.now() - (days - 1) * DAY), until: dayOf(Date.now()) };
  return {
    values: { measure: offered("measure", measures), by: offered("by", splits), tag: values.tag, days, since, until },
    set(changes) {
      const isDated = changes.days === "dates" || "since" in changes || "until" in changes;
      set(isDated ? { since, until, days: "dates", ...changes } : changes);
    },
  };
}

function Report({ measures, measure, by, heading, since, until }) {
  const { unit, slots } = slotsOf(since, until);
  const query = useQuery(async (get) => {
    const [parts, whole] = await Promise.all([`${unit},${by}`, unit].map((split) => get("/usage", { by: split, since, until })));
    return { parts: parts.items, whole: whole.items };
  }, [by, since, until], { every: PERIOD });
  async function download({ get }) {
    const text = await get("/usage", { by: `day,${by}`, since, until, format: "csv" }, { as: "text" });
    save([BYTE_ORDER_MARK, text], `usage-${since}-${until}.csv`);
  }
  const total = (items, key) => sum(items.map((item) => item[key]));
  const columns = {
    [heading]: (row) => (row.isTotal ? html`<strong>${row.name}</strong>` : row.name),
    ...Object.fromEntries(Object.entries(measures).map(([key, label]) => [label, (row) => formatOf(key)(total(row.items, key))])),
  };

  function draw({ parts, whole }) {
    const rows = [...Map.groupBy(parts, (item) => item[by] || "(none)")].map(([name, items]) => ({ name, items }));
    rows.sort((a, b) => total(b.items, measure) - total(a.items, measure));
    // The hours of groups overlap, so they can be neither stacked nor added up as "All others".
    const isStacked = by !== "group";
    const rest = rows.slice(MOST_SERIES).flatMap(({ items }) => items);
    const drawn = [...rows.slice(0, MOST_SERIES), ...(isStacked && rest.length ? [{ name: "All others", items: rest }] : [])];
    const series = drawn.map(({ name, items }) => {
      const bySlot = Map.groupBy(items, (item) => item[unit]);
      return { name, values: slots.map((slot) => total(bySlot.get(slot) ?? [], measure)) };
    });
    const label = `${measures[measure]} by ${unit}, in UTC`;
    return html`
      <${Card} heading=${label}>
        <${BarChart} label="${label}. The table below has the totals." slots=${slots} series=${series} isStacked=${isStacked} format=${formatOf(measure)} />
        ${!isStacked && html`
          <${Quiet}>
            A user’s hours count in full for each of their groups. So the bars stand side by side, and the total counts each hour once.
            ${rest.length > 0 && ` The chart has the ${MOST_SERIES} largest groups.`}
          <//>`}
      <//>
      <${Card}>
        <${Table} rows=${rows.length > 1 ? [...rows, { name: "Total", isTotal: true, items: whole }] : rows}
          id=${(row) => (row.isTotal ? "" : row.name)} columns=${columns} empty="Nothing has run in this time." />
        <div class="row more"><${ActionButton} work=${download}>Download CSV<//></div>
      <//>`;
  }
  return html`<${Loaded} query=${query}>${draw}<//>`;
}

// Returns the unit that leaves the bars wide enough to read, and the bars' labels as the gateway writes them.
function slotsOf(since, until) {
  const count = (new Date(until) - new Date(since)) / DAY + 1;
  const [unit, length] = count <= 92 ? ["day", 10] : count <= 4 * 366 ? ["month", 7] : ["year", 4];
  const days = Array.from({ length: count }, (_, at) => dayOf(Date.parse(since) + at * DAY));
  return { unit, slots: [...new Set(days.map((day) => day.slice(0, length)))] };
}
