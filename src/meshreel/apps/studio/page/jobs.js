// Starts jobs, and lists them under the timeline. With none, that line says what Render would do.
import { explain } from "./core/api.js";
import { act, send } from "./core/connection.js";
import { button, h, plural, redraw } from "./core/dom.js";
import { setUi, store, watch } from "./core/store.js";
import { toast } from "./core/toasts.js";
import { revealField } from "./inspector/fields.js";

export const isActive = ({ state }) => state === "running" || state === "waiting";

export async function startJob(kind, count = 1) {
  try {
    await send("jobs", { shot: store.state.shot, kind, count });
    setUi({ follows: true });
  } catch (error) {
    if (!error.field) return void toast(explain(error), { isError: true });
    setUi({ refusal: { field: error.field, message: error.message } });
    if (!revealField(error.field)) toast(error.message, { isError: true });
  }
}

export function buildJobs(section) {
  const plan = h("p.plan");
  const list = h("ul");
  section.append(plan, list);
  watch(
    () => [planned(store.state), Object.keys(store.state.problems)[0]],
    ([text, field]) => redraw(plan, h("span", {}, text), field && button("Show", () => revealField(field))),
  );
  watch(
    () =>
      store.state.jobs.map(({ id, kind, state, count, scene, prompt, error }) => ({
        id,
        kind,
        state,
        count,
        scene,
        prompt,
        error,
      })),
    (jobs) =>
      redraw(
        list,
        jobs.map((job) => jobRow(job, job === jobs.find(isActive))),
      ),
  );
  // Playing would take a job's processor time.
  watch(
    () => store.state.jobs.some(isActive),
    (isBusy) => isBusy && setUi({ isPlaying: false }),
  );
  watch(
    () => [store.state.jobs, store.isOnline],
    ([jobs, isOnline]) => {
      const job = jobs.find(({ state }) => state === "running");
      const row = list.querySelector("[data-state=running]");
      document.title = `${job && isOnline ? `${Math.round(100 * job.share)}% · ` : ""}meshreel studio`;
      if (!job || !row) return;
      row.querySelector(".status").textContent = isOnline ? job.status : "Out of reach";
      row.querySelector(".detail").textContent = isOnline ? job.notice : "";
      row.style.setProperty("--share", isOnline ? job.share : 0);
    },
  );
}

function jobRow(job, isNext) {
  const { id, kind, state, count, scene, prompt, error } = job;
  const action = (label, path) => button(label, () => act(`jobs/${id}/${path}`), { "data-id": `${id} ${path}` });
  const what = { render: "Render", export: "Export", extend: "More views", looks: plural(count, "look") }[kind];
  return h(
    "li.job",
    { "data-state": state },
    h("strong.status", {}, { waiting: isNext ? "Starting" : "Waiting", stopped: "Stopped", failed: "Failed" }[state]),
    h("span.subject", {}, [`${what} of ${scene}`, prompt].filter(Boolean).join(" · ")),
    isActive(job)
      ? action("Stop", "stop")
      : [action(state === "failed" ? "Try again" : "Go on", "resume"), action("Discard", "discard")],
    h("p.detail", { role: error ? "alert" : null }, error),
  );
}

function planned({ plan, problems, clay, keys, looks, looks_state, values }) {
  if (Object.keys(problems).length > 0) return `Not ready: ${Object.values(problems)[0]}`;
  if (!plan) return "Write a prompt, pick a look, or paint a key. Drop scenes, looks and paintings anywhere.";
  const count = Object.keys(keys.paintings).length;
  const sources = [
    looks_state === "used" && looks.length > 0 && (looks.length > 1 ? "the picked looks" : "the picked look"),
    plan.repainted && `the picked look with ${plural(plan.repainted.length, "part")} painted again`,
    plan.needs_look &&
      !plan.repainted &&
      (plan.bare.length > 0 ? `a new look for ${plural(plan.bare.length, "other object")}` : "a new look"),
    count > 0 && plural(count, "painted key"),
  ].filter(Boolean);
  const frames = values.frames ? `frames ${values.frames}` : plural(clay.count, "frame");
  return `Render makes ${frames} from ${new Intl.ListFormat("en").format(sources) || "the prompt"}.`;
}
