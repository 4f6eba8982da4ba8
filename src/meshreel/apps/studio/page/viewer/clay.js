// Draws clay frames from the server. Requests do not pile up: each is for the latest wish.
// A moving playhead gets drafts, as large as the server can draw in time; at rest the frame is drawn in full.
// Drafts go without the lights where even the smallest are slow, and while the camera is dragged.
import { Refusal, address, request } from "../core/api.js";
import { clamp } from "../core/dom.js";

const DRAFT_MILLISECONDS = 45;
const SLOW_MILLISECONDS = 85;
const SLOW_DRAFTS = 3;
const REST_MILLISECONDS = 200;
const LEAST_SIDE = 160;
const MOST_SIDE = 1280;
const HELD_PIXELS = 60e6;

export class ClayLayer {
  #frames = new Map(); // of the present view: { side, bitmap } by number
  #viewKey = "";
  #wish = null;
  #isAtRest = false;
  #busyLanes = new Set();
  #restTimer;
  #draftSide = 288;
  #slowDrafts = 0; // in a row, of this scene

  /** `report` hears of a refusal, and gets "" when a frame is drawn again. */
  constructor(canvas, report) {
    this.canvas = canvas;
    this.report = report;
  }

  /** `wish` is { view, selected, boot, frame, count, isPlaying, dragged }, or null while no clay is seen. */
  show(wish) {
    if (wish && wish.view.scene !== this.#wish?.view.scene) this.#slowDrafts = 0;
    this.#wish = wish;
    this.#isAtRest = false;
    clearTimeout(this.#restTimer);
    if (!wish) return;
    const viewKey = JSON.stringify([wish.view, wish.selected, wish.boot]);
    if (viewKey !== this.#viewKey) {
      this.#frames.forEach(({ bitmap }) => bitmap.close());
      this.#frames.clear();
      this.#viewKey = viewKey;
    }
    if (this.#frames.has(wish.frame)) this.#paint(this.#frames.get(wish.frame).bitmap, wish.frame);
    this.#restTimer = setTimeout(() => {
      this.#isAtRest = true;
      this.#fetchNext();
    }, REST_MILLISECONDS);
    this.#fetchNext();
  }

  get #fullSide() {
    const side = Math.sqrt(this.canvas.clientWidth * this.canvas.clientHeight) * devicePixelRatio;
    return clamp(64 * Math.ceil(side / 64), LEAST_SIDE, MOST_SIDE);
  }

  /** While playing, frames ahead are fetched, and then drafts are replaced, as far as all can be held. */
  #nextRequest() {
    const { frame, count, isPlaying } = this.#wish;
    const full = this.#fullSide;
    const draft = Math.min(full - 32, 32 * Math.round(this.#draftSide / 32));
    const sideOf = (number) => this.#frames.get(number)?.side ?? 0;
    if (!sideOf(frame)) return { frame, side: draft, isDraft: true };
    if (!isPlaying) return this.#isAtRest && sideOf(frame) < full ? { frame, side: full } : null;
    const ahead = Array.from({ length: Math.min(count, 240) }, (_, index) => (frame + 1 + index) % count);
    const missing = ahead.find((number) => !sideOf(number));
    if (missing !== undefined) return { frame: missing, side: draft, isDraft: true };
    const rough = ahead.find((number) => sideOf(number) < full);
    return rough !== undefined && count * full ** 2 < HELD_PIXELS ? { frame: rough, side: full } : null;
  }

  /** A full frame is slow, so it has a lane of its own, and no draft waits for it. */
  async #fetchNext() {
    const next = this.#wish && this.#nextRequest();
    if (!next) return;
    const lane = next.isDraft ? "draft" : "full";
    if (this.#busyLanes.has(lane)) return;
    this.#busyLanes.add(lane);
    const goesOn = await this.#fetch(next);
    this.#busyLanes.delete(lane);
    if (goesOn) this.#fetchNext();
  }

  /** Gives false if asking again would be of no use. */
  async #fetch({ frame, side, isDraft }) {
    const { selected, boot, dragged, frame: wanted } = this.#wish;
    const { scene, options } = this.#wish.view;
    const isUnlit = isDraft && (dragged ? dragged === "camera" : this.#slowDrafts >= SLOW_DRAFTS);
    const view = { scene, options: isUnlit ? { ...options, light: "none" } : options };
    const viewKey = this.#viewKey;
    const started = performance.now();
    try {
      const response = await request(address("clay", { view: JSON.stringify(view), frame, side, selected, boot }));
      const bitmap = await createImageBitmap(await response.blob());
      const isCurrent = viewKey === this.#viewKey;
      // A view's first frame also pays for reading and framing it, unless views follow each other in a drag.
      if (isDraft && (this.#frames.size > 0 || !isCurrent)) this.#adapt(performance.now() - started);
      const isLate = isDraft && frame === wanted && !this.#frames.has(this.#wish?.frame);
      if (isLate || (isCurrent && frame === this.#wish?.frame)) this.#paint(bitmap, frame);
      if (isCurrent) this.#hold(frame, side, bitmap);
      else bitmap.close();
      return true;
    } catch (error) {
      if (viewKey !== this.#viewKey) return true;
      if (error instanceof Refusal) this.report(error.message);
      return false;
    }
  }

  #adapt(milliseconds) {
    const isSlow = milliseconds > SLOW_MILLISECONDS;
    if (this.#slowDrafts < SLOW_DRAFTS)
      this.#slowDrafts = isSlow ? this.#slowDrafts + (this.#draftSide === LEAST_SIDE) : 0;
    const factor = clamp(Math.sqrt(DRAFT_MILLISECONDS / milliseconds), 0.7, 1.1);
    this.#draftSide = clamp(this.#draftSide * factor, LEAST_SIDE, this.#fullSide);
  }

  #hold(frame, side, bitmap) {
    this.#frames.get(frame)?.bitmap.close();
    this.#frames.delete(frame);
    this.#frames.set(frame, { side, bitmap });
    let pixels = [...this.#frames.values()].reduce((sum, held) => sum + held.side ** 2, 0);
    for (const [number, held] of this.#frames) {
      if (pixels <= HELD_PIXELS) break;
      pixels -= held.side ** 2;
      held.bitmap.close();
      this.#frames.delete(number);
    }
  }

  #paint(bitmap, frame) {
    paint(this.canvas, bitmap, frame);
    this.report("");
  }
}

export function paint(canvas, bitmap, frame) {
  canvas.width = bitmap.width;
  canvas.height = bitmap.height;
  canvas.getContext("2d").drawImage(bitmap, 0, 0);
  canvas.dataset.frame = frame;
}
