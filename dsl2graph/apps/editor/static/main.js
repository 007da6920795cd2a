// The page. The YAML is the only state: every edit gives new text, and the server says what that text means.

import { signInFromAddress } from "./api.js";
import { call } from "./calls.js";
import * as code from "./code.js";
import * as diagram from "./diagram.js";
import { button, byId, counted, dialog, fill, h, notify } from "./dom.js";
import { Draft } from "./draft.js";
import * as form from "./form.js";
import "./splitter.js";
import * as trying from "./trying.js";

const PROBLEMS_LISTED = 100;

addEventListener("unhandledrejection", (event) => notify(event.reason.message));
const file = await signInFromAddress().then(() => call("open")).catch((error) => {
  notify(error.message);
  throw error;
});
const draft = new Draft(file.text, file.version);

let step = null;
let mode = "edit";
let run = null; // the one that the diagram shows
let view = { problems: [], steps: [], svg: "" }; // with the last good steps and diagram
let viewed = {}; // the text and the step that it is of
let viewing = null;
let edits = Promise.resolve();
let scrolls = false;

/** Bring the view up to date. One request is out at a time, and an answer for older text is dropped. */
function refresh() {
  viewing ??= (async () => {
    await null;
    while (viewed.text !== draft.text || viewed.step !== step) {
      const asked = { text: draft.text, step, with_diagram: viewed.text !== draft.text };
      const answer = await call("view", asked);
      if (asked.text !== draft.text) continue;
      view = { ...answer, steps: answer.steps ?? view.steps, svg: answer.svg ?? view.svg };
      viewed = asked;
      if (asked.with_diagram) showText();
      if (asked.with_diagram && answer.form && code.hasFocus() && !scrolls) step = stepAtCaret();
      if (asked.step !== step) continue;
      if (answer.form) viewed.step = step = answer.form.step;
      form.show(answer.form);
      showChoice();
      scrolls = false;
    }
  })().finally(() => (viewing = null));
  return viewing;
}

function showText() {
  code.showProblems(view.problems);
  showProblems();
  showDiagram();
  if (mode === "try") trying.refresh();
}

function showDiagram() {
  diagram.draw(run?.svg ?? view.svg);
  const isStale = !run && !view.form;
  const stale = view.svg ? "This is the last diagram that worked." : "There is a diagram once the problems are fixed.";
  byId("banner").hidden = !run && !isStale;
  byId("banner").textContent = run ? "Showing a run" : stale;
  byId("diagram").classList.toggle("stale", isStale);
  showChoice();
}

function showChoice() {
  diagram.mark(step, run ? [] : view.problems, scrolls);
  code.showStep(view.form && view.steps.find((each) => each.id === step), scrolls && !code.hasFocus());
}

function showProblems() {
  const count = (severity) => view.problems.filter((each) => each.severity === severity).length;
  const total = ["error", "warning"].filter(count).map((severity) => counted(count(severity), severity));
  const row = (problem) => {
    const goTo = () => {
      if (!byId("yaml").offsetParent) showPane("yaml");
      code.goTo(problem);
      choose(problem.step);
    };
    const note = form.problemNote(problem, fix);
    note.prepend(button(problem.where, goTo, ".link", { disabled: problem.start === null }));
    return note;
  };
  const title = h(total.length ? "h2" : "h2.fine", { role: "status" }, total.join(" and ") || "No problems");
  fill(byId("problems"), title, view.problems.slice(0, PROBLEMS_LISTED).map(row));
}

function showDraft() {
  fill(byId("notices")); // they were about older text
  code.setText(draft.text);
  byId("undo").disabled = !draft.past.length;
  byId("redo").disabled = !draft.future.length;
  byId("save").classList.toggle("primary", draft.isChanged); // never disabled, since a form may have an entry to send
  byId("saved").textContent = draft.isChanged ? "Unsaved changes" : "Saved";
  document.title = `${draft.isChanged ? "• " : ""}${file.name} · dsl2graph`;
}

function stepAtCaret() {
  const at = code.caret();
  return view.steps.findLast((each) => each.start <= at && at <= each.end)?.id ?? null;
}

async function choose(chosen, entersForm) {
  form.flush();
  [step, scrolls] = [chosen, true];
  showChoice();
  if (mode === "try") trying.reveal(step);
  await edits;
  await refresh();
  scrolls = false;
  if (entersForm && mode === "edit") form.focus();
}

/** Edits take turns, since each works on the text that the one before it gave. */
function edit(change, source) {
  const done = edits.then(async () => {
    let text, result;
    do result = await call("edit", { text: (text = draft.text), edit: change });
    while (text !== draft.text);
    draft.change(result.text, step, source);
    if (["add", "move", "rename", "delete"].includes(change.do)) [step, scrolls] = [result.step, true];
    showDraft();
  });
  edits = done.catch(() => {});
  return done.then(refresh);
}

async function settled() {
  form.flush();
  await edits;
}

function replaceText(text) {
  draft.change(text, step);
  form.forgetTyping();
  showDraft();
  return refresh();
}

function fix(problem) {
  if (viewed.text === draft.text) replaceText(code.withFix(problem));
}

async function travel(backwards) {
  await settled();
  [step, scrolls] = [draft.travel(backwards, step), true];
  await replaceText(draft.text);
}

async function save() {
  form.flush();
  const done = edits.then(async () => {
    const { text, version } = draft;
    draft.savedAs(text, await call("save", { text, version }));
    showDraft();
  });
  edits = done.catch(() => {});
  await done.catch((error) => (error.status === 409 ? offerReload(error) : notify(error.message)));
}

function offerReload(error) {
  const title = "The file has changed";
  if (document.querySelector(`dialog[aria-label="${title}"]`)) return; // Ctrl+S still works under it
  const advice = "You can load that version. Undo then brings yours back, and saving it replaces the other.";
  const href = URL.createObjectURL(new Blob([draft.text]));
  const download = button("Download mine", () => h("a", { href, download: file.name }).click());
  const body = [h("p", {}, error.message), h("p", {}, advice)];
  dialog(title, body, "Load the other version", async () => load(await call("open")), [download]);
}

function load({ text, version }) {
  draft.savedAs(text, version);
  return replaceText(text);
}

/** With nothing to lose, follow what another program has saved. */
async function followFile() {
  await settled();
  const known = draft.version;
  const now = await call("open");
  if (now.version !== known && draft.version === known && !draft.isChanged) await load(now);
}

function press(group, key, value) {
  for (const each of byId(group).children) each.setAttribute("aria-pressed", each.dataset[key] === value);
}

function showPane(pane) {
  press("shows", "shows", (document.body.dataset.shows = pane));
  scrolls = true;
  showChoice();
  scrolls = false;
}

function showRun(shown) {
  run = shown;
  showDiagram();
  if (run) diagram.reveal();
}

async function setMode(chosen) {
  await settled();
  press("modes", "mode", (mode = chosen));
  byId("form").hidden = mode !== "edit";
  byId("trying").hidden = mode !== "try";
  if (mode === "try") return trying.show();
  trying.leave();
  showRun(null);
}

/** The address names the open run, so that a reload keeps it. */
const followAddress = () => setMode(location.hash.startsWith("#/runs") ? "try" : "edit");

function onkey(event) {
  const key = (event.ctrlKey || event.metaKey) && !event.altKey && event.key.toLowerCase();
  const hasOwnUndo = event.target.closest("dialog, #trying");
  if (key === "s") save();
  else if ((key === "z" || key === "y") && !hasOwnUndo) travel(key === "z" && !event.shiftKey);
  else return;
  event.preventDefault();
}

code.watch({
  ontype(text) {
    draft.change(text, step, "typing");
    form.forgetTyping();
    showDraft();
    refresh();
  },
  onmove: () => viewed.text === draft.text && view.form && stepAtCaret() !== step && choose(stepAtCaret()),
});
diagram.watch(choose);
form.connect({ edit, choose, fix, undo: () => travel(true), words: file.words });
trying.connect({ text: () => draft.text, showRun });
byId("file").textContent = file.name;
byId("undo").onclick = () => travel(true);
byId("redo").onclick = () => travel(false);
byId("save").onclick = save;
for (const each of byId("shows").children) each.onclick = () => showPane(each.dataset.shows);
for (const each of byId("modes").children) each.onclick = () => setMode(each.dataset.mode);
addEventListener("keydown", onkey);
addEventListener("focus", () => followFile().catch(() => {})); // a save will say what is wrong
addEventListener("beforeunload", (event) => draft.isChanged && event.preventDefault());
addEventListener("hashchange", followAddress);
showDraft();
await refresh();
if (location.hash) await followAddress();
