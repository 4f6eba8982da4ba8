// In the viewer, a drag or the arrows move the camera or the sun, the wheel moves closer, and a click picks an object.
import { get } from "../core/api.js";
import { edit, settled } from "../core/connection.js";
import { clamp } from "../core/dom.js";
import { setUi, store, ui } from "../core/store.js";
import { toast } from "../core/toasts.js";
import { revealField } from "../inspector/fields.js";
import { currentFrame, mode } from "./time.js";

const DEGREES_PER_PIXEL = 0.4;
const DEGREES_PER_PRESS = 5;
const CLOSER_PER_PRESS = 1.1;
// A press that moves fewer pixels than this is a click.
const CLICK_PIXELS = 4;
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

const turned = (degrees) => Math.round(((((degrees + 180) % 360) + 360) % 360) - 180);

/** With what is typed or dragged but not yet answered, so that quick presses add up. */
export function placement() {
  const { clay, shot } = store.state;
  const ahead = { ...ui.dragged, ...store.unsent[shot] };
  const number = (text, otherwise) => (Number.isFinite(parseFloat(text)) ? parseFloat(text) : otherwise);
  const [sunAngle, sunHeight] = ahead.light?.split(",") ?? [];
  const angle = number(ahead.angle, clay.angle);
  return {
    angle,
    height: number(ahead.height, clay.height),
    distance: number(ahead.distance, clay.distance),
    sun: { angle: number(sunAngle, clay.sun?.angle ?? angle - 40), height: number(sunHeight, clay.sun?.height ?? 35) },
  };
}

/** The options after a move by degrees to the right and down, or null if the tool cannot move. */
function moved(from, right, down) {
  if (ui.tool === "sun") {
    const colour = store.state.clay.sun?.colour ?? "#ffffff";
    const place = [turned(from.sun.angle + right), Math.round(clamp(from.sun.height - down, 0, 90))];
    return { light: [...place, ...(colour === "#ffffff" ? [] : [colour])].join(",") };
  }
  if (!isCameraFree()) return null;
  return { angle: `${turned(from.angle - right)}`, height: `${Math.round(clamp(from.height + down, -89, 89))}` };
}

function isCameraFree() {
  const { is_files_camera, angle, height } = store.state.clay;
  if (!is_files_camera) return true;
  const run = () => edit({ camera: store.state.choices.moves[0], angle: `${angle}`, height: `${height}` });
  toast("This is the scene's own camera, which stays where it is.", { action: { label: "Place another", run } });
  return false;
}

function zoom(factor) {
  if (isCameraFree()) edit({ distance: `${Number(clamp(placement().distance * factor, 0.05, 20).toPrecision(3))}` });
}

async function pick(picture, { clientX, clientY }) {
  const box = picture.getBoundingClientRect();
  const [x, y] = [(clientX - box.left) / box.width, (clientY - box.top) / box.height];
  const query = { view: JSON.stringify(store.state.clay.view), frame: currentFrame(), x, y };
  const { names } = await get("pick", query).catch(() => ({ names: null })); // beside the picture there is nothing
  // A second click goes from the object to its material.
  const selected = names ? (ui.selected === names[0] && names[1]) || names[0] : "";
  setUi({ selected, isPlaying: false, ...(selected && mode() === "take" && { mode: "clay" }) });
  if (selected) revealField("part");
}

export function acceptGestures(stage, picture) {
  let press = null;
  // The view stays as the drag left it until the server has answered.
  const release = async () => {
    const { dragged } = ui;
    press = null;
    if (!dragged) return;
    edit(dragged);
    await settled();
    if (ui.dragged === dragged) setUi({ dragged: null });
  };
  stage.addEventListener("pointerdown", (event) => {
    if (event.button > 1 || !store.state.clay || event.target.closest("button, input")) return;
    stage.setPointerCapture(event.pointerId);
    press = { x: event.clientX, y: event.clientY, from: placement(), isDrag: false };
  });
  stage.addEventListener("pointermove", (event) => {
    if (!press) return;
    const [right, down] = [event.clientX - press.x, event.clientY - press.y];
    press.isDrag ||= Math.hypot(right, down) > CLICK_PIXELS;
    if (!press.isDrag) return;
    const dragged = moved(press.from, right * DEGREES_PER_PIXEL, down * DEGREES_PER_PIXEL);
    if (dragged) setUi({ dragged, mode: "clay" });
    else release();
  });
  stage.addEventListener("pointerup", (event) => {
    if (press && !press.isDrag) pick(picture, event);
    release();
  });
  stage.addEventListener("pointercancel", release);
  // Only once the viewer has the focus, or scrolling past it would change the shot.
  const onWheel = (event) => {
    if (document.activeElement !== stage || !store.state.clay || event.deltaY === 0) return;
    event.preventDefault();
    zoom(CLOSER_PER_PRESS ** clamp(event.deltaY / 100, -1, 1));
  };
  stage.addEventListener("wheel", onWheel, { passive: false });
  stage.addEventListener("keydown", (event) => {
    if (event.target !== stage || !store.state.clay || event.ctrlKey || event.metaKey || event.altKey) return;
    if (event.key in ARROWS) {
      const degrees = event.shiftKey ? 1 : DEGREES_PER_PRESS;
      const options = moved(placement(), ...ARROWS[event.key].map((sign) => sign * degrees));
      if (options) edit(options);
    } else if (["+", "=", "-"].includes(event.key)) zoom(CLOSER_PER_PRESS ** (event.key === "-" ? 1 : -1));
    else return;
    event.preventDefault();
  });
}
