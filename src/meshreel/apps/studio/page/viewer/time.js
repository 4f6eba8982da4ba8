// What the viewer shows, and its playhead.
import { clamp } from "../core/dom.js";
import { setUi, store, ui } from "../core/store.js";

/** The render of this shot that is under way, once it has frames. */
export function liveJob() {
  const { jobs, shot } = store.state;
  return jobs.find((job) => job.state === "running" && job.shot === shot && job.made[1] > 0) ?? null;
}

export function playableTake() {
  const { take } = store.state;
  return take?.count ? take : null;
}

/** The mode that is in effect: without a take there is only clay. */
export function mode() {
  return liveJob() || playableTake() ? ui.mode : "clay";
}

/** The take whose video is in the viewer. */
export function shownTake() {
  return mode() !== "clay" && !liveJob() ? playableTake() : null;
}

/** The frames of the timeline. */
export function span() {
  const { first = 0, count = 1, fps = 24 } = shownTake() ?? store.state.clay ?? {};
  return { first, last: first + count - 1, count, fps };
}

export function currentFrame() {
  const { first, last } = span();
  return clamp(ui.frame, first, last);
}

export function goTo(frame) {
  const { first, last } = span();
  setUi({ frame: clamp(frame, first, last), isPlaying: false, follows: false });
}

export function step(frames) {
  goTo(currentFrame() + frames);
}

export function togglePlaying() {
  setUi({ isPlaying: !ui.isPlaying, follows: false });
}

/** Frames by kind: painted keys, those that are worth painting, and the model's keyframes in the take. */
export function marks() {
  const { keys, take } = store.state;
  const painted = Object.keys(keys.paintings).map(Number);
  const drawn = take?.is_current || shownTake() ? take.keyframes : [];
  return { painted, suggested: keys.suggested.filter((frame) => !painted.includes(frame)), drawn };
}

export function jumpToMark(direction) {
  const ahead = Object.values(marks())
    .flat()
    .filter((frame) => direction * (frame - currentFrame()) > 0);
  if (ahead.length > 0) goTo(ahead.reduce((a, b) => (direction * (a - b) < 0 ? a : b)));
}

/** A take's video is the clock where there is one, so that the playhead is on the frame that is seen. */
export function play(video) {
  const started = performance.now();
  const from = currentFrame() - span().first;
  let handle;
  const tick = () => {
    const { first, count, fps } = span();
    const frames = shownTake() ? video.currentTime * fps : from + ((performance.now() - started) / 1000) * fps;
    const frame = first + (Math.floor(frames) % count);
    handle = requestAnimationFrame(tick);
    if (frame !== ui.frame) setUi({ frame });
  };
  handle = requestAnimationFrame(tick);
  return () => cancelAnimationFrame(handle);
}
