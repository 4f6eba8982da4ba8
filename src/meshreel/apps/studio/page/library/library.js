// The libraries of takes and looks, and the bin. The list is one stop for Tab, and the arrows move within it.
import { address } from "../core/api.js";
import { act } from "../core/connection.js";
import { openDialog } from "../core/dialog.js";
import { button, h, iconButton, plural } from "../core/dom.js";
import { segments } from "../core/segments.js";
import { notify, setUi, store, ui, watch } from "../core/store.js";
import { dateOf, open, remove, restore } from "./actions.js";
import { showDetails } from "./details.js";

const EMPTY = {
  takes: "Each render is kept here, with its scene, look and settings.",
  looks: "Each look is kept here. Drop a .look file to add one.",
  bin: "What you delete waits here.",
};
// Cards are added this many at a time, as the list's end comes near.
const PAGE = 60;

const search = h("input", { type: "search", "aria-label": "Search", placeholder: "Search", oninput: notify });
const list = h("ul.cards");
let cards = new Map(); // by their entries as text, so that one that has not changed is not made again
let limit = PAGE;

export function searchLibrary() {
  setUi({ pane: "library" });
  search.select();
}

export function buildLibrary(aside) {
  const shelves = segments(
    "Shelf",
    [
      ["takes", "Takes"],
      ["looks", "Looks"],
      ["bin", "Bin"],
    ],
    () => ui.shelf,
    (shelf) => setUi({ shelf }),
  );
  const note = h("p.note.empty");
  const total = h("span.note");
  const emptyBin = button("Empty the bin", confirmEmptying);
  const end = h("div.end");
  const scroller = h("div.scroller", {}, list, note, end);
  aside.append(h("header", {}, shelves, search), scroller, h("footer", {}, total, emptyBin));

  watch(
    () => [ui.shelf, search.value],
    () => {
      limit = PAGE;
      scroller.scrollTop = 0;
    },
  );
  watch(
    () => [ui.shelf, search.value, store.library.stamp, limit],
    ([shelf]) => {
      const all = store.library[shelf];
      const found = matching(all);
      show(found.slice(0, limit));
      end.hidden = found.length <= limit;
      note.textContent = found.length > 0 ? "" : all.length > 0 ? "Nothing matches." : EMPTY[shelf];
      total.textContent = `${found.length < all.length ? `${found.length} of ` : ""}${plural(all.length, shelf === "bin" ? "item" : shelf.slice(0, -1))}`;
      emptyBin.hidden = shelf !== "bin" || all.length === 0;
    },
  );
  watch(currentIds, markCurrent);
  new IntersectionObserver(([{ isIntersecting }]) => isIntersecting && showMore(PAGE), {
    root: scroller,
    rootMargin: "600px",
  }).observe(end);
  list.addEventListener("focusin", ({ target }) => makeTabStop(target.closest("li")));
  list.addEventListener("keydown", onKey);
  search.addEventListener("keydown", ({ key }) => key === "ArrowDown" && focusCard(list.firstChild));
}

function showMore(count) {
  limit += count;
  notify();
}

function matching(entries) {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  return entries.filter(({ name, prompt, scene_label }) => {
    const text = `${name} ${prompt} ${scene_label}`.toLowerCase();
    return words.every((word) => text.includes(word));
  });
}

function show(entries) {
  const focused = [...list.children].findIndex((item) => item.contains(document.activeElement));
  const keys = entries.map((entry) => JSON.stringify([ui.shelf, entry]));
  cards = new Map(keys.map((key, index) => [key, cards.get(key) ?? card(entries[index])]));
  const wanted = new Set(cards.values());
  for (const item of [...list.children]) if (!wanted.has(item)) item.remove();
  [...wanted].forEach((item, index) => list.children[index] === item || list.insertBefore(item, list.children[index]));
  markCurrent();
  if (!list.querySelector("[tabindex='0']")) makeTabStop(list.firstChild);
  if (focused >= 0 && !list.contains(document.activeElement)) focusCard(list.children[focused] ?? list.lastChild);
}

function card(entry) {
  const { kind, id, name, prompt, scene_label, is_damaged } = entry;
  const isDeleted = ui.shelf === "bin";
  const image = h("img", {
    src: address(`${kind}/${id}/picture`),
    alt: "",
    loading: "lazy",
    draggable: "false",
    onerror: () => image.removeAttribute("src"),
  });
  const facts = [
    name !== prompt && kind === "takes" && prompt,
    entry.keys > 0 && plural(entry.keys, "painted key"),
    entry.seed && `seed ${entry.seed}`,
  ];
  const about = is_damaged ? "It cannot be read" : facts.filter(Boolean).join(" · ");
  const text = h(
    "span.text",
    {},
    h("b", {}, name),
    h("span", {}, about),
    h("span", {}, [scene_label, dateOf(entry)].filter(Boolean).join(" · ")),
  );
  const title = isDeleted ? "Restore" : kind === "takes" ? "Open, with its scene, look and settings" : "Use this look";
  const item = h(
    `li.card.${kind}`,
    { "data-id": id },
    button([image, text], () => (isDeleted ? restore(entry) : open(entry)), { class: "open", title, tabindex: -1 }),
    h(
      "span.actions",
      {},
      isDeleted
        ? iconButton("undo", `Restore ${name}`, () => restore(entry), { tabindex: -1 })
        : [
            iconButton("more", `Details of ${name}`, () => showDetails(kind, id), { tabindex: -1 }),
            iconButton("delete", `Delete ${name}`, () => remove(entry), { tabindex: -1 }),
          ],
    ),
  );
  item.entry = entry;
  return item;
}

function currentIds() {
  const { take, looks, looks_state } = store.state;
  return [take?.id, ...(looks_state === "used" ? looks : [])];
}

function markCurrent() {
  const ids = currentIds();
  for (const item of list.children) item.firstChild.ariaCurrent = ids.includes(item.dataset.id) || null;
}

function makeTabStop(item) {
  for (const control of list.querySelectorAll("[tabindex='0']")) control.tabIndex = -1;
  for (const control of item?.querySelectorAll("button") ?? []) control.tabIndex = 0;
}

function focusCard(item) {
  (item?.firstChild ?? search).focus();
}

function onKey(event) {
  const item = event.target.closest("li");
  const { entry } = item;
  const keys = {
    ArrowDown: () => focusCard(item.nextSibling ?? item),
    ArrowUp: () => focusCard(item.previousSibling),
    Home: () => focusCard(list.firstChild),
    End: () => (showMore(store.library[ui.shelf].length), focusCard(list.lastChild)),
    ...(ui.shelf !== "bin" && { F2: () => showDetails(entry.kind, entry.id), Delete: () => remove(entry) }),
  };
  if (!(event.key in keys)) return;
  event.preventDefault();
  keys[event.key]();
}

function confirmEmptying() {
  const dialog = openDialog(
    "Empty the bin",
    h("p", {}, `This deletes ${plural(store.library.bin.length, "item")} for good.`),
    h(
      "div.row",
      {},
      button("Keep them", () => dialog.close(), { autofocus: true }),
      button("Delete for good", () => (dialog.close(), act("bin/empty"))),
    ),
  );
  dialog.classList.add("narrow");
}
