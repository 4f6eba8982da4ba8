// The inspector's controls. Each shows one value of the open shot, with whatever is wrong with it right below.
import { edit } from "../core/connection.js";
import { fillMenu, h } from "../core/dom.js";
import { setUi, store, ui, valueOf, watch } from "../core/store.js";

/** Where the problems of `name` stand. A closed section opens for one. */
export function problemOf(name, control) {
  const line = h("p.problem", { id: `problem-${name}`, role: "alert" });
  control?.setAttribute("aria-describedby", line.id);
  watch(
    () => store.state.problems[name] ?? (ui.refusal?.field === name ? ui.refusal.message : ""),
    (problem) => {
      line.textContent = problem;
      if (control) control.ariaInvalid = Boolean(problem);
      if (problem) queueMicrotask(() => line.closest("details")?.setAttribute("open", ""));
      if (problem && control === document.activeElement) line.scrollIntoView({ block: "nearest" });
    },
  );
  return line;
}

/** Brings it into view with the focus. Gives false if the page has no such field. */
export function revealField(name) {
  const line = document.getElementById(`problem-${name}`);
  if (!line) return false;
  setUi({ pane: "inspector" });
  line.closest("details").open = true;
  line.parentElement.scrollIntoView({ block: "nearest" });
  (document.getElementById(`field-${name}`) ?? line.parentElement.querySelector("button"))?.focus();
  return true;
}

/** Keeps a text box in step with a value. Setting the same text again would move the caret. */
export function bindText(input, read, write) {
  input.addEventListener("input", () => write(input.value));
  watch(
    () => [store.state.shot, read()],
    ([, text]) => input.value === text || (input.value = text),
  );
  return input;
}

export function textBox(name, tag = "input", attributes = {}) {
  const input = h(tag, {
    id: `field-${name}`,
    autocomplete: "off",
    spellcheck: `${tag === "textarea"}`,
    ...attributes,
  });
  return bindText(
    input,
    () => valueOf(name),
    (text) => edit({ [name]: text }, { isTyping: true }),
  );
}

/** `optionsOf` gives what `fillMenu` takes. */
export function menu(
  name,
  optionsOf,
  { change = (value) => edit({ [name]: value }), read = () => valueOf(name) } = {},
) {
  const select = h("select", { id: `field-${name}`, onchange: () => change(select.value) });
  watch(
    () => [optionsOf(), read()],
    ([options, value]) => fillMenu(select, options, value),
  );
  return select;
}

export function row(name, label, control, { help, unit, extra } = {}) {
  return h(
    "div.field",
    { title: help },
    h("label", { for: control.id }, label),
    h("div.control", {}, control, unit && h("span.unit", {}, unit), extra),
    problemOf(name, control),
  );
}

/** An option of meshreel's, as its definition describes it. `hint` gives what an empty field comes to. */
export function option(name, { hint, suggestions } = {}) {
  const { label, help, unit, choices, default: usual } = store.form.fields[name];
  const sentence = `${help[0].toUpperCase()}${help.slice(1)}`;
  if (choices.length > 0) {
    const options = [
      ["", usual || "automatic"],
      ...choices.filter((each) => each !== usual).map((each) => [each, each]),
    ];
    return row(
      name,
      label,
      menu(name, () => options, { read: () => (valueOf(name) === usual ? "" : valueOf(name)) }),
      { help: sentence },
    );
  }
  const input = textBox(name, "input", { list: suggestions && `list-${name}` });
  watch(
    () => hint?.() ?? (usual || "automatic"),
    (text) => (input.placeholder = text),
  );
  const extra =
    suggestions &&
    h(
      "datalist",
      { id: `list-${name}` },
      suggestions.map((each) => new Option(each)),
    );
  return row(name, label, input, { help: sentence, unit, extra });
}

export function section(title, isOpen, ...children) {
  const key = `section ${title}`;
  const details = h(
    "details",
    { open: JSON.parse(localStorage.getItem(key)) ?? isOpen },
    h("summary", {}, title),
    h("div.body", {}, children),
  );
  details.firstChild.addEventListener("click", () => localStorage.setItem(key, !details.open));
  return details;
}
