// All about one take or look: its name, its settings, its downloads, and the command that makes it again.
import { address, explain, get, post } from "../core/api.js";
import { act, actOnShot } from "../core/connection.js";
import { nameField, openDialog } from "../core/dialog.js";
import { button, download, h } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { setUi, store } from "../core/store.js";
import { dateOf, open, remove } from "./actions.js";
import { showExport } from "./export.js";

const link = (label, path) => h("a.button", { href: address(path), download: true }, label);
const table = (rows) =>
  h(
    "dl",
    {},
    rows.filter(([, text]) => text).map(([label, text]) => [h("dt", {}, label), h("dd", {}, text)]),
  );

export function showDetails(kind, id) {
  const entry = store.library[kind].find((each) => each.id === id);
  if (!entry) return;
  const closing = (work) => () => (dialog.close(), work());
  const body = h("div.stack.loose");
  const problem = h("p.problem", { role: "alert" });
  const compare = closing(() => setUi({ mode: "wipe", against: id }));
  const actions =
    kind === "takes"
      ? [
          button(
            "Open",
            closing(() => open(entry)),
          ),
          store.state.take && store.state.take.id !== id && button("Compare in the wipe", compare),
          !entry.is_damaged &&
            button(
              "Export…",
              closing(() => showExport(entry)),
            ),
        ]
      : [
          button(
            "Use",
            closing(() => open(entry)),
          ),
          store.state.looks_state === "used" &&
            !store.state.looks.includes(id) &&
            button(
              "Add for other objects",
              closing(() => actOnShot(`look/add/${id}`)),
            ),
        ];
  const dialog = openDialog(
    kind === "takes" ? "Take" : "Look",
    !entry.is_damaged && [
      h("img.poster", { src: address(`${kind}/${id}/picture`), alt: "" }),
      nameField(entry.name, (name) => act(`${kind}/${id}/rename`, { name })),
    ],
    body,
    problem,
    h(
      "footer.row.wrap",
      {},
      actions,
      h("span.spacer"),
      button(
        [icon("delete"), "Delete"],
        closing(() => remove(entry)),
      ),
    ),
  );
  const complain = (error) => (problem.textContent = explain(error));
  if (kind === "looks") body.append(...aboutLook(entry));
  else get(`takes/${id}`).then(describeTake, complain);

  function describeTake(take) {
    body.append(...aboutTake(entry, take, complain));
    const useLook = closing(() => open({ kind: "looks", id: take.looks[0] }));
    if (take.looks.length === 1) dialog.querySelector("footer .spacer").before(button("Use its look", useLook));
  }
}

function aboutLook(entry) {
  const { id, prompt, seed, model, scene_label } = entry;
  const rows = [
    ["Prompt", prompt],
    ["Seed", seed],
    ["Model", model],
    ["Scene", scene_label],
    ["Made", dateOf(entry)],
  ];
  return [table(rows), h("div.row", {}, link("Download", `looks/${id}/file`))];
}

function aboutTake(entry, take, complain) {
  const { id, settings, looks, exports, notes, command, count, width, height } = take;
  const exportGlb = () => post(`takes/${id}/glb`).then(() => download(address(`takes/${id}/glb`)), complain);
  const downloads = [
    link("Video", `takes/${id}/file`),
    looks.map((look, index) => link(looks.length > 1 ? `Look ${index + 1}` : "Look", `looks/${look}/file`)),
    looks.length > 0 && button("GLB", exportGlb),
    exports.map((format) => link(format, `takes/${id}/exports/${format}`)),
  ];
  return [
    table([...settings, ["Video", count && `${width}x${height}, ${count} frames`], ["Made", dateOf(entry)]]),
    ...[take.problem, ...notes].filter(Boolean).map((note) => h("p.note.warning", {}, note)),
    h("div.row.wrap", { role: "group", "aria-label": "Downloads" }, h("span.note", {}, "Download"), downloads),
    command ? commandBox(command) : h("p.note", {}, `It has no command. ${take.command_problem}`),
  ];
}

function commandBox(command) {
  const text = h("textarea.code", { readonly: true, rows: 3, "aria-label": "Command", spellcheck: "false" }, command);
  // Over plain HTTP from another machine there is no clipboard, and the text is left selected.
  const copy = () => (text.select(), navigator.clipboard?.writeText(command));
  return h(
    "div.stack",
    {},
    h(
      "div.row",
      {},
      h("span.note.grow", {}, "The command that makes it again, from any folder"),
      button([icon("copy"), "Copy"], copy),
    ),
    text,
  );
}
