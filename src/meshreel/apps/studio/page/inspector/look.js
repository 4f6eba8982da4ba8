// The prompt, the model, the look that Render uses, and candidates for it.
import { address, post } from "../core/api.js";
import { act, actOnShot, edit } from "../core/connection.js";
import { button, h, iconButton, redraw } from "../core/dom.js";
import { store, valueOf, watch } from "../core/store.js";
import { startJob } from "../jobs.js";
import { menu, problemOf, row, textBox } from "./fields.js";

const COUNTS = [1, 2, 4, 8];
const MOST_CANDIDATES = 8;

const model = () => valueOf("model") || store.form.models[0][0];
const picture = (id) => h("img", { src: address(`looks/${id}/picture`), alt: "", loading: "lazy" });

export function lookPanel() {
  const prompt = textBox("prompt", "textarea", {
    rows: 2,
    "aria-label": "Prompt",
    placeholder: "tiger stripes in snow",
  });
  prompt.addEventListener("input", () => post("jobs/warm-up").catch(() => {}), { once: true });
  const count = h(
    "select.count",
    { "aria-label": "How many looks" },
    COUNTS.map((each) => new Option(each, each, each === 4, each === 4)),
  );
  const extend = button("Extend", () => startJob("extend"), {
    title: "Add views to the look, for what this shot shows and it has not seen",
  });
  watch(
    () => store.state.looks_state !== "used",
    (isHidden) => (extend.hidden = isHidden),
  );
  return [
    h("div.stack", {}, prompt, problemOf("prompt", prompt)),
    row(
      "model",
      "Model",
      menu("model", () => store.form.models, { read: model }),
    ),
    knownWords(),
    h("div.stack", {}, pickedLooks(), problemOf("look"), remedies()),
    h(
      "div.row",
      {},
      button("Make looks", () => startJob("looks", Number(count.value)), { class: "grow" }),
      count,
      extend,
    ),
    candidates(),
  ];
}

/** A small model understands only a few. */
function knownWords() {
  const details = h("details.words");
  const add = (word) => edit({ prompt: `${valueOf("prompt").trimEnd()} ${word}`.trimStart() });
  watch(
    () => store.form.words[model()],
    (kinds) => {
      details.hidden = !kinds;
      const lists = Object.entries(kinds ?? {}).map(([kind, words]) =>
        h(
          "div.chips",
          { role: "group", "aria-label": kind },
          h("span.note", {}, kind),
          words.map((word) => button(word, () => add(word))),
        ),
      );
      details.replaceChildren(h("summary", {}, "The words that this model knows"), ...lists);
    },
  );
  return details;
}

function picked() {
  return store.state.looks.map((id) => store.library.looks.find((look) => look.id === id) ?? { id, name: "" });
}

function pickedLooks() {
  const list = h("div.picked", { role: "group", "aria-label": "Picked look" });
  watch(
    () => [picked(), store.state.plan?.repainted ? "used" : store.state.looks_state],
    ([looks, state]) => {
      list.dataset.state = state;
      const card = ({ id, name, seed }) =>
        h(
          "figure",
          { "data-look": id },
          name && picture(id),
          h(
            "figcaption",
            {},
            h("span", {}, name || "Look"),
            name && h("span.note", {}, `seed ${seed}`),
            iconButton("close", "Do not use this look", () => actOnShot(`look/remove/${id}`)),
          ),
        );
      redraw(list, looks.map(card));
    },
  );
  return list;
}

function remedies() {
  const box = h("div.remedies");
  watch(
    () => [
      picked(),
      store.state.looks_state,
      "look" in store.state.problems,
      store.state.scenes,
      store.state.values.scene,
      store.state.plan?.repainted,
    ],
    ([looks, state, hasProblem, scenes, open, repainted]) => {
      const note = (text) => h("p.note", {}, text);
      if (looks.length === 0) return redraw(box);
      if (state === "unused") return redraw(box, note("This method draws without a look."));
      if (repainted)
        return redraw(
          box,
          note(`Render paints ${new Intl.ListFormat("en").format(repainted)} again, and keeps the rest of this look.`),
        );
      if (state === "outdated") {
        const actions = [
          button("Put them back", () => actOnShot("look/revert")),
          button("Keep this look", () => actOnShot("look/keep")),
        ];
        return redraw(box, note("The words or the model have changed, so Render makes a new look."), actions);
      }
      const home = looks.map(({ scene }) => scene).find((scene) => scene !== open && new Map(scenes).has(scene));
      const deleted = looks.find(({ id }) => store.library.bin.some((entry) => entry.id === id));
      const actions = [
        home && button(`Open ${new Map(scenes).get(home)}`, () => edit({ scene: home })),
        deleted && button("Restore it", () => act(`looks/${deleted.id}/restore`)),
        button("Use a new look", () => looks.forEach(({ id }) => actOnShot(`look/remove/${id}`))),
      ];
      redraw(box, hasProblem && actions);
    },
  );
  return box;
}

/** The latest looks of this scene and these words. */
function candidates() {
  const list = h("div.candidates", { role: "group", "aria-label": "Candidates" });
  watch(
    () => {
      const { values, recipe, looks, looks_state } = store.state;
      const words = [...recipe.prompt].slice(0, store.form.listed_characters).join("");
      const own = store.library.looks.filter(
        ({ scene, prompt, part }) => scene === values.scene && words && prompt === words && part === recipe.part,
      );
      return own
        .slice(0, MOST_CANDIDATES)
        .reverse()
        .map(({ id, seed }) => ({ id, seed, isPicked: looks_state === "used" && looks.includes(id) }));
    },
    (looks) => {
      const choice = ({ id, seed, isPicked }) =>
        button(picture(id), () => actOnShot(`look/use/${id}`), {
          "aria-label": `Seed ${seed}`,
          title: `Seed ${seed}`,
          "aria-pressed": isPicked,
          "data-id": id,
        });
      redraw(list, !(looks.length === 1 && looks[0].isPicked) && looks.map(choice));
    },
  );
  return list;
}
