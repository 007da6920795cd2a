// Asking for values, and showing them. Entries go to the server as text, and it converts and checks them.

import { asText, h, labelled, menu, sentence } from "./dom.js";

export const titleOf = (name) => sentence(name.replaceAll("_", " "));

/** A control for each property of a schema. `read()` gives the entries, without the empty ones. */
export function entryForm(schema, earlier = {}) {
  const entries = Object.entries(schema.properties).map(([name, field]) => {
    const isRequired = schema.required?.includes(name) && !("default" in field);
    return [name, entry(titleOf(name), field, earlier?.[name] ?? field.default, isRequired)];
  });
  const read = () => Object.fromEntries(entries.map(([name, own]) => [name, own.read()]).filter(([, value]) => value !== undefined));
  return { elements: entries.map(([, own]) => own.element), read };
}

export function entry(label, field, value, required) {
  const text = value === undefined || value === null ? "" : asText(value);
  const made = (control, read, help = "") => ({ element: labelled(label, control, [field.description, help].join(" ").trim()), read });
  if (field.enum || field.type === "boolean") {
    const options = (field.enum ?? [true, false]).map((each) => ({ value: each, label: answerLabel(each) }));
    const control = menu(text && "default" in field ? options : [{ label: "Choose…" }, ...options], value);
    return made(control, control.chosen);
  }
  if (field.format === "file" || field.items?.format === "file") {
    const control = h("input", { type: "file", multiple: field.type === "array", required });
    let uploads = [];
    control.onchange = async () => {
      control.setCustomValidity("The file is still being read.");
      uploads = await Promise.all([...control.files].map(upload));
      control.setCustomValidity("");
    };
    return made(control, () => (uploads.length ? (control.multiple ? uploads : uploads[0]) : undefined));
  }
  if (Object.keys(field.properties ?? {}).length && (required || value)) {
    const { elements, read } = entryForm(field, value);
    return { element: h("fieldset.card", {}, h("legend", {}, label), elements), read };
  }
  if (field.type === "number" || field.type === "integer") {
    const control = h("input", { type: "number", step: field.type === "number" ? "any" : 1, value: text, required });
    return made(control, () => control.value || undefined);
  }
  const control = h("textarea", { rows: 1, value: text, required: required && field.type !== "array" });
  if (field.type === "array") {
    const isSimple = (value ?? []).every?.((item) => (typeof item === "string" || field.items) && !/^$|\n/.test(asText(item)));
    if (isSimple) control.value = (value ?? []).map((item) => asText(item)).join("\n");
    const read = () => (/^\s*\[.*\]\s*$/s.test(control.value) ? control.value : control.value.split("\n").filter((line) => line.trim()));
    return made(control, () => (control.value || field.default !== null ? read() : undefined), "One on each line, or a JSON list.");
  }
  const isBlank = () => !control.value && !(field.type === "string" && field.default);
  const read = () => (isBlank() ? undefined : control.value === text && !field.type ? value : control.value);
  return made(control, read, field.type === "object" ? "As JSON." : "");
}

const upload = (file) =>
  new Promise((resolve, reject) => {
    const reader = Object.assign(new FileReader(), { onerror: reject });
    reader.onload = () => resolve({ name: file.name, base64: reader.result.split(";base64,")[1] ?? "" });
    reader.readAsDataURL(file);
  });

export const answerLabel = (value) => (typeof value === "boolean" ? (value ? "Yes" : "No") : asText(value));

/** A small mapping is shown part by part, and anything else as text. */
export function shownValue(label, value, depth = 0) {
  const parts = value && typeof value === "object" && !Array.isArray(value) ? Object.entries(value) : [];
  if (parts.length && parts.length <= 12 && depth < 2) {
    return h(".value", {}, h("h4", {}, label), h(".parts", {}, parts.map(([name, part]) => shownValue(name, part, depth + 1))));
  }
  const text = value === null || value === "" ? "(nothing)" : asText(value, 2);
  return h(".value", {}, h("h4", {}, label), h(typeof value === "string" ? "pre" : "pre.data", { tabIndex: text.length > 400 ? 0 : null }, text));
}
