// The viewer: clay, a take, or a wipe between the two.
import { get } from "../core/api.js";
import { h } from "../core/dom.js";
import { setUi, store, ui, watch } from "../core/store.js";
import { ClayLayer } from "./clay.js";
import { followChanges } from "./following.js";
import { acceptGestures } from "./gestures.js";
import { followRender, hasLiveFrame } from "./live.js";
import { paintedKey, sunDial, wipeHandle } from "./overlays.js";
import { currentFrame, liveJob, mode, play, shownTake, span } from "./time.js";
import { toolbar } from "./toolbar.js";
import { takeVideo } from "./videos.js";

const STAGE_HELP = "Picture. The arrows move the camera or the sun, and + and - move the camera closer or away.";
let compared = null; // the facts of the take on the wipe's left

export function buildViewer(section) {
  const clay = h("canvas.clay");
  const live = h("canvas.live");
  const video = takeVideo("take", shownTake);
  const result = h("div.result", {}, video, live);
  const picture = h("div.picture", {}, clay, paintedKey(), takeVideo("other", leftTake), result, wipeHandle());
  const message = h("p.message", { role: "alert" });
  const stage = h(
    "div.stage",
    { tabindex: 0, role: "application", "aria-label": STAGE_HELP },
    picture,
    sunDial(),
    message,
  );
  section.append(toolbar(), stage);

  const layer = new ClayLayer(clay, (text) => (message.textContent = text));
  watch(clayWish, (wish) => layer.show(wish));
  new ResizeObserver(() => layer.show(clayWish())).observe(picture);
  followRender(live);
  acceptGestures(stage, picture);

  watch(mode, (name) => (stage.dataset.mode = name));
  watch(
    () => ui.tool,
    (tool) => (stage.dataset.tool = tool),
  );
  watch(
    () => mode() === "clay" || (liveJob() !== null && !hasLiveFrame()),
    (isHidden) => (result.hidden = isHidden),
  );
  watch(
    () => liveJob() === null,
    (isHidden) => (live.hidden = isHidden),
  );
  watch(aspect, (ratio) => stage.style.setProperty("--aspect", ratio));
  watch(
    () => ui.wipe,
    (share) => picture.style.setProperty("--wipe", share),
  );
  watch(
    () => (store.state.clay || shownTake() ? "" : Object.values(store.state.problems).at(-1)),
    (problem) => {
      picture.hidden = Boolean(problem);
      message.textContent = problem;
    },
  );
  let stop;
  watch(
    () => [ui.isPlaying, shownTake()?.id],
    ([isPlaying]) => {
      stop?.();
      stop = isPlaying ? play(video) : null;
    },
  );
  followCompared();
  followChanges();
}

function followCompared() {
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
  return {
    view,
    selected: ui.selected,
    boot,
    frame,
    count: clay.count,
    isPlaying: ui.isPlaying,
    dragged: ui.dragged && ui.tool,
    isOnline: store.isOnline,
  };
}
