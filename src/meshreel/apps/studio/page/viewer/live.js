// Shows the frames of a render as they are made.
import { address, request } from "../core/api.js";
import { clamp } from "../core/dom.js";
import { setUi, ui, watch } from "../core/store.js";
import { paint } from "./clay.js";
import { currentFrame, liveJob, mode } from "./time.js";

export function followRender(canvas) {
  let wish = null;
  let isFetching = false;

  async function fetchLatest() {
    if (isFetching) return;
    isFetching = true;
    for (let drawn = null; wish && wish !== drawn;) {
      drawn = wish;
      try {
        const response = await request(address(`jobs/${drawn.id}/frames/${drawn.place}`));
        if (response.status === 200) paint(canvas, await createImageBitmap(await response.blob()), drawn.frame);
      } catch {
        break; // the page says that the connection is lost
      }
    }
    isFetching = false;
  }

  watch(
    () => liveJob()?.id,
    (id) => id && ui.follows && ui.mode === "clay" && setUi({ mode: "take" }),
  );
  watch(
    () => liveJob() && liveJob().first + liveJob().made[1] - 1,
    (frame) => frame !== null && ui.follows && setUi({ frame }),
  );
  watch(
    () => {
      const job = liveJob();
      if (!job || mode() === "clay") return null;
      const place = clamp(currentFrame() - job.first, job.made[0], job.made[1] - 1);
      return { id: job.id, place, frame: job.first + place };
    },
    (selected) => {
      wish = selected;
      fetchLatest();
    },
  );
}

/** Whether the frame at the playhead is among those that the render has made. */
export function hasLiveFrame() {
  const job = liveJob();
  const place = job && currentFrame() - job.first;
  return job !== null && job.made[0] <= place && place < job.made[1];
}
