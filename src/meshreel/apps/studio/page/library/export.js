// Renders a take again as EXR, PNG or ProRes, with passes.
import { address, explain } from "../core/api.js";
import { send } from "../core/connection.js";
import { openDialog } from "../core/dialog.js";
import { download, h } from "../core/dom.js";
import { store, watch } from "../core/store.js";
import { toast } from "../core/toasts.js";

export function showExport({ id, name }) {
  const { export_formats, export_fields } = store.form;
  const line = (label, control, help) =>
    h("label.field", {}, h("span", {}, label), h("span.control", {}, control), help && h("span.note.help", {}, help));
  const format = h(
    "select",
    { autofocus: true },
    export_formats.map((each) => new Option(each)),
  );
  const inputs = Object.keys(export_fields).map((option) => h("input", { name: option, autocomplete: "off" }));
  const problem = h("p.problem", { role: "alert" });
  const onsubmit = async (event) => {
    event.preventDefault();
    const options = Object.fromEntries(inputs.map((input) => [input.name, input.value]));
    try {
      await send(`takes/${id}/export`, { format_name: format.value, options });
      dialog.close();
    } catch (error) {
      problem.textContent = explain(error);
    }
  };
  const dialog = openDialog(
    `Export ${name}`,
    h(
      "form.stack.loose",
      { onsubmit, oninput: () => (problem.textContent = "") },
      line("Format", format),
      inputs.map((input) =>
        line(export_fields[input.name].label, input, export_fields[input.name].help.replace(/,(?=\w)/g, ", ")),
      ),
      problem,
      h(
        "div.row",
        {},
        h("span.note.grow", {}, "It is rendered again from the take's settings."),
        h("button.primary", {}, "Export"),
      ),
    ),
  );
}

/** Says when an export is ready. */
export function announceExports() {
  const earlier = store.state.exported?.job;
  watch(
    () => store.state.exported,
    (done) => {
      if (!done || done.job === earlier) return;
      const run = () => download(address(`takes/${done.take}/exports/${done.format}`));
      toast(`The ${done.format} export is ready. It is also in the take's details.`, {
        action: { label: "Download", run },
        stays: true,
      });
    },
  );
}
