// Fields for the options that an admin offers. Their names in a draft begin with `prefix`.

import { html } from "../../html.js";
import { Field } from "../../parts/form.js";

const NUMBER = {
  attributes: ({ type, min, max }) => ({ type: "number", required: true, min, max, step: type === "int" ? 1 : "any" }),
  read: Number,
};
const KINDS = {
  bool: { attributes: () => ({ type: "checkbox" }), read: Boolean },
  int: NUMBER,
  float: NUMBER,
  select: { attributes: ({ options }) => ({ options: options.map((one) => [one, one]) }), read: String },
  mapping: { attributes: () => ({ rows: 3, hint: "NAME=value lines, or JSON", spellcheck: false }), read: mapping },
  string: { attributes: () => ({}), read: String },
};
const kindOf = (spec) => KINDS[spec.type] ?? KINDS.string;

export const OptionFields = ({ options, prefix }) => options.map(({ field, label, spec }) => html`
  <${Field} key=${field} name=${prefix + field} label=${label} ...${kindOf(spec).attributes(spec)} />`);

// Returns what the fields show. A choice that was made for another backend may not be on offer here.
export function optionEntries(options, prefix, typed) {
  return Object.fromEntries(options.map(({ field, default: initial, spec }) => {
    const entry = typed[prefix + field];
    if (entry !== undefined && (spec.options?.includes(entry) ?? true)) return [prefix + field, entry];
    if (spec.type !== "mapping") return [prefix + field, initial];
    return [prefix + field, Object.keys(initial).length ? JSON.stringify(initial, null, 2) : ""];
  }));
}

export function readOptions(options, prefix, values) {
  return Object.fromEntries(options.map(({ field, label, spec }) => [field, kindOf(spec).read(values[prefix + field], label)]));
}

export function mapping(text, label) {
  if (text.trim().startsWith("{")) {
    try {
      return JSON.parse(text);
    } catch (error) {
      throw new Error(`“${label}” is not valid JSON: ${error.message}`);
    }
  }
  return Object.fromEntries(lines(text).map((line) => {
    const [name, ...value] = line.split("=");
    if (!value.length) throw new Error(`“${label}” takes NAME=value, not “${line.trim()}”.`);
    return [name.trim(), value.join("=").trim()];
  }));
}

export const lines = (text) => text.split("\n").filter((line) => line.trim());
