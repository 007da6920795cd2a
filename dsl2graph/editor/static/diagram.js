// The picture that the server drew, made to zoom and to be chosen from by mouse and keyboard.

import { byId } from "./dom.js";

const STEPS = ".node[data-step]:not(.join, .repeat, .jump)";
const [LEGIBLE, LARGEST, MARGIN] = [0.8, 1.3, 32];
const canvas = byId("canvas");
let drawn = "";
let zoom = null; // null follows the width of the pane

const nodes = () => [...canvas.querySelectorAll(STEPS)];

export function watch(onchoose) {
  canvas.addEventListener("click", (event) => onchoose(event.target.closest(".node, .block")?.dataset.step ?? null));
  canvas.addEventListener("keydown", (event) => {
    const by = { ArrowDown: 1, ArrowRight: 1, ArrowUp: -1, ArrowLeft: -1 }[event.key];
    const target = by ? nodes()[nodes().indexOf(event.target) + by] : event.target;
    if (event.key === "Escape") onchoose(null);
    if (!(by || event.key === "Enter" || event.key === " ") || !target?.dataset.step) return;
    event.preventDefault();
    target.focus();
    onchoose(target.dataset.step, !by);
  });
  byId("smaller").onclick = () => resize(scale() / 1.25);
  byId("larger").onclick = () => resize(scale() * 1.25);
  byId("fit").onclick = () => resize(Math.min(LARGEST, room("Width"), room("Height")));
  new ResizeObserver(() => resize(zoom)).observe(byId("diagram"));
}

const size = (side) => canvas.firstChild?.viewBox.baseVal[side.toLowerCase()] ?? 1;
const room = (side) => (canvas[`offset${side}`] - MARGIN) / size(side);
const scale = () => zoom ?? Math.max(LEGIBLE, Math.min(LARGEST, room("Width"), Math.max(1, room("Height"))));

function resize(to) {
  zoom = to && Math.max(0.02, Math.min(4, to));
  const middle = (canvas.scrollLeft + canvas.clientWidth / 2) / canvas.scrollWidth || 0.5;
  const by = scale();
  for (const side of ["Width", "Height"]) canvas.firstChild?.setAttribute(side.toLowerCase(), size(side) * by);
  canvas.scrollLeft = middle * canvas.scrollWidth - canvas.clientWidth / 2;
}

export function draw(svg) {
  if (!svg || svg === drawn) return;
  const focused = canvas.contains(document.activeElement) && document.activeElement.dataset.step;
  const { scrollLeft, scrollTop } = canvas;
  canvas.replaceChildren(new DOMParser().parseFromString(svg, "image/svg+xml").documentElement);
  canvas.firstChild.setAttribute("role", "group");
  for (const node of nodes()) {
    node.setAttribute("role", "button");
    node.setAttribute("tabindex", -1);
    node.setAttribute("aria-label", [...node.querySelectorAll(".title")].map((line) => line.textContent).join(" "));
  }
  resize(zoom);
  if (drawn) canvas.scrollTo(scrollLeft, scrollTop);
  drawn = svg;
  nodes().find((node) => node.dataset.step === focused)?.focus({ preventScroll: true });
}

/** The diagram is one stop for the Tab key, at the chosen step. */
export function mark(step, problems, scrolls) {
  const all = nodes();
  const chosen = all.find((node) => node.dataset.step === step);
  for (const node of all) {
    const own = problems.filter((problem) => problem.step === node.dataset.step);
    node.setAttribute("aria-pressed", node.dataset.step === step);
    node.setAttribute("tabindex", node === (chosen ?? all[0]) ? 0 : -1);
    node.querySelector(".badge")?.remove();
    if (own.length) node.append(badge(node, own));
  }
  if (scrolls) reveal(chosen);
}

export function reveal(node = canvas.querySelector(".node.waiting, .node.running:not(.loop, .parallel)")) {
  node?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function badge(node, problems) {
  const { x, y, width } = node.querySelector(".shape").getBBox();
  const make = (tag, attributes, ...children) => {
    const element = document.createElementNS(node.namespaceURI, tag);
    for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
    element.append(...children);
    return element;
  };
  const severity = problems.some((problem) => problem.severity === "error") ? "error" : "warning";
  return make(
    "g",
    { class: `badge ${severity}`, transform: `translate(${x + width - 3} ${y + 3})` },
    make("title", {}, problems.map((problem) => problem.message).join("\n")),
    make("circle", { r: 8 }),
    make("text", { y: 4 }, "!"),
  );
}
