// Asks for the studio's password.
import { explain, post } from "./api.js";
import { h } from "./dom.js";

export function logIn() {
  return new Promise((resolve) => {
    const password = h("input", { type: "password", autocomplete: "current-password", required: true });
    const problem = h("p.problem", { role: "alert" });
    const onsubmit = async (event) => {
      event.preventDefault();
      try {
        await post("login", { password: password.value });
        dialog.remove();
        resolve();
      } catch (error) {
        problem.textContent = explain(error);
        password.select();
      }
    };
    const dialog = h(
      "dialog.narrow",
      { closedby: "none", "aria-label": "Log in", oncancel: (event) => event.preventDefault() },
      h("h2", {}, "meshreel studio"),
      h(
        "form.stack",
        { onsubmit },
        h("label.stack", {}, "Password", password),
        problem,
        h("button.primary", {}, "Log in"),
      ),
    );
    document.body.append(dialog);
    dialog.showModal();
  });
}
