// Turns the viewer to what has just changed.
import { setUi, store, ui, watch } from "../core/store.js";
import { toast } from "../core/toasts.js";
import { isActive } from "../jobs.js";
import { liveJob } from "./time.js";

/** A new take comes into view, and another camera, clip or sun brings the clay back. */
export function followChanges() {
  const isCurrent = () => Boolean(store.state.take?.is_current);
  let isLoading = true;
  watch(
    () => [store.state.shot, store.state.clay?.view],
    () => {
      if (liveJob() ? !isLoading : !isCurrent()) setUi({ mode: "clay", follows: !liveJob() });
    },
  );
  watch(
    () => store.state.take?.id,
    () => !isLoading && isCurrent() && ui.mode === "clay" && setUi({ mode: "take" }),
  );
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
        if (ui.follows && !document.hidden)
          setUi({ frame: 0, isPlaying: matchMedia("(prefers-reduced-motion: no-preference)").matches });
      }
    },
  );
  watch(
    () => store.state.values.scene,
    () => setUi({ selected: "" }),
  );
}
