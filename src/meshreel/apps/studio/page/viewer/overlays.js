// What lies over the viewer's picture.
import { address } from "../core/api.js";
import { h } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { setUi, store, ui, watch } from "../core/store.js";
import { placement } from "./gestures.js";
import { currentFrame, mode } from "./time.js";

export function paintedKey() {
  const image = h("img.key", { alt: "The painted key", draggable: "false" });
  watch(
    () =>
      mode() === "clay" && !ui.dragged && !ui.isPlaying && !ui.selected && store.state.keys.paintings[currentFrame()],
    (name) => {
      image.hidden = !name;
      if (name) image.src = address(`paintings/${name}`);
    },
  );
  return image;
}

export function wipeHandle() {
  const slider = h("input", {
    type: "range",
    min: 0,
    max: 100,
    "aria-label": "Wipe",
    oninput: () => setUi({ wipe: slider.value / 100 }),
  });
  slider.value = 100 * ui.wipe;
  return h("div.wipe", {}, slider);
}

/** The sky from above, with the camera at the bottom. */
export function sunDial() {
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
