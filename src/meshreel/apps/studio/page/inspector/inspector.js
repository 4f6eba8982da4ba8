// The inspector: all that the open shot renders from. An option without a place of its own goes under Advanced.
import { edit } from "../core/connection.js";
import { h } from "../core/dom.js";
import { store, valueOf, watch } from "../core/store.js";
import { menu, option, problemOf, row, section } from "./fields.js";
import { keysPanel } from "./keys.js";
import { lookPanel } from "./look.js";
import { objectsPanel } from "./objects.js";

const STANCE = ["angle", "height", "distance"];
const LENS = ["shutter", "f_stop", "focus"];
const OUTPUT = ["preset", "size", "fps", "duration", "frames", "background"];
const SUGGESTIONS = {
  size: ["720p", "1080p", "4k", "1080x1920", "1024x1024"],
  background: ["transparent", "white", "black", "#00b140"],
  light: ["none", "-30,35", "60,12,orange"],
};
const same = (names = []) => names.map((name) => [name, name]);

export function buildInspector(aside) {
  const placed = new Set(["camera", "part"]);
  const options = (names) =>
    names.map((name) => placed.add(name) && option(name, { hint: () => hintOf(name), suggestions: SUGGESTIONS[name] }));
  aside.append(
    section(
      "Scene",
      true,
      row(
        "scene",
        "Scene",
        menu("scene", () => store.state.scenes),
      ),
      row("clip", "Clip", menu("clip", clips)),
      sceneNotes(),
    ),
    section("Look", true, lookPanel()),
    section("Objects", false, objectsPanel()),
    section("Keys", false, keysPanel()),
    section(
      "Camera and light",
      false,
      row("camera", "Camera", menu("camera", cameras, { change: chooseCamera })),
      options([...STANCE, "light", ...LENS]),
    ),
    section("Output", true, options(OUTPUT), h("div", {}, problemOf("render"))),
  );
  aside.append(
    section("Advanced", false, options(Object.keys(store.form.fields).filter((name) => !placed.has(name)))),
    helpLine(aside),
  );
}

/** It tells of the field that has the focus. */
function helpLine(aside) {
  const line = h("p.note.help-line", { "aria-live": "polite" });
  aside.addEventListener("focusin", ({ target }) => (line.textContent = target.closest(".field")?.title ?? ""));
  aside.addEventListener("focusout", () => (line.textContent = ""));
  return line;
}

function sceneNotes() {
  const notes = h("p.note.warning");
  watch(
    () => store.state.choices.notes ?? [],
    (all) => (notes.textContent = all.join("\n")),
  );
  return notes;
}

function hintOf(name) {
  const { clay } = store.state;
  if (!clay) return null;
  if (STANCE.includes(name)) return clay.is_files_camera ? "the scene's" : `${clay[name]}`;
  const hints = {
    fps: Number(clay.fps.toFixed(3)),
    duration: Number((clay.count / clay.fps).toFixed(2)),
    frames: `0-${clay.count - 1}`,
  };
  return name in hints ? `${hints[name]}` : null;
}

function clips() {
  const { clips = [], playing = [] } = store.state.choices;
  const own = valueOf("clip") || playing.length === 0 ? "" : ` (${playing.join(", ")})`;
  return [["", `automatic${own}`], ...clips];
}

function cameras() {
  const { cameras, moves } = store.state.choices;
  return [
    ["", "automatic"],
    ["The scene's", same(cameras)],
    ["Placed by meshreel", same(moves)],
  ];
}

/** The scene's own camera cannot be placed. */
function chooseCamera(camera) {
  const isOwn = store.state.choices.cameras?.includes(camera);
  edit({ camera, ...(isOwn && Object.fromEntries(STANCE.map((name) => [name, ""]))) });
}
