// A bar chart. It is drawn at the width that it has, so that its text stays legible on a phone.

import { html, useEffect, useRef, useState } from "../html.js";

const [HEIGHT, LEFT, BOTTOM, TOP] = [260, 52, 24, 10];
const ROOM_FOR_A_TICK = 84;
export const AXIS = new Intl.NumberFormat(undefined, { notation: "compact", maximumSignificantDigits: 3 });

// `slots` are the labels along the bottom. Each of `series` has a `name`, and `values` for the slots.
// Series that overlap must not be stacked, and stand side by side instead.
export function BarChart({ label, slots, series, isStacked, format }) {
  const [frame, width] = useWidth();
  const heights = slots.map((_, at) => series.map(({ values }) => values[at]));
  const tallest = Math.max(...heights.map((values) => (isStacked ? sum(values) : Math.max(0, ...values))));
  const step = roundStep(tallest / 4);
  const y = (value) => HEIGHT - BOTTOM - (value / (4 * step)) * (HEIGHT - BOTTOM - TOP);
  const slotWidth = (width - LEFT) / slots.length;
  const barWidth = (0.8 * slotWidth) / (isStacked ? 1 : series.length);

  const bar = (at) => (value, which) => value > 0 && html`
    <rect class="series-${which}" width=${barWidth} height=${y(0) - y(value)}
      x=${LEFT + (at + 0.1) * slotWidth + (isStacked ? 0 : which * barWidth)}
      y=${y(isStacked ? sum(heights[at].slice(0, which + 1)) : value)}>
      <title>${series[which].name}, ${slots[at]}: ${format(value)}</title>
    </rect>`;
  const tick = (slot, at) => (slots.length - 1 - at) % Math.ceil((1.5 * ROOM_FOR_A_TICK) / slotWidth) === 0 && html`
    <text x=${Math.min(LEFT + (at + 0.5) * slotWidth, width - ROOM_FOR_A_TICK / 2)} y=${HEIGHT - 6} text-anchor="middle">${slot}</text>`;
  const gridLine = (line) => html`
    <line x1=${LEFT} x2=${width} y1=${y(line * step)} y2=${y(line * step)} />
    <text x=${LEFT - 8} y=${y(line * step) + 4} text-anchor="end">${AXIS.format(line * step)}</text>`;
  return html`
    <div ref=${frame}>
      <svg class="chart" height=${HEIGHT} role="img" aria-label=${label}>
        ${width > LEFT && [[0, 1, 2, 3, 4].map(gridLine), heights.map((values, at) => values.map(bar(at))), slots.map(tick)]}
      </svg>
    </div>
    <div class="row legend">
      ${series.map(({ name }, which) => html`<span><span class="swatch series-${which}"></span>${name}</span>`)}
    </div>`;
}

export const sum = (values) => values.reduce((total, value) => total + value, 0);

export function useWidth() {
  const element = useRef();
  const [width, setWidth] = useState(0);
  useEffect(() => {
    const observer = new ResizeObserver(([{ contentRect }]) => setWidth(contentRect.width));
    observer.observe(element.current);
    return () => observer.disconnect();
  }, []);
  return [element, width];
}

export function roundStep(least) {
  const power = 10 ** Math.floor(Math.log10(Math.max(least || 1, 0.001)));
  return [1, 1.5, 2, 3, 4, 5, 6, 8, 10].map((factor) => factor * power).find((step) => step >= least);
}
