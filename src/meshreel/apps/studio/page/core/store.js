// All that the page knows. The project is the server's; only the way of looking at it is this tab's own.

export const store = {
  form: null, // the fields and the models
  state: null, // the open shot, its review and the jobs
  library: { takes: [], looks: [], bin: [] },
  unsent: remembered("unsent"), // by shot: what was typed, until the server has it
  isOnline: true,
  busy: 0, // requests that are under way
};

export const ui = {
  frame: 0,
  mode: "take", // or clay, or wipe
  wipe: 0.5,
  against: "", // the take on the wipe's left; without one, clay
  tool: "camera",
  selected: "", // an object or a material
  isPlaying: false,
  follows: true, // the playhead goes with the frames of a render
  dragged: null, // options that a drag shows before they are set
  refusal: null, // why the last job was not started, and the field that caused it
  pane: "inspector", // on a narrow screen
  shelf: "takes",
  ...remembered("ui"),
};

const watchers = [];

/** Calls `draw` now, and whenever what `select` gives has changed. */
export function watch(select, draw) {
  let before;
  const check = () => {
    const selected = select();
    const text = JSON.stringify([selected]);
    if (text === before) return;
    before = text;
    draw(selected);
  };
  watchers.push(check);
  check();
}

let isNotifying = false;
let isStale = false;

export function notify() {
  isStale = true;
  if (isNotifying) return;
  isNotifying = true;
  try {
    while (isStale) {
      isStale = false;
      for (const check of watchers) check();
    }
  } finally {
    isNotifying = false;
  }
}

export function setUi(changes) {
  Object.assign(ui, changes);
  notify();
}

/** What a field shows. */
export function valueOf(name) {
  return store.unsent[store.state.shot]?.[name] ?? store.state.values[name] ?? "";
}

function remembered(name) {
  return JSON.parse(sessionStorage.getItem(name) ?? "{}");
}

addEventListener("pagehide", () => {
  const { frame, mode, wipe, against, tool, pane, shelf } = ui;
  sessionStorage.setItem("ui", JSON.stringify({ frame, mode, wipe, against, tool, pane, shelf }));
  sessionStorage.setItem("unsent", JSON.stringify(store.unsent));
});
