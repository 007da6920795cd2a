// The controls of a step's form. Each takes a field from the server and a context, and gives its elements.
// What an entry means, and how it is written, is the server's business (controls.py).

import { asText, button, crossButton, fill, h, including, labelled, menu, newId } from "./dom.js";

const option = (value, label = value) => ({ value, label });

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
  holder.onkeydown = (event) => {
    if (event.key.startsWith("Arrow")) event.preventDefault(), holder.showPicker(); // or it would insert the first
  };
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
    const box = textBox(tag, field.value, context.type, { id: context.id, placeholder: field.example });
    if (tag.startsWith("textarea")) box.rows = field.path[0] === "prompt" ? 4 : 1;
    return [box, written && inserter(box, field.label, context, written)];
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

function test(field, context) {
  const parts = { value: "", test: "is", other: "", ...field.value };
  const isSimple = parts.value || ["", "true"].includes(parts.formula);
  const variable = () => context.variables().find((each) => each.expression === parts.value);
  const formula = textBox("textarea.formula", parts.formula, (text) => context.type({ formula: text }), {
    rows: 1,
    "aria-label": `${field.label} as a formula`,
  });
  const written = h(".inserting", {}, formula, inserter(formula, field.label, context, (name) => name));
  const holder = h(".stack");
  const send = (now) => {
    const { value, test, other } = parts;
    if (value) context.type({ value, test, other, is_text: variable()?.type === "string" }, now);
  };
  const hints = h("datalist", { id: newId() });
  const other = textBox("input", parts.other, (text) => ((parts.other = text), send()), {
    "aria-label": "Compared with",
    list: hints.id,
    placeholder: "text or a number",
  });
  const settle = () => {
    other.hidden = !context.words.tests[parts.test];
    fill(hints, variable()?.choices.map((each) => h("option", { value: asText(each) })));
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
  const values = including([...(parts.value ? [] : [option("", "Choose a value…")]), ...variableOptions(context)], parts.value);
  const asFormula = () => {
    formula.value = context.latest().value.formula;
    fill(holder, written);
    formula.focus();
  };
  settle();
  const simple = [
    menu(values, parts.value, chooseValue, { "aria-label": "Value to test" }),
    h(".row", {}, how, other, hints),
    button("Write a formula instead", asFormula, ".link"),
  ];
  fill(holder, isSimple ? simple : written);
  return holder;
}

const kindOptions = (context) => Object.entries(context.words.answers).map(([kind, label]) => option(kind, label));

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
    const kinds = [...(row.kind ? [] : [option("", "Anything")]), ...kindOptions(context)];
    const remove = () => {
      rows.splice(rows.indexOf(row), 1);
      card.remove();
      onchange(true);
    };
    const kind = menu(kinds, row.kind, chooseKind, { "aria-label": "Kind" });
    const card = h(
      ".card.stack",
      {},
      h(".row", {}, beside("name", "Name"), crossButton("Remove this field", remove)),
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

/** Each row says what it was last sent as, so that a renamed field keeps what the form does not show. */
const sender = (rows, send) => (now) =>
  send(() => {
    const sent = structuredClone(rows);
    for (const row of rows) row.was = row.name.trim();
    return sent;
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
  const remove = () => context.edit({ do: "set", path: field.path, control: "line", value: null });
  return [
    h(".stack", {}, entries, more),
    h(
      ".corner",
      {},
      field.takes_new && button("+ New step", add, ".link", { "aria-label": `New step: ${field.label}` }),
      field.can_remove && crossButton(`Remove: ${field.label}`, remove),
    ),
  ];
}

function newCase(field, context) {
  const hints = h("datalist", { id: newId() }, field.value.map((each) => h("option", { value: asText(each) })));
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
  expression: typed("textarea.formula", (name) => name),
  text: template,
  data: template,
  lines: template,
  pairs: template,
  driver: choice,
  case: newCase,
  choice,
  checks,
  test,
  fields,
  answer,
  arm,
};
