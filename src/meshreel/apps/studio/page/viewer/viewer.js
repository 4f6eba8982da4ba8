// The viewer: clay, a take, or a wipe between the two.
import { address, get } from "../core/api.js";
import { button, fillMenu, h } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { segments } from "../core/segments.js";
import { setUi, store, ui, watch } from "../core/store.js";
import { toast } from "../core/toasts.js";
import { isActive } from "../jobs.js";
import { showDetails } from "../library/details.js";
import { ClayLayer } from "./clay.js";
import { acceptGestures, placement } from "./gestures.js";
import { followRender, hasLiveFrame } from "./live.js";
import { currentFrame, liveJob, mode, play, playableTake, shownTake, span } from "./time.js";
import { takeVideo } from "./videos.js";

const STAGE_HELP = "Picture. The arrows move the camera or the sun, and + and - move the camera closer or away.";
// The wipe's menu lists this many takes. Any other gets there from its details.
const MOST_COMPARED = 30;

let compared = null; // the facts of the take on the wipe's left

export function buildViewer(section) {
  const clay = h("canvas.clay");
  const live = h("canvas.live");
  const video = takeVideo("take", shownTake);
  const result = h("div.result", {}, video, live);
  const picture = h("div.picture", {}, clay, paintedKey(), takeVideo("other", leftTake), result, wipeHandle());
  const message = h("p.message", { role: "alert" });
  const stage = h("div.stage", { tabindex: 0, role: "application", "aria-label": STAGE_HELP }, picture, sunDial(), message);
  section.append(toolbar(), stage);

  const layer = new ClayLayer(clay, (text) => (message.textContent = text));
  watch(clayWish, (wish) => layer.show(wish));
  new ResizeObserver(() => layer.show(clayWish())).observe(picture);
  followRender(live);
  acceptGestures(stage, picture);

  watch(mode, (name) => (stage.dataset.mode = name));
  watch(() => ui.tool, (tool) => (stage.dataset.tool = tool));
  watch(() => mode() === "clay" || (liveJob() !== null && !hasLiveFrame()), (isHidden) => (result.hidden = isHidden));
  watch(() => liveJob() === null, (isHidden) => (live.hidden = isHidden));
  watch(aspect, (ratio) => stage.style.setProperty("--aspect", ratio));
  watch(() => ui.wipe, (share) => picture.style.setProperty("--wipe", share));
  watch(
    () => (store.state.clay || shownTake() ? "" : Object.values(store.state.problems).at(-1)),
    (problem) => {
      picture.hidden = Boolean(problem);
      message.textContent = problem;
    },
  );
  let stop;
  watch(() => [ui.isPlaying, shownTake()?.id], ([isPlaying]) => {
    stop?.();
    stop = isPlaying ? play(video) : null;
  });
  followChanges();
}

/** A new take comes into view, and another camera, clip or sun brings the clay back. */
function followChanges() {
  const isCurrent = () => Boolean(store.state.take?.is_current);
  let isLoading = true;
  watch(
    () => [store.state.shot, store.state.clay?.view],
    () => {
      if (liveJob() ? !isLoading : !isCurrent()) setUi({ mode: "clay", follows: !liveJob() });
    },
  );
  watch(() => store.state.take?.id, () => !isLoading && isCurrent() && ui.mode === "clay" && setUi({ mode: "take" }));
  isLoading = false;
  // A take that this tab has watched being made plays at once, unless another job is waiting.
  let lastJob = null;
  watch(
    () => [store.state.jobs.some(isActive), store.state.take?.id],
    ([isBusy, take]) => {
      if (isBusy) lastJob = store.state.jobs.find(isActive).id;
      else if (take && take === lastJob) {
        lastJob = null;
        const { notes } = store.state.take;
        if (notes.length > 0) toast(notes.join("\n"), { topic: "notes" });
        if (ui.follows && !document.hidden) setUi({ frame: 0, isPlaying: matchMedia("(prefers-reduced-motion: no-preference)").matches });
      }
    },
  );
  watch(() => store.state.values.scene, () => setUi({ selected: "" }));
  watch(
    () => ui.against,
    async (id) => {
      const facts = id ? await get(`takes/${id}`).catch(() => null) : null;
      if (id !== ui.against) return;
      compared = facts?.count ? facts : null;
      setUi({ against: compared ? id : "" });
    },
  );
}

function leftTake() {
  return mode() === "wipe" && compared?.id === ui.against ? compared : null;
}

function aspect() {
  const take = shownTake();
  return take ? take.width / take.height : (store.state.clay?.aspect ?? 1);
}

function clayWish() {
  const { clay, boot } = store.state;
  const isCovered = leftTake() || (mode() === "take" && (shownTake() || hasLiveFrame()));
  if (!clay || isCovered) return null;
  const options = Object.entries({ ...clay.view.options, ...ui.dragged }).sort();
  const frame = Math.min(Math.floor((currentFrame() / span().fps) * clay.fps + 1e-3), clay.count - 1);
  const view = { scene: clay.view.scene, options: Object.fromEntries(options) };
  return { view, selected: ui.selected, boot, frame, count: clay.count, isPlaying: ui.isPlaying, dragged: ui.dragged && ui.tool, isOnline: store.isOnline };
}

function toolbar() {
  const modes = segments("Show", [["clay", "Clay", "1"], ["take", "Take", "2"], ["wipe", "Wipe", "3"]], mode, (name) => setUi({ mode: name }));
  const tool = (name, label, key) => [name, [icon(name), h("span.wide", {}, label)], `Drag in the picture to move the ${name} (${key})`];
  const tools = segments("Drag", [tool("camera", "Camera", "C"), tool("sun", "Sun", "S")], () => ui.tool, (name) => setUi({ tool: name }));
  const against = h("select", { "aria-label": "Left of the wipe", onchange: () => setUi({ against: against.value }) });
  const name = button("", () => showDetails("takes", store.state.take.id), { title: "Details and downloads", class: "take-name" });
  const state = h("span.note.take-state");

  watch(() => !liveJob() && !playableTake(), (hasNone) => [...modes.children].slice(1).forEach((each) => (each.disabled = hasNone)));
  watch(
    () => [mode(), ui.against, store.library.stamp, store.state.take?.id],
    ([shown, id, , current]) => {
      const others = store.library.takes.filter((take, index) => take.id === id || (index < MOST_COMPARED && take.id !== current));
      against.hidden = shown !== "wipe";
      fillMenu(against, [["", "Clay"], ...others.map((take) => [take.id, take.name])], id);
    },
  );
  watch(
    () => (liveJob() ? null : store.state.take),
    (take) => {
      name.hidden = !take;
      name.replaceChildren(h("span", {}, take?.name), icon("more"));
      state.textContent = take?.problem ?? (take && !take.is_current ? "The shot has changed since" : "");
    },
  );
  return h("div.toolbar", {}, modes, against, tools, h("span.spacer"), state, name);
}

function paintedKey() {
  const image = h("img.key", { alt: "The painted key", draggable: "false" });
  watch(
    () => mode() === "clay" && !ui.dragged && !ui.isPlaying && !ui.selected && store.state.keys.paintings[currentFrame()],
    (name) => {
      image.hidden = !name;
      if (name) image.src = address(`paintings/${name}`);
    },
  );
  return image;
}

function wipeHandle() {
  const slider = h("input", { type: "range", min: 0, max: 100, "aria-label": "Wipe", oninput: () => setUi({ wipe: slider.value / 100 }) });
  slider.value = 100 * ui.wipe;
  return h("div.wipe", {}, slider);
}

/** The sky from above, with the camera at the bottom. */
function sunDial() {
  const dial = h("div.dial", { "aria-hidden": true }, icon("camera"), h("i"));
  watch(
    () => ui.tool === "sun" && store.state.clay && placement(),
    (place) => {
      dial.hidden = !place;
      if (!place) return;
      const turn = ((place.sun.angle - place.angle) * Math.PI) / 180;
      const reach = 1 - Math.max(place.sun.height, 0) / 90;
      dial.style.setProperty("--x", reach * Math.sin(turn));
      dial.style.setProperty("--y", reach * Math.cos(turn));
    },
  );
  return dial;
}
