// Try it: the form that starts a run, the list of runs, and one run as it goes.

import { button, byId, call, counted, fill, h, newId, sentence, worded } from "./dom.js";
import { answerLabel, entry, entryForm, shownValue, titleOf } from "./values.js";

const POLL_MS = 200;
const TIMERS_SHOWN = 10;
const STATUSES = {
  running: "Running",
  waiting: "Waiting for an answer",
  completed: "Finished",
  failed: "Failed",
  cancelled: "Cancelled",
  stopped: "Stopped",
};
const panel = byId("trying");

let page; // {text, showRun}
let visit = 0; // which view the panel is on; an answer that comes for an earlier one is dropped
let openRun = null;
let inputs = { looks: "", read: () => ({}) };
let wantsOffline = null;

export const connect = (given) => (page = given);

export const show = () => (openRun ? showRun(openRun) : showStart());

export const leave = () => visit++;

/** The text has changed. */
export const refresh = () => openRun || showStart();

export function reveal(step) {
  const own = [...panel.querySelectorAll(".event")].filter((each) => each.dataset.step === step);
  for (const each of panel.querySelectorAll(".event")) each.open = own.includes(each);
  own[0]?.scrollIntoView({ block: "nearest" });
}

const note = (severity, ...text) => h(`.problem.${severity}`, {}, h("span", {}, text));
const pill = ({ status, questions }) =>
  h("span.status", { "data-status": status }, status === "waiting" && !questions.length ? "Waiting" : STATUSES[status]);
const when = (seconds) => new Date(seconds * 1000).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });
const names = (tools) => worded(tools.map((name) => `\`${name}\``).join(", "));

/** A form that is locked while `submit` works, and shows why it failed. */
function actionForm(selector, submit, ...children) {
  const [failure, lock] = [h("", { role: "alert" }), h("fieldset", {}, children)];
  async function onsubmit(event) {
    event.preventDefault();
    lock.disabled = true;
    fill(failure);
    await submit(event.submitter).catch((error) => {
      fill(failure, note("error", worded(sentence(error.message))));
      failure.scrollIntoView({ block: "nearest" });
    });
    lock.disabled = false;
  }
  return h(`form${selector}`, { onsubmit }, lock, failure);
}

async function showStart() {
  const own = ++visit;
  openRun = null;
  page.showRun(null);
  const offer = await call("offer", { text: page.text() }).catch((error) => ({ error: error.message, runs: [] }));
  if (own !== visit) return;
  const listed = (run) =>
    button([pill(run), h("span.help", {}, when(run.started), run.offline && " · simulated")], () => showRun(run.id), ".run");
  const group = (title, runs) => runs.length > 0 && [h("h3", {}, title), h(".stack", {}, runs.map(listed))];
  fill(
    panel,
    h("h2", {}, "Try the workflow"),
    offer.can_run ? startForm(offer) : note("error", offer.error ?? "Fix the errors first. Then the workflow can run."),
    group("Waiting runs", offer.runs.filter((run) => run.status === "waiting")),
    group("Earlier runs", offer.runs.filter((run) => run.status !== "waiting")),
  );
}

function startForm({ inputs: schema, uses_model, no_real_model, acting }) {
  const looks = JSON.stringify(schema);
  if (inputs.looks !== looks) inputs = { looks, ...entryForm(schema) }; // otherwise the entries stay for the next try
  const isOffline = () => uses_model && (Boolean(no_real_model) || (wantsOffline ?? true));
  const [consent, effects, group] = [h("input", { type: "checkbox", required: true }), h(""), newId()];
  const announce = () => {
    const asked = h("span", {}, "Let made-up answers drive ", names(acting), ". Tools are not simulated: they act for real.");
    const told = note("warning", "This run can act for real, with ", names(acting), ".");
    fill(effects, acting.length > 0 && (isOffline() ? h("label.check.problem.warning", {}, consent, asked) : told));
  };
  const model = (offline, name, help, disabled) => {
    const onchange = () => ((wantsOffline = offline), announce());
    const radio = h("input", { type: "radio", name: group, checked: offline === isOffline(), disabled, onchange });
    return h("label.option", {}, radio, h("span", {}, h("b", {}, name), h("span.help", {}, worded(sentence(help)))));
  };
  announce();
  const start = async () => {
    const allowed = consent.checked ? acting : [];
    showRun(await call("start", { text: page.text(), inputs: inputs.read(), offline: isOffline(), allowed }));
  };
  return actionForm(
    "",
    start,
    inputs.elements,
    uses_model &&
      h(
        ".field.stack",
        { role: "radiogroup", "aria-label": "Model" },
        model(true, "Simulated answers", "Made up offline, at no cost.", false),
        model(false, "Real model", no_real_model ?? "Prompts are sent to your model.", Boolean(no_real_model)),
      ),
    effects,
    h("button.primary.wide", {}, "Run"),
  );
}

async function showRun(id) {
  const own = ++visit;
  openRun = id;
  const [summary, events] = [h(".stack.loose"), h(".events")];
  const goBack = () => showStart().then(() => panel.querySelector("textarea, input, select, button")?.focus());
  const back = button("‹ New run and earlier runs", goBack, ".link");
  const rows = new Map();
  let [seen, summaryLooks] = ["", ""];
  while (own === visit) {
    const run = await call("report", { run_id: id, seen }).catch((error) => ({ failure: error.message }));
    if (own !== visit) return;
    if (run.failure) return fill(panel, back, note("error", worded(sentence(run.failure))));
    if (!seen) {
      fill(panel, back, summary, h("h3", {}, "Steps"), events);
      panel.scrollTop = 0;
      back.focus({ preventScroll: true });
    }
    if (run.stamp !== seen) {
      seen = run.stamp;
      page.showRun(run);
      const looks = JSON.stringify([run.status, run.questions, run.timers, run.events_left_out]);
      if (summaryLooks !== looks) fill(summary, summaryOf(run));
      summaryLooks = looks;
      showEvents(events, rows, run.events);
      if (run.status !== "running") return summary.querySelector(".question :is(textarea, input, select)")?.focus();
    }
    await new Promise((wake) => setTimeout(wake, POLL_MS));
  }
}

function summaryOf(run) {
  const act = (name, more) => async () => (await call(name, { run: run.id, ...more }), showRun(run.id));
  const isOpen = run.status === "running" || run.status === "waiting";
  const goesOn = run.acting.length > 0 && (run.status === "waiting" || run.status === "failed");
  return [
    h(".row", { role: "status" }, pill(run), h("span.help.last", {}, when(run.started))),
    run.offline && h("p.help", {}, "The model's answers in this run are simulated."),
    goesOn && note("warning", "If the run goes on, made-up answers can drive ", names(run.acting), " for real."),
    run.questions.map((question) => questionForm(run, question)),
    run.timers.slice(0, TIMERS_SHOWN).map((timer) => h("p", {}, timer.step, passes(timer), ` waits until ${when(timer.wake_at)}.`)),
    run.status === "waiting" && run.wake_at && actionForm("", act("resume"), h("button", {}, "Go on, if its time has come")),
    run.error && note("error", worded(run.error)),
    run.status === "failed" && actionForm("", act("resume"), h("button", {}, "Try again from the failed step")),
    Object.entries(run.outputs ?? {}).map(([name, value]) => shownValue(titleOf(name), value)),
    isOpen && actionForm("", act("cancel"), h("button.small.danger", {}, "Cancel this run")),
    run.events_left_out > 0 && h("p.help", {}, `The first ${counted(run.events_left_out, "step")} are not listed.`),
  ];
}

const passes = (each) => each.passes.map((index) => ` · pass ${index + 1}`).join("");

function questionForm(run, question) {
  const schema = question.schema ?? { type: "string" };
  const choices = question.options ?? schema.enum ?? (schema.type === "boolean" ? [true, false] : null);
  const form = !choices && (schema.properties ? entryForm(schema) : entry("Your answer", schema, schema.default, true));
  const answer = async (pressed) => {
    await call("resume", { run: run.id, question: question.id, answer: choices ? choices[pressed.value] : form.read() });
    showRun(run.id);
  };
  const buttons = choices?.map((each, index) => h("button", { value: index }, answerLabel(each))) ?? h("button.primary", {}, "Send");
  const asker = run.events.findLast((event) => event.step === question.step)?.name || question.step;
  return actionForm(
    ".question",
    answer,
    h("p.help", {}, asker, passes(question), question.deadline && ` · open until ${when(question.deadline)}`),
    h("p.prompt", {}, question.prompt),
    form && (form.elements ?? form.element),
    h(".buttons", {}, buttons),
  );
}

/** A row that has not changed is kept, so that it stays open. */
function showEvents(list, rows, events) {
  const elements = events.map((event, index) => {
    const [key, looks] = [`${index} ${event.key}`, JSON.stringify(event)];
    if (rows.get(key)?.looks !== looks) rows.set(key, { looks, element: eventRow(event, rows.get(key)?.element.open) });
    return rows.get(key).element;
  });
  elements.forEach((element, index) => {
    const old = list.children[index];
    if (old !== element) old ? old.replaceWith(element) : list.append(element);
  });
  while (list.children.length > elements.length) list.lastChild.remove();
}

function eventRow(event, open) {
  const { status, tokens } = event;
  const hasEnded = status === "completed" || status === "failed";
  const facts = [
    status !== "completed" && status,
    event.tries > 1 && `${event.tries} tries`,
    tokens && counted(tokens.input + tokens.output, "token"),
    hasEnded && event.time,
  ];
  const name = h("span.name", {}, event.name || event.step, h("span.help", {}, passes(event)));
  const summary = h("summary", {}, h("span.dot", { "data-status": status }), name, h("span.help", {}, facts.filter(Boolean).join(" · ")));
  const row = h(
    "details.event",
    { open, "data-step": event.step },
    summary,
    event.prompt && shownValue(event.kind === "human" ? "Question" : "Prompt", event.prompt),
    event.params && shownValue("Parameters", event.params),
    event.tool_calls.map((each) => shownValue("Tool call", each)),
    event.error && note("error", worded(event.error)),
    status === "completed" && (event.arm ? shownValue("Way taken", event.arm) : shownValue("Output", event.output)),
  );
  summary.style.paddingLeft = `${4 + 12 * event.blocks.length}px`;
  return row;
}
