// The bar at the top: the shots, undo, import and Render.
import { act, actOnShot } from "./core/connection.js";
import { nameField, openDialog } from "./core/dialog.js";
import { button, fillMenu, h, iconButton } from "./core/dom.js";
import { icon } from "./core/icons.js";
import { segments } from "./core/segments.js";
import { setUi, store, ui, watch } from "./core/store.js";
import { toast } from "./core/toasts.js";
import { chooseFiles } from "./drops.js";
import { startJob } from "./jobs.js";
import { showShortcuts } from "./shortcuts.js";

export function buildBar(bar, panes) {
  const shots = h("select", { "aria-label": "Shot", onchange: () => act(`shots/${shots.value}/open`) });
  const undo = iconButton("undo", "Undo", () => actOnShot("undo"));
  const redo = iconButton("redo", "Redo", () => actOnShot("redo"));
  const render = h(
    "button.primary",
    { type: "button", title: "Ctrl+Enter", onclick: () => startJob("render") },
    "Render",
  );
  bar.append(
    h("h1", {}, h("img", { src: "icon.svg", alt: "" }), h("span.wide", {}, "meshreel")),
    h("div.row.shots", {}, shots, iconButton("more", "Rename, duplicate or delete the shot", showShot)),
    h("div.row.history", {}, undo, redo),
    h("span.spacer"),
    h(
      "div.row.wide",
      {},
      iconButton("theme", "Light or dark", switchTheme),
      iconButton("help", "Keyboard", showShortcuts),
    ),
    button([icon("import"), h("span.wide", {}, "Import")], () => chooseFiles(), { "aria-label": "Import" }),
    render,
  );
  watch(
    () => [store.state.shots, store.state.shot],
    ([all, open]) => fillMenu(shots, all, open),
  );
  watch(
    () => store.state.can_undo,
    (can) => (undo.ariaDisabled = !can),
  );
  watch(
    () => store.state.can_redo,
    (can) => (redo.ariaDisabled = !can),
  );
  watch(
    () => store.busy > 0,
    (isBusy) => bar.classList.toggle("is-busy", isBusy),
  );

  const choices = [
    ["inspector", "Shot"],
    ["library", "Library"],
  ];
  panes.append(
    segments(
      "Panel",
      choices,
      () => ui.pane,
      (pane) => setUi({ pane }),
    ),
  );
  watch(
    () => ui.pane,
    (pane) => (document.body.dataset.pane = pane),
  );
  document.documentElement.style.colorScheme = localStorage.getItem("theme") ?? "";
}

function showShot() {
  const { shot, shots } = store.state;
  const name = new Map(shots).get(shot);
  const remove = async () => {
    dialog.close();
    const restore = { label: "Undo", run: () => act(`shots/${shot}/restore`) };
    if (await act(`shots/${shot}/delete`))
      toast(`Deleted the shot ${name}. Its takes stay.`, { topic: "deleted", action: restore });
  };
  const dialog = openDialog(
    "Shot",
    nameField(name, (typed) => act(`shots/${shot}/rename`, { name: typed })),
    h(
      "div.row.wrap",
      {},
      button("Duplicate", () => (dialog.close(), act(`shots/${shot}/duplicate`))),
      button("Delete", remove, { disabled: shots.length < 2 }),
    ),
  );
  dialog.classList.add("narrow");
}

/** Back at the system's own, the page follows the system again. */
function switchTheme() {
  const { style } = document.documentElement;
  const system = matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light";
  const next = (style.colorScheme || system) === "dark" ? "light" : "dark";
  style.colorScheme = next === system ? "" : next;
  localStorage.setItem("theme", style.colorScheme);
}
