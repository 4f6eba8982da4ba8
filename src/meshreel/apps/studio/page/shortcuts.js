// Keys that work all over the page, and their list.
import { actOnShot } from "./core/connection.js";
import { openDialog } from "./core/dialog.js";
import { h } from "./core/dom.js";
import { setUi, store, ui } from "./core/store.js";
import { revealField } from "./inspector/fields.js";
import { startJob } from "./jobs.js";
import { searchLibrary } from "./library/library.js";
import { jumpToMark, step, togglePlaying } from "./viewer/time.js";

const LIST = [
  ["Ctrl+Enter", "Render"],
  ["Ctrl+Z, Ctrl+Shift+Z", "Undo, redo"],
  ["Space", "Play or pause"],
  [", and .", "A frame back, or on"],
  ["[ and ]", "The key or keyframe before, or after"],
  ["1, 2, 3", "Clay, take, wipe"],
  ["C, S", "Move the camera, or the sun"],
  ["Arrows, + and -", "In the viewer: move them"],
  ["P", "Go to the prompt"],
  ["/", "Search the library"],
  ["Enter, F2, Delete", "In the library: open, rename, delete"],
];
const PLAIN = {
  " ": togglePlaying,
  ",": () => step(-1),
  ".": () => step(1),
  "[": () => jumpToMark(-1),
  "]": () => jumpToMark(1),
  1: () => setUi({ mode: "clay" }),
  2: () => setUi({ mode: "take" }),
  3: () => setUi({ mode: "wipe" }),
  c: () => setUi({ tool: "camera" }),
  s: () => setUi({ tool: "sun" }),
  p: () => revealField("prompt"),
  "/": searchLibrary,
  "?": showShortcuts,
  Escape: () => ui.selected && setUi({ selected: "" }),
};

export function acceptShortcuts() {
  addEventListener("keydown", (event) => {
    const run = event.defaultPrevented || document.querySelector("dialog[open]") ? null : shortcutOf(event);
    if (!run) return;
    event.preventDefault();
    run();
  });
}

function shortcutOf({ key, target, ctrlKey, metaKey, altKey, shiftKey }) {
  const isCommand = (ctrlKey || metaKey) && !altKey;
  if (isCommand && key === "Enter") return () => startJob("render");
  if (target.matches("textarea, input:not([type=range])")) return null;
  if (isCommand && key.toLowerCase() === "z") return shiftKey ? () => actOnShot("redo") : undo;
  if (isCommand || target.matches("select") || (key === " " && target.matches("button, summary, a"))) return null;
  return PLAIN[key];
}

/** A deletion that is still announced comes first. */
function undo() {
  const offer = document.querySelector(".toast[data-topic=deleted] button");
  if (offer) offer.click();
  else actOnShot("undo");
}

export function showShortcuts() {
  const rows = LIST.map(([keys, meaning]) => [h("dt", {}, h("kbd", {}, keys)), h("dd", {}, meaning)]);
  openDialog(
    "Keyboard",
    h("dl", {}, rows),
    h("p.note", {}, `This project is kept in the folder ${store.form.project}.`),
  );
}
