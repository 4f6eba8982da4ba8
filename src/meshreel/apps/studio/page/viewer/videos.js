// Keeps a take's video on the playhead.
import { address } from "../core/api.js";
import { clamp, h } from "../core/dom.js";
import { ui, watch } from "../core/store.js";
import { currentFrame, span } from "./time.js";

// A video that follows another's clock is put right when it is this many frames off.
const DRIFT = 3;

/** `takeOf` gives the take to show, or null. */
export function takeVideo(name, takeOf) {
  const video = h(`video.${name}`, { loop: true, playsinline: true, preload: "auto", disablepictureinpicture: true });
  video.muted = true;

  function sync() {
    const take = takeOf();
    if (!take || video.readyState === 0 || video.seeking) return;
    const place = Math.floor((currentFrame() / span().fps) * take.fps + 1e-3) - take.first;
    const time = (clamp(place, 0, take.count - 1) + 0.5) / take.fps;
    const frames = Math.abs(video.currentTime - time) * take.fps;
    const runs = ui.isPlaying && place >= 0 && place < take.count;
    if (!runs) video.pause();
    if (video.paused ? frames > 0.25 : frames > DRIFT && frames < take.count - DRIFT) video.currentTime = time;
    if (runs && video.paused) video.play().catch(() => {}); // a pause may overtake it
  }

  video.addEventListener("loadedmetadata", sync);
  video.addEventListener("seeked", sync);
  watch(
    () => takeOf()?.id,
    (id) => {
      video.hidden = !id;
      if (!id) return video.pause();
      if (video.dataset.take !== id || video.error) video.src = address(`takes/${id}/file`);
      video.dataset.take = id;
    },
  );
  watch(() => [takeOf()?.id, currentFrame(), ui.isPlaying], sync);
  return video;
}
