// The page's only script. It signs in, posts the actions, and keeps the screen up to date.
// All HTML comes from the server, which has escaped it.

const HOME = "/web/";
const RECONNECT_MS = 1500;
const POLL_MS = 2000;
const MAX_STREAMS = 3;
const TOAST_MS = 4000;
const SLOW_SEND_MS = 500;
const SCREEN_TIMEOUT_MS = 15000;
const NO_ANSWER = "The assistant did not answer. Try again when it is back.";
const AWAY = "The assistant is away, so what you see may be old. This page comes back with it.";

const settings = document.body.dataset;

/** The least time between two fetches of the screen. */
const REFRESH_PAUSE_MS = settings.screen === "chat" ? 40 : 400;

/** @param {number} milliseconds */
function sleep(milliseconds) {
  return new Promise((resolve) => setTimeout(resolve, milliseconds));
}

/**
 * @param {string} id
 * @param {string} text
 */
function setText(id, text) {
  const element = document.getElementById(id);
  if (element && element.textContent !== text) element.textContent = text;
}

/** `crypto.randomUUID` would need TLS or localhost. */
function randomId() {
  return crypto.getRandomValues(new Uint32Array(4)).join();
}

/** @param {unknown} error */
function describe(error) {
  return error instanceof Error ? error.message : String(error);
}

let toastTimer = 0;

/**
 * An error stays until the next action.
 * @param {string} text
 * @param {boolean} isError
 */
function toast(text, isError = false) {
  setText("toast", text);
  document.getElementById("toast")?.classList.toggle("bad", isError);
  clearTimeout(toastTimer);
  if (!isError) toastTimer = setTimeout(() => setText("toast", ""), TOAST_MS);
}

/**
 * Throws an error that is fit to be shown.
 * @param {string} path
 * @param {unknown} body
 */
async function post(path, body) {
  const request = fetch(path, { method: "POST", body: JSON.stringify(body) });
  const response = await request.catch(() => null);
  if (response?.redirected) throw new Error("You are signed out, so nothing was done.");
  if (response?.ok) return;
  const answer = await response?.json().catch(() => null);
  throw new Error(answer?.message ?? NO_ANSWER);
}

// Keeping the screen up to date.

/**
 * Makes `shown` like `wanted`, and changes as little as it can. So focus, selections, unfolded
 * details and all under `data-keep` stay as they are.
 * @param {Element} shown
 * @param {Element} wanted
 */
function update(shown, wanted) {
  if (shown.hasAttribute("data-keep") || shown.isEqualNode(wanted)) return;
  for (const name of new Set([...shown.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || value === shown.getAttribute(name)) continue;
    if (value === null) shown.removeAttribute(name);
    else shown.setAttribute(name, value);
  }
  const wantedIds = new Set(Array.from(wanted.children, (child) => child.id));
  for (const child of Array.from(shown.children)) {
    if (child.id && !wantedIds.has(child.id)) child.remove();
  }
  let current = shown.firstChild;
  for (const node of Array.from(wanted.childNodes)) {
    if (current && isSamePart(current, node)) {
      if (current instanceof Element && node instanceof Element) update(current, node);
      else if (current.nodeValue !== node.nodeValue) current.nodeValue = node.nodeValue;
      current = current.nextSibling;
    } else {
      const later = node instanceof Element && node.id ? childWithId(shown, node.id) : null;
      if (later) {
        while (current && current !== later) current = removeAndAdvance(current);
        update(later, /** @type {Element} */ (node));
        current = later.nextSibling;
      } else {
        shown.insertBefore(node, current);
      }
    }
  }
  while (current) current = removeAndAdvance(current);
}

/**
 * @param {Node} one
 * @param {Node} other
 */
function isSamePart(one, other) {
  if (one.nodeName !== other.nodeName) return false;
  return !(one instanceof Element && other instanceof Element) || one.id === other.id;
}

/**
 * @param {Element} parent
 * @param {string} id
 */
function childWithId(parent, id) {
  const found = document.getElementById(id);
  return found?.parentElement === parent ? found : null;
}

/** @param {ChildNode} node */
function removeAndAdvance(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}

/** Returns false if the daemon is away. */
async function fetchScreen() {
  const signal = AbortSignal.timeout(SCREEN_TIMEOUT_MS);
  const response = await fetch(location.href, { signal }).catch(() => null);
  const text = await response?.text().catch(() => null);
  if (!response || !text || response.status >= 500) return false;
  if (response.redirected) {
    location.replace(response.url);
    return true;
  }
  const fresh = new DOMParser().parseFromString(text, "text/html");
  if (fresh.body.dataset.screen !== settings.screen) location.reload();
  for (const id of "live" in settings ? ["screens", "main"] : ["screens"]) {
    const shown = document.getElementById(id);
    const wanted = fresh.getElementById(id);
    if (shown && wanted) update(shown, wanted);
  }
  return true;
}

let isRefreshing = false;
let isOutdated = false;

async function refresh() {
  isOutdated = true;
  if (isRefreshing) return;
  isRefreshing = true;
  while (isOutdated) {
    isOutdated = false;
    const wasAway = Boolean(document.getElementById("away")?.textContent);
    const isHere = await fetchScreen();
    setText("away", isHere ? "" : AWAY);
    const isToastOld = document.getElementById("toast")?.textContent === NO_ANSWER;
    if (wasAway && isHere && isToastOld) toast("The assistant is back. Try again.");
    await sleep(REFRESH_PAUSE_MS);
  }
  isRefreshing = false;
}

/**
 * Over HTTP/1.1 a browser opens only six connections to one host, and each event stream takes one.
 * So only the visible tabs that were used last have a stream, and the other visible tabs poll.
 * @param {string} path
 */
function followChanges(path) {
  const ownId = randomId();
  const otherTabs = new BroadcastChannel("tabs");
  /** The ids of the visible tabs that were used after this one. */
  const newerTabs = new Set();
  /** @type {EventSource | null} */
  let changes = null;
  let timer = 0;

  const disconnect = () => {
    changes?.close();
    changes = null;
    clearTimeout(timer);
  };
  /** @param {number} pause */
  const poll = (pause) => {
    disconnect();
    refresh();
    timer = setTimeout(follow, pause);
  };
  const connect = () => {
    disconnect();
    changes = new EventSource(path);
    changes.addEventListener("message", refresh);
    changes.addEventListener("error", () => poll(RECONNECT_MS));
  };
  const follow = () => {
    if (document.hidden) disconnect();
    else if (newerTabs.size >= MAX_STREAMS) poll(POLL_MS);
    else if (!changes) connect();
  };
  const announce = () => {
    newerTabs.clear();
    otherTabs.postMessage({ id: ownId, isVisible: !document.hidden });
    follow();
  };

  otherTabs.addEventListener("message", ({ data }) => {
    if (data.isVisible) newerTabs.add(data.id);
    else newerTabs.delete(data.id);
    follow();
  });
  document.addEventListener("visibilitychange", announce);
  addEventListener("focus", announce);
  addEventListener("pagehide", () => {
    otherTabs.postMessage({ id: ownId, isVisible: false });
    disconnect();
  });
  announce();
}

// Actions.

/** @param {HTMLButtonElement} button */
async function act(button) {
  const { post: path = "", body = "null", done = "", question } = button.dataset;
  if (question && !confirm(question)) return;
  const fields = JSON.parse(body);
  for (const input of button.closest("[data-fields]")?.querySelectorAll("input") ?? []) {
    fields[input.name] = input.value;
  }
  try {
    await post(path, fields);
    toast(done);
  } catch (error) {
    toast(describe(error), true);
  }
  await refresh();
}

/** @param {HTMLButtonElement} button */
async function copy(button) {
  try {
    await navigator.clipboard.writeText(button.dataset.copy ?? "");
    toast("Copied.");
  } catch {
    toast("This browser does not let the page copy. Select the lines instead.", true);
  }
}

/** @param {MouseEvent} event */
function onClick(event) {
  const button = event.target instanceof Element ? event.target.closest("button") : null;
  // After the first click, another item's button may have moved under the pointer.
  if (!button || event.detail > 1) return;
  if (button.dataset.post) act(button);
  if (button.dataset.copy) copy(button);
}

// The chat.

/**
 * @param {File} file
 * @returns {Promise<{name: string, data: string}>}
 */
function encode(file) {
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.addEventListener("error", () => reject(new Error(`${file.name} cannot be read.`)));
    reader.addEventListener("load", () => {
      resolve({ name: file.name, data: String(reader.result).split(";base64,")[1] ?? "" });
    });
    reader.readAsDataURL(file);
  });
}

/** @param {HTMLFormElement} form */
function startChat(form) {
  const text = /** @type {HTMLTextAreaElement} */ (document.getElementById("text"));
  const picker = /** @type {HTMLInputElement} */ (document.getElementById("files"));
  const list = /** @type {HTMLElement} */ (document.getElementById("attached"));
  /** @type {File[]} */
  let files = [];
  let isSending = false;
  const unconfirmedKey = `${form.action} unconfirmed`;

  /** @param {File[]} chosen */
  const setFiles = (chosen) => {
    files = chosen;
    const buttons = files.map((file) => {
      const button = document.createElement("button");
      button.type = "button";
      button.textContent = `${file.name} ×`;
      button.ariaLabel = `Remove ${file.name}`;
      button.addEventListener("click", () => setFiles(files.filter((other) => other !== file)));
      return button;
    });
    list.replaceChildren(...buttons);
  };
  /** @param {string} value */
  const setDraft = (value) => {
    text.value = value;
    sessionStorage.setItem(form.action, value);
  };

  /**
   * If only the answer to a message was lost, sending it again must not make it two.
   * @param {string} content
   */
  const idOf = (content) => {
    const last = JSON.parse(sessionStorage.getItem(unconfirmedKey) ?? "{}");
    const id = last.content === content ? last.id : randomId();
    sessionStorage.setItem(unconfirmedKey, JSON.stringify({ content, id }));
    return id;
  };

  // What was typed stays until the daemon has it.
  const send = async () => {
    const sentText = text.value;
    const sentFiles = files;
    const maxBytes = Number(form.dataset.maxBytes);
    if (sentFiles.reduce((sum, file) => sum + file.size, 0) > maxBytes) {
      throw new Error(`The files of a message may have ${maxBytes / 2 ** 20} MiB in all.`);
    }
    const id = idOf(JSON.stringify([sentText, sentFiles.map((file) => [file.name, file.size])]));
    await post(form.action, { id, text: sentText, files: await Promise.all(sentFiles.map(encode)) });
    sessionStorage.removeItem(unconfirmedKey);
    if (text.value.startsWith(sentText)) setDraft(text.value.slice(sentText.length));
    setFiles(files.filter((file) => !sentFiles.includes(file)));
    toast("");
    document.getElementById("talk")?.scrollTo(0, 0);
  };

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSending || (!text.value.trim() && files.length === 0)) return;
    isSending = true;
    const slowSend = setTimeout(() => setText("toast", "Sending…"), SLOW_SEND_MS);
    await send().catch((error) => toast(describe(error), true));
    clearTimeout(slowSend);
    isSending = false;
    await refresh();
  });
  text.addEventListener("keydown", (event) => {
    const hasKeyboard = matchMedia("(hover: hover)").matches;
    if (event.key !== "Enter" || event.shiftKey || event.isComposing || !hasKeyboard) return;
    event.preventDefault();
    form.requestSubmit();
  });
  text.addEventListener("input", () => sessionStorage.setItem(form.action, text.value));
  text.addEventListener("paste", (event) => {
    setFiles([...files, ...(event.clipboardData?.files ?? [])]);
  });
  picker.addEventListener("change", () => {
    setFiles([...files, ...(picker.files ?? [])]);
    picker.value = "";
  });
  text.value ||= sessionStorage.getItem(form.action) ?? "";
}

// The pages with no screen.

async function signIn() {
  const secret = location.hash.slice(1);
  history.replaceState(null, "", location.pathname);
  let refusal = "";
  if (secret) await post(location.pathname, { secret }).catch((error) => (refusal = describe(error)));
  // The browser may be signed in already: it leaves the cookie out when a link of another site opens us.
  const home = await fetch(HOME, { method: "HEAD" }).catch(() => null);
  if (home?.ok && !home.redirected) {
    location.replace(HOME);
    return;
  }
  setText("sign-in-error", refusal);
  // The drafts are those of whoever was signed in.
  sessionStorage.clear();
}

async function awaitReturn() {
  while (!(await fetchScreen())) await sleep(RECONNECT_MS);
}

if (settings.screen === "sign-in") {
  addEventListener("hashchange", signIn);
  signIn();
}
if (settings.screen === "away") awaitReturn();
if (settings.changes) followChanges(settings.changes);
document.addEventListener("click", onClick);
const composer = document.getElementById("composer");
if (composer instanceof HTMLFormElement) startChat(composer);
for (const current of document.querySelectorAll("nav [aria-current]")) {
  const nav = /** @type {HTMLElement} */ (current.parentElement);
  const offset = current.getBoundingClientRect().left - nav.getBoundingClientRect().left;
  nav.scrollLeft = offset - (nav.clientWidth - current.clientWidth) / 2;
}
