// A row of buttons, of which one is pressed.
import { h } from "./dom.js";
import { watch } from "./store.js";

/** Each of `choices` is [value, content, title]. */
export function segments(label, choices, current, choose) {
  const buttons = choices.map(([value, content, title]) =>
    h("button", { type: "button", value, title, onclick: () => choose(value) }, content),
  );
  watch(current, (value) => buttons.forEach((each) => (each.ariaPressed = each.value === value)));
  return h("div.segments", { role: "group", "aria-label": label }, buttons);
}
