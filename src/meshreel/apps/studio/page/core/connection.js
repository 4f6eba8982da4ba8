// Keeps the store in step with the server. Changes go one at a time and in order, after whatever was typed before.
import { Refusal, explain, get, post } from "./api.js";
import { pause } from "./dom.js";
import { logIn } from "./login.js";
import { notify, store, ui } from "./store.js";
import { toast } from "./toasts.js";

// In milliseconds.
const TYPING_PAUSE = 200;
const RETRY = 1000;
const OUT_OF_SIGHT = 3000;
// The server answers well within this, even with no news.
const SILENCE = 15_000;

let queue = Promise.resolve();
let typing;
let libraryRevision;

/** Resolves when there is a state to show. */
export function connect() {
  return new Promise(follow);
}

async function follow(ready) {
  for (;;) {
    try {
      // A browser has six connections to a server for all its tabs, so one that is out of sight holds none.
      const known =
        store.isOnline && store.state && !document.hidden
          ? { boot: store.state.boot, revision: store.state.revision }
          : {};
      const news = await get("state", known, { signal: store.state && AbortSignal.timeout(SILENCE) });
      store.form ??= await get("form");
      receive(news);
      setOnline(true);
      ready();
      if (Object.keys(store.unsent).length > 0) sendTypedSoon(TYPING_PAUSE);
    } catch (error) {
      if (error.name === "TimeoutError" && (await answers())) continue; // it is reading a large scene
      setOnline(error.status === 401 && !store.state);
      await (error.status === 401 ? logIn() : pause(RETRY));
    }
    if (document.hidden)
      await new Promise((resolve) => setTimeout((document.onvisibilitychange = resolve), OUT_OF_SIGHT));
  }
}

function answers() {
  return get("form", null, { signal: AbortSignal.timeout(SILENCE / 3) }).catch(() => false);
}

function setOnline(isOnline) {
  store.isOnline = isOnline;
  document.getElementById("offline").hidden = isOnline;
  notify();
}

function receive(news) {
  const { state } = store;
  if (!news.boot || (state?.boot === news.boot && news.revision < state.revision)) return;
  if (state && state.boot !== news.boot) refresh("form");
  store.state = { ...state, ...news };
  const revision = `${store.state.boot} ${store.state.library}`;
  if (revision !== libraryRevision) {
    libraryRevision = revision;
    refresh("library", () => revision === libraryRevision);
  }
}

async function refresh(part, isWanted = () => true) {
  try {
    const fresh = await get(part);
    if (isWanted()) store[part] = { ...fresh, stamp: performance.now() };
    notify();
  } catch {
    libraryRevision = null;
  }
}

/** Sets fields of the open shot. While the user is typing, the request waits for a pause. */
export function edit(values, { isTyping = false } = {}) {
  const { shot } = store.state;
  store.unsent[shot] = { ...store.unsent[shot], ...values };
  ui.refusal = null;
  notify();
  sendTypedSoon(isTyping ? TYPING_PAUSE : 0);
}

function sendTypedSoon(delay) {
  clearTimeout(typing);
  typing = setTimeout(settled, delay);
}

/** Resolves when what was typed has been sent, or could not be. */
export function settled() {
  return inTurn(() => {}).catch(() => {});
}

async function sendTyped() {
  for (const [shot, typed] of Object.entries(store.unsent)) {
    try {
      receive(await post(`shots/${shot}/values`, typed));
    } catch (error) {
      if (!(error instanceof Refusal) || error.status === 401) throw error;
      toast(error.message, { isError: true });
    }
    const since = Object.entries(store.unsent[shot]).filter(([name, text]) => typed[name] !== text);
    if (since.length > 0) store.unsent[shot] = Object.fromEntries(since);
    else delete store.unsent[shot];
  }
}

function inTurn(work) {
  store.busy++;
  notify();
  const done = queue
    .then(sendTyped)
    .then(work)
    .finally(() => {
      store.busy--;
      notify();
    });
  queue = done.catch(() => {});
  return done;
}

/** Gives the server's answer, or throws. */
export function send(path, body) {
  return inTurn(async () => {
    const answer = await post(path, body);
    ui.refusal = null;
    receive(answer);
    return answer;
  });
}

/** Gives the server's answer, or else tells the user why not and gives null. */
export function act(path, body) {
  return send(path, body).catch((error) => {
    toast(explain(error), { isError: true });
    return null;
  });
}

export function actOnShot(path, body) {
  return act(`shots/${store.state.shot}/${path}`, body);
}
