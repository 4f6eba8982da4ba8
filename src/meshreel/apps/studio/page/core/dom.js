// Builds elements. Text goes in as text nodes alone, so nothing that a user or a file wrote becomes markup.
import { icon } from "./icons.js";

/** `tag` may end in classes, as in "p.note". Attributes that are null or false are left out. */
export function h(tag, attributes = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(attributes)) {
    if (key.startsWith("on")) element.addEventListener(key.slice(2), value);
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else if (key.startsWith("aria-") && value != null) element.setAttribute(key, value);
    else if (value != null && value !== false) element.setAttribute(key, value === true ? "" : value);
  }
  element.append(...present(children));
  return element;
}

const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const button = (label, onclick, attributes = {}) =>
  h("button", { type: "button", onclick, ...attributes }, label);

export const iconButton = (name, label, onclick, attributes = {}) =>
  h("button.icon", { type: "button", "aria-label": label, title: label, onclick, ...attributes }, icon(name));

/** Replaces the children, and leaves the keyboard's focus on the same control, or else near it. */
export function redraw(container, ...children) {
  const controls = () => [...container.querySelectorAll("button, a, input, select")];
  const identity = (control) => control.dataset.id ?? control.ariaLabel ?? control.textContent;
  const focused = document.activeElement;
  const place = controls().indexOf(focused);
  container.replaceChildren(...present(children));
  if (place < 0) return;
  const now = controls();
  const next = now.find((control) => identity(control) === identity(focused)) ?? now[Math.min(place, now.length - 1)];
  if (!next) container.tabIndex = -1;
  (next ?? container).focus({ preventScroll: true });
}

/** Each of `options` is [value, label] or [group, options]. An open menu is left alone unless they have changed. */
export function fillMenu(select, options, value) {
  const item = ([key, label]) =>
    Array.isArray(label) ? label.length > 0 && h("optgroup", { label: key }, label.map(item)) : new Option(label, key);
  const isListed = options.some(([key, label]) =>
    Array.isArray(label) ? label.some(([k]) => k === value) : key === value,
  );
  const all = isListed ? options : [...options, [value, value]];
  const text = JSON.stringify(all);
  if (select.listed !== text) select.replaceChildren(...present(all.map(item)));
  select.listed = text;
  if (select.value !== value) select.value = value;
}

export function download(address) {
  h("a", { href: address, download: true }).click();
}

export const clamp = (value, low, high) => Math.min(Math.max(value, low), high);
export const plural = (count, noun) => `${count} ${noun}${count === 1 ? "" : "s"}`;
export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
