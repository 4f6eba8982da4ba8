// What can be done with a take or a look.
import { act, actOnShot } from "../core/connection.js";
import { setUi, store, ui } from "../core/store.js";
import { toast } from "../core/toasts.js";
import { revealField } from "../inspector/fields.js";

export async function open({ kind, id }) {
  if (kind === "looks") {
    if ((await actOnShot(`look/use/${id}`)) && store.state.problems.look) revealField("look");
  } else if (await act(`takes/${id}/open`)) {
    setUi({ mode: ui.mode === "wipe" ? "wipe" : "take", selected: "" });
  }
}

export function restore({ kind, id }) {
  return act(`${kind}/${id}/restore`);
}

export async function remove(entry) {
  if (!(await act(`${entry.kind}/${entry.id}/delete`))) return;
  toast(`${entry.name} is in the bin.`, { topic: "deleted", action: { label: "Undo", run: () => restore(entry) } });
}

const DATES = new Intl.DateTimeFormat(undefined, {
  month: "short",
  day: "numeric",
  hour: "numeric",
  minute: "2-digit",
});
const OLD_DATES = new Intl.DateTimeFormat(undefined, { dateStyle: "medium" });

export function dateOf({ created }) {
  const date = new Date(1000 * created);
  return (date.getFullYear() === new Date().getFullYear() ? DATES : OLD_DATES).format(date);
}
