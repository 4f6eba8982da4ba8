// Painted keys: their guides go out from here, and their paintings come back.
import { address } from "../core/api.js";
import { actOnShot, settled } from "../core/connection.js";
import { button, download, h, iconButton, plural, redraw } from "../core/dom.js";
import { store, watch } from "../core/store.js";
import { chooseFiles } from "../drops.js";
import { currentFrame, goTo, marks, playableTake } from "../viewer/time.js";
import { menu, problemOf } from "./fields.js";

const MOST_LISTED = 200;

export function keysPanel() {
  let chosen = "";
  const hasTake = () => Boolean(playableTake()?.is_current);
  // Over a look, only what differs from its render counts as painted, so that is what to paint on.
  const kind = () =>
    (chosen === "take" && !hasTake() ? "" : chosen) || (hasTake() && store.state.looks.length > 0 ? "take" : "clay");
  const kinds = menu(
    "guide",
    () => [...(hasTake() ? ["take"] : []), ...store.form.guides].map((each) => [each, each]),
    {
      read: kind,
      change: (value) => (chosen = value),
    },
  );
  kinds.ariaLabel = "Kind of guide";
  const note = h("p.note");
  watch(
    currentFrame,
    (frame) => (note.textContent = `Paint over the guide of frame ${frame}, and drop the painting on the timeline.`),
  );
  return [
    note,
    h(
      "div.row",
      {},
      button("Download guide", () => downloadGuide(kind()), { class: "grow" }),
      kinds,
    ),
    h(
      "div.row",
      {},
      button("Add painting", () => chooseFiles(currentFrame()), { class: "grow" }),
      button("Suggest frames", () => actOnShot("keys/suggest"), { class: "grow" }),
    ),
    h("div.stack", {}, keyList(), problemOf("keys")),
  ];
}

async function downloadGuide(kind) {
  await settled();
  const { clay, take } = store.state;
  if (kind === "take") download(address(`takes/${take.id}/frame`, { frame: currentFrame() }));
  else if (clay) download(address("guide", { view: JSON.stringify(clay.view), frame: currentFrame(), kind }));
}

function keyList() {
  const list = h("ul.lines");
  watch(
    () => [store.state.keys, store.state.other_keys],
    ([{ paintings, suggested, coverage }, others]) => {
      const frames = [...marks().painted, ...marks().suggested].sort((a, b) => a - b).slice(0, MOST_LISTED);
      const line = (frame) => {
        const name = paintings[frame];
        const mark = h(name ? "i.mark.painted" : "i.mark.suggested");
        const label = [mark, h("b", {}, `Frame ${frame}`), h("span", {}, name ? "painted" : "worth painting")];
        const remove =
          name && iconButton("close", `Remove the key of frame ${frame}`, () => actOnShot(`keys/remove/${frame}`));
        return h(
          "li",
          {},
          button(label, () => goTo(frame), { "data-id": frame }),
          remove,
        );
      };
      const other = ([index, count]) =>
        h(
          "li.note",
          {},
          `${plural(count, "key")} for another view`,
          button("Go back to it", () => actOnShot(`keys/return/${index}`)),
        );
      const covered =
        suggested.length > 0 &&
        h("li.note", {}, `The suggested frames cover ${Math.round(100 * coverage)}% of the shot.`);
      redraw(list, frames.map(line), covered, others.map(other));
      if (others.length > 0) list.closest("details")?.setAttribute("open", "");
    },
  );
  return list;
}
