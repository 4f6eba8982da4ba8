// Short messages over the page.
import { button, h, iconButton } from "./dom.js";

const LIFE = 8000;
const MOST = 3;

/** An error stays until it is closed or replaced. One with the same `topic` replaces another. Gives its element. */
export function toast(message, { isError = false, action, topic = isError ? "error" : message, stays = isError } = {}) {
  const shelf = document.getElementById("toasts");
  const close = () => element.remove();
  const element = h(
    isError ? "div.toast.is-error" : "div.toast",
    { "data-topic": topic },
    h("span", {}, message),
    action && button(action.label, () => (close(), action.run())),
    iconButton("close", "Close this message", close),
  );
  dismiss(topic);
  shelf.append(element);
  if (shelf.children.length > MOST) shelf.firstChild.remove();
  const expire = () => (element.matches(":hover, :focus-within") ? setTimeout(expire, LIFE) : close());
  if (!stays) setTimeout(expire, LIFE);
  return element;
}

export function dismiss(topic) {
  for (const element of [...document.getElementById("toasts").children]) {
    if (element.dataset.topic === topic) element.remove();
  }
}
