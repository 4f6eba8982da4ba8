// The timeline: a ruler to scrub, with keys and keyframes marked on it.
import { clamp, h, iconButton } from "../core/dom.js";
import { icon } from "../core/icons.js";
import { store, ui, watch } from "../core/store.js";
import { currentFrame, goTo, liveJob, marks, span, step, togglePlaying } from "./time.js";

const LABEL_PIXELS = 56;
// A press or a drop this near a key goes to it.
const SNAP_PIXELS = 8;
const MOST_MARKS = 600;
const TITLES = { drawn: "Keyframe", suggested: "Worth painting", painted: "Painted key" };

const track = h("div.track", { role: "slider", tabindex: 0, "aria-label": "Frame" });

export function buildTimeline(section) {
  const toggle = iconButton("play", "Play", togglePlaying);
  const counter = h("span.counter");
  const legend = h("span.legend.wide");
  const [ruler, marked, made] = [h("div.ruler"), h("div.marks"), h("div.made")];
  const playhead = h("div.playhead");
  track.append(made, ruler, marked, playhead);
  const steps = [
    iconButton("back", "A frame back", () => step(-1)),
    toggle,
    iconButton("forward", "A frame on", () => step(1)),
  ];
  section.append(h("div.transport", {}, steps, counter, h("span.spacer"), legend), track);

  watch(
    () => ui.isPlaying,
    (isPlaying) => {
      toggle.ariaLabel = toggle.title = isPlaying ? "Pause" : "Play";
      toggle.replaceChildren(icon(isPlaying ? "pause" : "play"));
    },
  );
  watch(
    () => [currentFrame(), span()],
    ([frame, { first, last, count, fps }]) => {
      const rate = Number(fps.toFixed(3));
      counter.replaceChildren(h("b", {}, frame), ` of ${first}–${last} · ${(count / fps).toFixed(2)} s at ${rate} fps`);
      playhead.style.setProperty("--at", shareOf(frame));
      Object.assign(track, { ariaValueMin: first, ariaValueMax: last, ariaValueNow: frame });
    },
  );
  watch(
    () => [marks(), span()],
    ([kinds, { first, last }]) => {
      const shown = Object.keys(TITLES).map((kind) => [
        kind,
        kinds[kind].filter((frame) => frame >= first && frame <= last),
      ]);
      const mark = (kind) => (frame) =>
        h(`i.mark.${kind}`, { "--at": shareOf(frame), title: `${TITLES[kind]}: frame ${frame}` });
      marked.replaceChildren(...shown.flatMap(([kind, frames]) => thinned(frames).map(mark(kind))));
      legend.replaceChildren(
        ...shown.flatMap(([kind, frames]) => (frames.length > 0 ? [h(`i.mark.${kind}`), TITLES[kind]] : [])),
      );
    },
  );
  watch(
    () => liveJob()?.made.map((place) => shareOf(liveJob().first + place - 0.5)) ?? [0, 0],
    ([from, to]) => Object.entries({ "--from": from, "--to": to }).forEach((pair) => made.style.setProperty(...pair)),
  );
  const drawRuler = () =>
    ruler.replaceChildren(...labelledFrames().map((frame) => h("span", { "--at": shareOf(frame) }, frame)));
  watch(span, drawRuler);
  new ResizeObserver(drawRuler).observe(track);
  acceptScrubbing();
}

function acceptScrubbing() {
  track.addEventListener("pointerdown", (event) => {
    track.setPointerCapture(event.pointerId);
    goTo(snapped(event.clientX));
  });
  track.addEventListener(
    "pointermove",
    (event) => track.hasPointerCapture(event.pointerId) && goTo(frameAt(event.clientX)),
  );
  track.addEventListener("keydown", (event) => {
    const { count, fps } = span();
    const stride = event.shiftKey ? 10 : 1;
    const second = Math.round(fps);
    const moves = {
      ArrowLeft: -stride,
      ArrowDown: -stride,
      ArrowRight: stride,
      ArrowUp: stride,
      PageDown: -second,
      PageUp: second,
      Home: -count,
      End: count,
    };
    if (!(event.key in moves) || event.altKey) return;
    event.preventDefault();
    step(moves[event.key]);
  });
}

/** The frame under a drag of files, if it is over the timeline. */
export function frameOfDrop(event) {
  return store.state.clay && track.contains(event.target) ? snapped(event.clientX) : null;
}

function shareOf(frame) {
  const { first, count } = span();
  return (frame - first + 0.5) / count;
}

function frameAt(x) {
  const { left, width } = track.getBoundingClientRect();
  const { first, last, count } = span();
  return clamp(first + Math.floor(((x - left) / width) * count), first, last);
}

function snapped(x) {
  const { left, width } = track.getBoundingClientRect();
  const { painted, suggested } = marks();
  const away = (frame) => Math.abs(left + shareOf(frame) * width - x);
  const near = [...painted, ...suggested].filter((frame) => away(frame) <= SNAP_PIXELS);
  return near.sort((a, b) => away(a) - away(b))[0] ?? frameAt(x);
}

function thinned(frames) {
  const stride = Math.ceil(frames.length / MOST_MARKS);
  return frames.filter((_, index) => index % stride === 0);
}

/** At round numbers, as many as there is room for. */
function labelledFrames() {
  const { first, last, count } = span();
  const least = Math.max(1, (count * LABEL_PIXELS) / Math.max(track.clientWidth, LABEL_PIXELS));
  const stride = [1, 2, 5, 10]
    .map((digit) => digit * 10 ** Math.floor(Math.log10(least)))
    .find((each) => each >= least);
  const start = Math.ceil(first / stride) * stride;
  return Array.from({ length: Math.floor((last - start) / stride) + 1 }, (_, index) => start + index * stride);
}
