// The fixed words of index.html, in the reader's language.

import { language, say } from "./words.js";

export function translate() {
  document.documentElement.lang = language;
  for (const element of document.querySelectorAll("header button, .tabs button, #fit")) element.textContent = say(element.textContent);
  for (const name of ["title", "aria-label"]) {
    for (const element of document.querySelectorAll(`[${name}]`)) element.setAttribute(name, say(element.getAttribute(name)));
  }
}
