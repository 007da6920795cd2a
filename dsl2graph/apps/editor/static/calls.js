// The editor's own calls. Its forms compare values as plain JSON, so the answers are read as that.

import { send } from "./api.js";
import { learn } from "./words.js";

const ADVICE = {
  0: "The editor has stopped. Copy any unsaved YAML, then start `dsl2graph edit` again.",
  401: "Open the whole address that `dsl2graph edit` printed.",
};

/** A refusal is thrown, with its `status`. */
export async function call(name, values = {}) {
  const response = await send("POST", `api/${name}`, values).catch((error) => {
    throw Object.assign(error, { message: ADVICE[error.status] ?? error.message });
  });
  const answer = await response.json();
  if (name === "open") learn(answer.chinese);
  return answer;
}
