// A modal dialog, which Esc or a click beside it closes.
import { h, iconButton } from "./dom.js";

export function openDialog(title, ...children) {
  const dialog = h(
    "dialog",
    { closedby: "any", "aria-label": title, onclose: () => dialog.remove() },
    h(
      "header",
      {},
      h("h2", {}, title),
      iconButton("close", "Close", () => dialog.close()),
    ),
    children,
  );
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

/** A field that renames on Enter, or when the focus leaves it. */
export function nameField(name, rename) {
  const input = h("input", { value: name, maxlength: 200, autofocus: matchMedia("(hover: hover)").matches });
  input.addEventListener("change", () => rename(input.value));
  input.addEventListener("focus", () => input.select());
  input.addEventListener("keydown", (event) => {
    if (event.key === "Escape") input.value = name;
    if (event.key !== "Enter" || event.isComposing) return;
    event.preventDefault();
    input.closest("dialog").close();
  });
  return h("label.stack", {}, "Name", input);
}
