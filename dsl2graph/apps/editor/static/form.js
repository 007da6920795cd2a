// The form of the chosen step. A field is built again only when it has changed, so typing is never disturbed.

import { CONTROLS } from "./controls.js";
import { button, byId, counted, crossButton, dialog, fill, h, labelled, menu, newId, notify, sentence, worded } from "./dom.js";

const PAUSE_MS = 350;
const panel = byId("form");
const [head, body] = [h(".head"), h("fieldset")];
const blocked = h("p.problem.warning", { hidden: true }, "Forms work again once the problems in the YAML are fixed.");
panel.append(blocked, body);

let page; // {edit, choose, fix, undo, words}
let form = null;
let built = new Map(); // by path: {element, field, looks, problems}
let sections = new Map();
let headLooks = "";
let typedIn = null; // the field whose own entry the server is echoing
let unsent = null;

export function connect(given) {
  page = given;
  panel.addEventListener("focusout", flush);
}

/** Send what has been typed, without waiting for the pause. */
export function flush() {
  const { timer, send } = unsent ?? {};
  unsent = null;
  clearTimeout(timer);
  send?.();
}

export const hasUnsent = () => unsent !== null;

/** The text has changed by other means, so every field must follow it. */
export function forgetTyping() {
  if (built.has(typedIn)) built.get(typedIn).looks = "";
  typedIn = null;
}

export function focus() {
  (body.querySelector(".field :is(textarea, input, select)") ?? body.querySelector("button"))?.focus();
}

/** For when the button that was pressed is gone. */
const focusHead = () => head.querySelector(".buttons button")?.focus();

export function show(next) {
  blocked.hidden = Boolean(next);
  body.disabled = !next;
  if (!next) return;
  if (next.step !== form?.step || next.kind !== form?.kind) {
    flush();
    [built, sections, typedIn] = [new Map(), new Map(), null];
    panel.scrollTop = 0;
  }
  form = next;
  showHead();
  const members = new Map([[undefined, []]]);
  for (const field of form.fields) {
    const section = field.section ?? undefined;
    members.set(section, [...(members.get(section) ?? []), elementOf(field)]);
  }
  const titled = [...members.keys()].slice(1).map((title) => sectionOf(title, members.get(title)));
  arrange(body, [head, ...members.get(undefined), ...titled]);
}

/** Elements that are in place stay untouched, and so keep the focus. */
function arrange(parent, children) {
  for (const child of [...parent.children]) if (!children.includes(child)) child.remove();
  children.forEach((child, index) => parent.children[index] === child || parent.insertBefore(child, parent.children[index] ?? null));
}

function sectionOf(title, elements) {
  if (!sections.has(title)) sections.set(title, h("details.section", {}, h("summary")));
  const section = sections.get(title);
  const fields = form.fields.filter((field) => field.section === title);
  const inUse = fields.filter((field) => field.is_set).map((field) => field.label);
  fill(section.firstChild, title, h("span.help", {}, inUse.join(", ")));
  section.open ||= fields.some((field) => field.problems.length);
  arrange(section, [section.firstChild, ...elements]);
  return section;
}

export function problemNote(problem, fix = page.fix) {
  const hint = problem.hint && h("span.hint", {}, " ", worded(sentence(problem.hint)), /[?.]$/.test(problem.hint) ? "" : ".");
  const text = h("span", {}, worded(sentence(problem.message)), ".", hint);
  return h(`.problem.${problem.severity}`, {}, text, problem.fix && button(`Use ${problem.fix}`, () => fix(problem), ".small"));
}

function elementOf(field) {
  const { problems, is_set, ...rest } = field;
  const [key, looks] = [JSON.stringify([field.path, field.control === "driver"]), JSON.stringify(rest)];
  let own = built.get(key);
  if (!own || (own.looks !== looks && key !== typedIn)) {
    const old = own?.element;
    const stops = (element) => [...element.querySelectorAll("input, select, textarea, button")];
    const focused = old ? stops(old).indexOf(document.activeElement) : -1;
    built.set(key, (own = build(field, key)));
    old?.replaceWith(own.element);
    if (focused >= 0) (stops(own.element)[focused] ?? stops(own.element)[0])?.focus();
  }
  Object.assign(own, { field, looks });
  if (own.said !== (own.said = JSON.stringify(problems))) fill(own.problems, problems.map((each) => problemNote(each)));
  return own.element;
}

function build(field, key) {
  const { step } = form;
  const own = { field, problems: h(".stack") };
  const edit = (change, source) => page.edit({ step, ...change }, source).catch(refused);
  function refused(error) {
    notify(error.message);
    if (!error.status || body.disabled) return; // with the server gone, what was typed can at least be copied
    [own.looks, typedIn] = ["", null];
    show(form);
  }
  const set = (value, source) => edit({ do: "set", path: field.path, control: field.control, value }, source);
  const context = {
    id: newId(),
    words: page.words,
    choose: page.choose,
    variables: () => form.variables,
    latest: () => own.field,
    add: (arm, label) => addDialog(`${label}: add a step`, step, arm),
    edit: (change) => ((typedIn = null), edit(change)),
    set: (value) => ((typedIn = null), set(value)),
    /** For what the control goes on showing by itself. `value` may be a function that gives it. */
    type(value, when) {
      if (unsent?.key === key) clearTimeout(unsent.timer);
      else flush();
      typedIn = key;
      const send = () => set(typeof value === "function" ? value() : value, `${step} ${key}`);
      unsent = { key, send, timer: when !== "on leaving" && setTimeout(flush, PAUSE_MS) };
      if (when === true) flush();
    },
  };
  const control = CONTROLS[field.control](field, context);
  const remover = field.can_remove && crossButton(`Remove: ${field.label}`, () => context.edit({ do: "unset", path: field.path }));
  const label = h("label", { htmlFor: context.id }, field.label, field.is_optional && h("span.help", {}, " optional"));
  const element = h(".field", {}, label, control, remover, field.help && h("p.help", {}, worded(field.help)), own.problems);
  if (!element.querySelector(`#${context.id}`)) Object.assign(element, { role: "group", ariaLabel: field.label });
  return Object.assign(own, { element });
}

function showHead() {
  const { step, title, kind, kind_name, can_follow, problems } = form;
  if (headLooks === (headLooks = JSON.stringify([step, title, kind, can_follow, problems]))) return;
  const add = () => addDialog(step ? `Add a step after ${title}` : "Add a first step", step, []);
  const actions = step && [
    button("Move", moveDialog, ".small"),
    button("Rename", renameDialog, ".small"),
    button("Delete", remove, ".small.danger"),
  ];
  fill(
    head,
    h(
      ".row",
      {},
      h("span.kind", { "data-kind": kind, style: toneOf(kind) }, kind_name),
      step && step !== title && h("code", { title: "Its id" }, step),
      step && button("Workflow settings", () => page.choose(null), ".link.last"),
    ),
    h("h2", {}, title),
    !step && h("p.help", {}, "Choose a step in the diagram to change it."),
    h(".buttons", {}, can_follow && button(step ? "+ Add step after" : "+ Add a first step", add, ".small"), actions),
    problems.map((each) => problemNote(each)),
  );
}

function addDialog(title, step, arm) {
  const kinds = Object.entries(page.words.kinds).map(([kind, [name, help]], index) =>
    h(
      "label.option",
      { "data-kind": kind, style: toneOf(kind) },
      h("input", { type: "radio", name: "kind", value: kind, checked: !index }),
      h("span", {}, h("b", {}, name), h("span.help", {}, help)),
    ),
  );
  const name = labelled("Name", h("input", { name: "name", autocomplete: "off", placeholder: "Such as: Check the reply" }));
  const choices = h(".options", { role: "radiogroup", "aria-label": "Kind of step" }, kinds);
  dialog(title, [choices, name], "Add step", async (data) => {
    await page.edit({ do: "add", kind: data.get("kind"), name: data.get("name"), step, arm });
    setTimeout(focus);
  });
}

function moveDialog() {
  const spots = [{ step: null, arm: [], label: "At the start" }, ...form.spots];
  const where = menu(spots.map((spot) => ({ value: spot, label: spot.label })));
  const move = () => page.edit({ do: "move", step: form.step, to: where.chosen().step, arm: where.chosen().arm });
  dialog(`Move ${form.title}`, labelled("New place", where), "Move", move);
}

function renameDialog() {
  const box = h("input", { value: form.title, autocomplete: "off", onfocus: () => box.select() });
  const help = "Every link and value that uses this step changes too.";
  dialog(`Rename ${form.title}`, labelled("Name", box, help), "Rename", async () => {
    await page.edit({ do: "rename", step: form.step, name: box.value });
    setTimeout(focusHead);
  });
}

async function remove() {
  const { step, title, inside } = form;
  try {
    await page.edit({ do: "delete", step });
    focusHead();
    const others = inside.length ? ` and ${counted(inside.length, "step")} within it` : "";
    notify(`Deleted “${title}”${others}.`, { label: "Undo", run: page.undo });
  } catch (error) {
    notify(error.message);
  }
}

/** The style that colours an element as pictures colour that kind of step. */
function toneOf(kind) {
  const [, , colour] = page.words.kinds[kind] ?? [];
  return colour && `--tone: ${colour}`;
}
