// The row over the viewer: what it shows, what a drag moves, and the take's name.
import { button, fillMenu, h } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { segments } from "../core/segments.js";
import { setUi, store, ui, watch } from "../core/store.js";
import { showDetails } from "../library/details.js";
import { liveJob, mode, playableTake } from "./time.js";

// The wipe's menu lists this many takes. Any other gets there from its details.
const MOST_COMPARED = 30;

export function toolbar() {
  const modes = segments(
    "Show",
    [
      ["clay", "Clay", "1"],
      ["take", "Take", "2"],
      ["wipe", "Wipe", "3"],
    ],
    mode,
    (name) => setUi({ mode: name }),
  );
  const tool = (name, label, key) => [
    name,
    [icon(name), h("span.wide", {}, label)],
    `Drag in the picture to move the ${name} (${key})`,
  ];
  const tools = segments(
    "Drag",
    [tool("camera", "Camera", "C"), tool("sun", "Sun", "S")],
    () => ui.tool,
    (name) => setUi({ tool: name }),
  );
  const against = h("select", { "aria-label": "Left of the wipe", onchange: () => setUi({ against: against.value }) });
  const name = button("", () => showDetails("takes", store.state.take.id), {
    title: "Details and downloads",
    class: "take-name",
  });
  const state = h("span.note.take-state");

  watch(
    () => !liveJob() && !playableTake(),
    (hasNone) => [...modes.children].slice(1).forEach((each) => (each.disabled = hasNone)),
  );
  watch(
    () => [mode(), ui.against, store.library.stamp, store.state.take?.id],
    ([shown, id, , current]) => {
      const others = store.library.takes.filter(
        (take, index) => take.id === id || (index < MOST_COMPARED && take.id !== current),
      );
      against.hidden = shown !== "wipe";
      fillMenu(against, [["", "Clay"], ...others.map((take) => [take.id, take.name])], id);
    },
  );
  watch(
    () => (liveJob() ? null : store.state.take),
    (take) => {
      name.hidden = !take;
      name.replaceChildren(h("span", {}, take?.name), icon("more"));
      state.textContent = take?.problem ?? (take && !take.is_current ? "The shot has changed since" : "");
    },
  );
  return h("div.toolbar", {}, modes, against, tools, h("span.spacer"), state, name);
}
