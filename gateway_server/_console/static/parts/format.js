// Numbers, sizes and times as text.

import { html } from "../html.js";

// Six digits, as the `gateway` command prints them.
export const number = (value) => value.toLocaleString(undefined, { maximumSignificantDigits: 6 });
export const hours = (value) => value.toLocaleString(undefined, { maximumFractionDigits: 3 });
export const gibibytes = (bytes) => `${number(bytes / 2 ** 30)} GiB`;
export const rounded = (value) => value.toLocaleString(undefined, { maximumFractionDigits: value < 10 ? 2 : 0 });
export const counted = (count, noun) => `${count.toLocaleString()} ${noun}${count === 1 ? "" : "s"}`;
export const joined = (items, separator) => items.filter(Boolean).map((item, index) => [index > 0 && separator, item]);

export function size(bytes) {
  const [length, unit] = [[2 ** 40, "TiB"], [2 ** 30, "GiB"], [2 ** 20, "MiB"], [2 ** 10, "KiB"]].find(([n]) => bytes >= n) ?? [];
  return unit ? `${(bytes / length).toLocaleString(undefined, { maximumFractionDigits: 2 })} ${unit}` : counted(bytes, "byte");
}

// One formatter serves all rows, since making one takes far longer than using it.
const DATE_AND_TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });
export const time = (text) => text && html`<time datetime=${text}>${DATE_AND_TIME.format(new Date(text))}</time>`;

export function age(text) {
  const seconds = Math.max(0, (Date.now() - new Date(text)) / 1000);
  const [length, unit] = [[86400, "d"], [3600, "h"], [60, "min"]].find(([n]) => seconds >= n) ?? [1, "s"];
  return html`<time datetime=${text} title=${DATE_AND_TIME.format(new Date(text))}>${Math.floor(seconds / length)} ${unit}</time>`;
}

// A small amount gets more places, so that it does not look free.
export function money(amount, currency = "") {
  const places = amount > 0 && amount < 0.1 ? 4 : 2;
  return `${amount.toLocaleString(undefined, { minimumFractionDigits: places, maximumFractionDigits: places })} ${currency}`.trim();
}

export const costText = (cost) => cost && `${money(cost.amount, cost.currency)}${cost.hourly ? ` so far, and ${money(cost.hourly)} an hour` : ""}`;
export const tagsText = (tags = {}) => Object.entries(tags).map((pair) => pair.join("=")).join(", ");
