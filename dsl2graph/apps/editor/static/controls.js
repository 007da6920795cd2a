// The controls of a step's form. Each takes a field from the server and a context, and gives its elements.
// What an entry means, and how it is written, is the server's business (controls.py).

import { asText, button, crossButton, fill, h, including, labelled, menu, newId, openOnArrow } from "./dom.js";

const option = (value, label = value) => ({ value, label });

const hintOptions = (values = []) => values.map((each) => h("option", { value: asText(each) }));
const hintList = (values) => h("datalist", { id: newId() }, hintOptions(values));

function variableOptions(context) {
  return context.variables().map(({ expression, label, group, maybe }) => ({
    value: expression,
    label: maybe ? `${label} (not always set)` : label,
    group,
  }));
}

/** A menu that puts a value in at the caret. It is filled as it opens, so that it is never out of date. */
function inserter(box, label, context, written) {
  const holder = h("select.insert", { "aria-label": `Insert a value in ${label}` });
  const refill = () => {
    const made = menu([option("", "Insert a value"), ...variableOptions(context)], "");
    fill(holder, ...made.children);
    holder.selectedIndex = 0;
  };
  holder.onfocus = holder.onpointerdown = refill;
  holder.onkeydown = openOnArrow;
  holder.onchange = () => {
    const chosen = variableOptions(context)[holder.value - 1];
    holder.selectedIndex = 0;
    if (!chosen) return;
    box.setRangeText(written(chosen.value), box.selectionStart, box.selectionEnd, "end");
    box.focus();
    box.dispatchEvent(new Event("input"));
  };
  refill();
  return holder;
}

function textBox(tag, value, oninput, properties = {}) {
  const box = h(tag, { value, oninput: () => oninput(box.value), ...properties });
  box.setSelectionRange(value.length, value.length);
  return box;
}

function typed(tag, written) {
  return (field, context) => {
    const hints = field.hints && hintList(field.hints);
    const box = textBox(tag, field.value, context.type, { id: context.id, placeholder: field.example, list: hints?.id });
    if (tag.startsWith("textarea")) box.rows = field.path[0] === "prompt" ? 4 : 1;
    return [box, hints, written && inserter(box, field.label, context, written)];
  };
}

const template = typed("textarea", (name) => `{{ ${name} }}`);

function choice(field, context) {
  const options = [...(field.empty ? [option(null, field.empty)] : []), ...field.options];
  return menu(including(options, field.value), field.value, context.set, { id: context.id });
}

function checks(field, context) {
  let chosen = [...field.value];
  const check = ({ value, label }) => {
    const onchange = (event) => {
      chosen = event.target.checked ? [...chosen, value] : chosen.filter((each) => each !== value);
      context.type(chosen, true);
    };
    return h("label.check", {}, h("input", { type: "checkbox", checked: chosen.includes(value), onchange }), label);
  };
  return h(".checks", {}, field.options.map(check));
}

/** Plain controls, with a way out to a formula; or just the formula, where they could not show it. */
function withFormula(plain, label, context, current, send) {
  const formula = textBox("textarea.formula", current(), send, { rows: 1, "aria-label": `${label} as a formula` });
  const written = h("", {}, formula, inserter(formula, label, context, (name) => name));
  const change = () => {
    formula.value = current();
    fill(holder, written);
    formula.focus();
  };
  const holder = h(".stack", {}, plain ? [plain, button("Write a formula instead", change, ".link")] : written);
  return holder;
}

const variableMenu = (context, value, onchoose, properties) =>
  menu(including([...(value ? [] : [option("", "Choose a value…")]), ...variableOptions(context)], value), value, onchoose, properties);

function expression(field, context) {
  const value = ["[]", "''"].includes(field.value) ? "" : field.value;
  const isPlain = !value || context.variables().some((each) => each.expression === value);
  const plain = isPlain && variableMenu(context, value, (name) => name && context.type(name, true), { id: context.id });
  return withFormula(plain, field.label, context, () => context.latest().value, context.type);
}

function test(field, context) {
  const parts = { value: "", test: "is", other: "", ...field.value };
  const isSimple = parts.value || ["", "true"].includes(parts.formula);
  const variable = () => context.variables().find((each) => each.expression === parts.value);
  const send = (now) => {
    const { value, test, other } = parts;
    if (value) context.type({ value, test, other, is_text: variable()?.type === "string" }, now);
  };
  const hints = hintList();
  const other = textBox("input", parts.other, (text) => ((parts.other = text), send()), {
    "aria-label": "Compared with",
    list: hints.id,
    placeholder: "text or a number",
  });
  const settle = () => {
    other.hidden = !context.words.tests[parts.test];
    const alike = context.variables().filter((each) => each !== variable()).map((each) => `{{ ${each.expression} }}`);
    fill(hints, hintOptions(variable()?.choices.length ? variable().choices : alike));
  };
  const names = Object.keys(context.words.tests).sort();
  const how = menu(names.map((each) => option(each)), parts.test, (name) => ((parts.test = name), settle(), send(true)), {
    "aria-label": "Comparison",
  });
  const chooseValue = (name) => {
    parts.value = name;
    if (variable()?.type === "boolean") how.value = names.indexOf((parts.test = "is yes"));
    settle();
    send(true);
  };
  settle();
  const plain = [variableMenu(context, parts.value, chooseValue, { "aria-label": "Value to test" }), h(".row", {}, how, other, hints)];
  const current = () => context.latest().value.formula;
  return withFormula(isSimple && plain, field.label, context, current, (formula) => context.type({ formula }));
}

const kindOptions = (context, isInput) =>
  Object.entries(context.words.answers)
    .filter(([kind]) => isInput || kind !== "file")
    .map(([kind, label]) => option(kind, label));

function choicesBox(holder, onchange) {
  const box = textBox("textarea", holder.choices, (text) => ((holder.choices = text), onchange()), { rows: 2 });
  return labelled("Choices, one on each line", box);
}

/** Named fields: a workflow's inputs, or the parts of an answer. */
function fieldRows(rows, context, hasDefaults, onchange) {
  const list = h(".stack");
  const rowOf = (row) => {
    const entry = (key, label) =>
      textBox("input", row[key], (text) => ((row[key] = text), onchange()), { "aria-label": label });
    const beside = (key, label) => h("label.beside", {}, label, entry(key, label));
    const choices = choicesBox(row, onchange);
    choices.hidden = row.kind !== "choice";
    const chooseKind = (kind) => {
      row.kind = kind;
      choices.hidden = kind !== "choice";
      onchange(true);
    };
    const kinds = [...(row.kind ? [] : [option("", "Anything")]), ...kindOptions(context, hasDefaults)];
    const remove = () => {
      rows.splice(rows.indexOf(row), 1);
      card.remove();
      onchange(true);
    };
    const kind = menu(kinds, row.kind, chooseKind, { "aria-label": "Kind" });
    const taken = h("p.problem.warning", { hidden: true }, "Another field has this name.");
    const card = h(
      ".card.stack",
      { oninput: () => (taken.hidden = !isTaken(row, rows)) },
      h(".row", {}, beside("name", "Name"), crossButton("Remove this field", remove)),
      taken,
      h("label.beside", {}, "Kind", kind),
      choices,
      hasDefaults && beside("default", "Default"),
      beside("description", "Note"),
    );
    return card;
  };
  const add = () => {
    rows.push({ name: "", kind: "string", choices: "", default: "", description: "" });
    list.appendChild(rowOf(rows.at(-1))).querySelector("input").focus();
  };
  fill(list, rows.map(rowOf));
  return h(".stack", {}, list, button(hasDefaults ? "+ Add an input" : "+ Add a field", add, ".link"));
}

const isTaken = (row, rows) => rows.some((other) => other !== row && other.was && other.was === row.name.trim());

/**
 * Each row says what it was last sent as, so that a renamed field keeps what the form does not show.
 * It goes by that name while its new one is empty or taken, as a half-typed name may be.
 */
const sender = (rows, send) => (now) =>
  send(() => {
    return rows.map((row) => {
      const sent = { ...row, name: (!isTaken(row, rows) && row.name.trim()) || row.was || "" };
      row.was = sent.name;
      return sent;
    });
  }, now);

function fields(field, context) {
  const rows = structuredClone(field.value);
  return fieldRows(rows, context, field.has_defaults, sender(rows, context.type));
}

function answer(field, context) {
  const value = structuredClone(field.value);
  const send = sender(value.rows, (rows, now) => context.type(() => ({ ...value, rows: rows() }), now));
  const more = h("");
  const show = () => {
    const rows = value.kind === "object" && fieldRows(value.rows, context, false, send);
    fill(more, rows, value.kind === "choice" && choicesBox(value, send));
  };
  show();
  const choose = (kind) => ((value.kind = kind), show(), send(true));
  return h(".stack", {}, menu(kindOptions(context), value.kind, choose, { id: context.id }), more);
}

function arm(field, context) {
  const link = (index) => (target) => context.edit({ do: "link", path: field.path, index, target });
  const entries = field.value.map((entry, index) => {
    if (entry.is_fixed) return button(entry.title, () => context.choose(entry.id), ".step");
    const options = including([option("", field.value.length > 1 ? "(Remove)" : field.empty), ...field.options], entry.id);
    return menu(options, entry.id, link(index), index ? { "aria-label": `${field.label}, next` } : { id: context.id });
  });
  const count = entries.length;
  const more =
    field.takes_more &&
    field.options.length > 0 &&
    menu([option("", count ? "and then carry on" : field.empty), ...field.options], "", link(count), {
      ...(count ? { "aria-label": `${field.label}, then`, className: "faint" } : { id: context.id }),
    });
  const add = () => context.add(field.path, field.label);
  const adder = field.takes_new && button("+ New step", add, ".link.corner", { "aria-label": `New step: ${field.label}` });
  return [h(".stack", {}, entries, more), adder];
}

/** Another case, or another result. */
function another(field, context) {
  const hints = hintList(field.hints);
  const box = h("input", { id: context.id, list: hints.id });
  const onsubmit = (event) => {
    event.preventDefault();
    context.set(box.value);
    box.value = "";
  };
  return h("form.row", { onsubmit }, box, hints, h("button", {}, "Add"));
}

export const CONTROLS = {
  line: typed("input"),
  number: typed("input"),
  prose: typed("textarea"),
  text: template,
  data: template,
  lines: template,
  pairs: template,
  driver: choice,
  choice,
  checks,
  test,
  fields,
  answer,
  arm,
  another,
  expression,
};
