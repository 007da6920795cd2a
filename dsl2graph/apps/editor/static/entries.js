// What is typed in a form but cannot go into the text yet.

import { byId } from "./dom.js";

const boxesIn = (element) => [...element.querySelectorAll("input:not([type=checkbox], [type=radio]), textarea")];
const isFilled = (box) => box.value.trim() !== "";

/** Small forms, such as the one for another case, whose button has not been pressed. */
const unsubmitted = () => [...byId("form").querySelectorAll("form")].filter((each) => boxesIn(each).some(isFilled));

/** A row's first box is its name. */
function lacksName(row) {
  const boxes = boxesIn(row);
  return boxes.some(isFilled) && (!isFilled(boxes[0]) || row.querySelector(":scope > .problem:not([hidden])"));
}

export const areLeft = () => unsubmitted().length > 0 || [...byId("form").querySelectorAll(".card")].some(lacksName);

export function submit() {
  for (const each of unsubmitted()) each.requestSubmit();
}
