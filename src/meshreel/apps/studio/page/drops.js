// Sends files that are dropped or chosen. The server tells scenes, looks and paintings apart.
import { address, explain, request } from "./core/api.js";
import { send } from "./core/connection.js";
import { h, plural } from "./core/dom.js";
import { setUi, store, ui } from "./core/store.js";
import { dismiss, toast } from "./core/toasts.js";
import { startJob } from "./jobs.js";
import { frameOfDrop } from "./viewer/timeline.js";

const picker = h("input", { type: "file", multiple: true, hidden: true, id: "files" });
let pickedFor = null;

/** With a `frame`, for its painting. */
export function chooseFiles(frame = null) {
  pickedFor = frame;
  picker.accept = frame === null ? "" : "image/*,.tga";
  picker.click();
}

export function acceptDrops() {
  document.body.append(picker);
  picker.addEventListener("change", () => {
    upload([...picker.files], pickedFor);
    picker.value = "";
    pickedFor = null;
  });
  const hasFiles = (event) => event.dataTransfer.types.includes("Files");
  const highlight = (isOver) => document.body.classList.toggle("is-dropping", isOver);
  addEventListener("dragover", (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(true);
    const frame = frameOfDrop(event);
    if (frame !== null) setUi({ frame, isPlaying: false });
  });
  addEventListener("dragleave", (event) => event.relatedTarget || highlight(false));
  addEventListener("drop", async (event) => {
    if (!hasFiles(event)) return;
    event.preventDefault();
    highlight(false);
    const frame = frameOfDrop(event);
    const items = [...event.dataTransfer.items].filter(({ kind }) => kind === "file");
    const found = items.map((item) =>
      item.webkitGetAsEntry()?.isDirectory ? filesIn(item.webkitGetAsEntry()) : item.getAsFile(),
    );
    upload((await Promise.all(found)).flat(), frame);
  });
}

/** With those of the folders inside it, where scenes keep their textures. */
async function filesIn(folder) {
  const reader = folder.createReader();
  const files = [];
  for (let entries; (entries = await new Promise(reader.readEntries.bind(reader))).length > 0;) {
    for (const entry of entries.filter(({ name }) => !name.startsWith(".") && name !== "guides")) {
      files.push(...(entry.isDirectory ? await filesIn(entry) : [await new Promise(entry.file.bind(entry))]));
    }
  }
  return files;
}

async function upload(files, frame) {
  if (files.length === 0) return;
  dismiss("error");
  const mistake = mistakeIn(files);
  if (mistake) return void toast(mistake, { isError: true });
  const drop = `drops/${crypto.getRandomValues(new BigUint64Array(1))[0].toString(16).padStart(16, "0")}`;
  const place = { shot: store.state.shot, frame: frame ?? ui.frame, is_on_frame: frame !== null };
  const say = (text) => toast(text, { topic: drop, stays: true });
  try {
    for (const [index, file] of files.entries()) {
      say(files.length > 1 ? `Sending ${index + 1} of ${files.length} files…` : `Sending ${file.name}…`);
      await request(address(drop, { name: file.name }), { method: "PUT", body: file });
    }
    say(`Reading ${files.length > 1 ? plural(files.length, "file") : files[0].name}…`);
    const { frames, notes } = (await send(drop, place)).dropped;
    if (notes.length > 0) toast(notes.join("\n"), { stays: true });
    if (frames.length > 0) {
      setUi({ frame: frames[0] });
      startJob("render");
    }
  } catch (error) {
    toast(explain(error), { isError: true });
  } finally {
    dismiss(drop);
  }
}

function mistakeIn(files) {
  const large = files.find(({ size }) => size > store.form.upload_bytes);
  if (large) return `${large.name} is over the limit of ${store.form.upload_bytes / 1e6} MB.`;
  const twice = [...Map.groupBy(files, ({ name }) => name.toLowerCase()).values()].find((same) => same.length > 1);
  return twice && `Two of the files are named ${twice[0].name}. Drop them apart.`;
}
