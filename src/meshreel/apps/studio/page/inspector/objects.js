// Words of their own for objects and materials.
import { edit } from "../core/connection.js";
import { button, fillMenu, h, iconButton, redraw } from "../core/dom.js";
import { setUi, store, ui, valueOf, watch } from "../core/store.js";
import { mode } from "../viewer/time.js";
import { bindText, revealField, row } from "./fields.js";

/** The option holds a line of NAME=WORDS for each. */
function parts() {
  const lines = valueOf("part")
    .split("\n")
    .filter((line) => line.includes("="));
  return new Map(lines.map((line) => [line.slice(0, line.indexOf("=")), line.slice(line.indexOf("=") + 1)]));
}

function setWords(name, words) {
  const lines = [...parts().set(name, words)].filter(([, text]) => text.trim()).map((pair) => pair.join("="));
  edit({ part: lines.join("\n") }, { isTyping: true });
}

function select(selected) {
  setUi({ selected, ...(selected && mode() === "take" && { mode: "clay" }) });
}

export function objectsPanel() {
  const names = h("select", { id: "field-object", onchange: () => select(names.value) });
  const words = h("input", { id: "field-part", autocomplete: "off" });
  const list = h("ul.lines");
  bindText(
    words,
    () => parts().get(ui.selected) ?? "",
    (text) => setWords(ui.selected, text),
  );
  watch(
    () => [store.state.choices.objects ?? [], store.state.choices.materials ?? [], ui.selected],
    ([objects, materials, selected]) => {
      const same = (all) => all.map((name) => [name, name]);
      fillMenu(
        names,
        [
          ["", "none"],
          ["Objects", same(objects)],
          ["Materials", same(materials)],
        ],
        selected,
      );
      words.disabled = !selected;
      words.placeholder = selected ? "as in the prompt" : "click an object";
    },
  );
  watch(
    () => [...parts()],
    (all) => {
      const line = ([name, text]) =>
        h(
          "li",
          {},
          button([h("b", {}, name), h("span", {}, text)], () => (select(name), revealField("part")), {
            "data-id": name,
          }),
          iconButton("close", `Remove the words of ${name}`, () => setWords(name, "")),
        );
      redraw(list, all.map(line));
    },
  );
  return [row("object", "Object", names), row("part", "Its words", words), list];
}
