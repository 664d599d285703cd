// Every page works without this file. It keeps live parts fresh, and guards against slips.
"use strict";

const ACTIVE_MS = 2000;
const IDLE_MS = 60000;

document.documentElement.classList.add("scripted");

// The address says which project this tab is in. Writing it also makes a reload fetch the page, and not post a form again.
function setAddress(address) {
  const url = new URL(address, location.href);
  if (document.body.dataset.project) url.searchParams.set("project", document.body.dataset.project);
  history.replaceState(null, "", url);
}
setAddress(location.href);

// Refresh often while someone is looking, and rarely otherwise.
let lastActivity = Date.now();
let lastRefresh = Date.now();
for (const type of ["pointermove", "pointerdown", "keydown", "scroll", "visibilitychange"]) {
  document.addEventListener(type, () => (lastActivity = Date.now()), { passive: true, capture: true });
}
setInterval(() => {
  const live = document.getElementById("live");
  const watched = !document.hidden && Date.now() - lastActivity < IDLE_MS;
  if (live && (watched || Date.now() - lastRefresh >= IDLE_MS)) {
    lastRefresh = Date.now();
    htmx.trigger(live, "refresh");
  }
}, ACTIVE_MS);

document.addEventListener("htmx:afterRequest", ({ detail }) => {
  document.getElementById("stale").hidden = Boolean(detail.successful);
});

// A part that someone is typing in, reading, selecting or pressing is left as it is.
document.addEventListener("input", ({ target }) => target.form?.setAttribute("data-edited", ""));

const BUSY = "[data-edited], [aria-busy], details[open]:not([data-name]), :popover-open, :focus-visible:not([data-node]), :active, select:focus, #decision button:hover";
const SCROLLERS = ".tall, .scroll, .tabs";

function inUse(part) {
  const selection = getSelection();
  const selected = !selection.isCollapsed && selection.containsNode(part, true);
  return selected || part.querySelector(BUSY) || [...part.querySelectorAll(SCROLLERS)].some((each) => each.scrollTop || each.scrollLeft);
}

// The address is the truth, since choosing a node changes it without loading a page.
let asked = false;
document.addEventListener("htmx:configRequest", ({ detail }) => {
  if (detail.elt.id === "live" && !("fixed" in detail.elt.dataset)) detail.path = location.pathname + location.search;
});
document.addEventListener("node:chosen", ({ detail: link }) => {
  if (!document.getElementById("inspector")) return;
  setAddress(link.getAttribute("href"));
  htmx.trigger("#live", "htmx:abort");
  asked = true;
  htmx.trigger("#live", "refresh");
});

// Each rendering masks the CSRF token differently, which is no reason to replace anything.
// Nor is what a person has opened or typed in.
const comparable = (part) => part.innerHTML.replace(/name="csrfmiddlewaretoken" value="\w+"| (open|data-edited)=""/g, "");

// A card that can be acted on keeps its place. One that is dealt with elsewhere is marked, and a new one goes last.
function mergeCards(part, fresh) {
  const byId = (parent) => new Map([...parent.querySelectorAll("[data-card]")].map((card) => [card.dataset.card, card]));
  const [shown, current] = [byId(part), byId(fresh)];
  for (const [id, card] of shown) {
    card.toggleAttribute("data-gone", !current.has(id));
    if (!current.has(id)) for (const button of card.querySelectorAll("button")) button.disabled = true;
  }
  for (const [id, card] of current) if (!shown.has(id)) part.append(card.cloneNode(true));
}

// A part that grew or shrank would move whatever comes after it.
function isAboveThePointer(part) {
  const card = document.querySelector("[data-card]:hover");
  return Boolean(card && part.closest("main") && part.compareDocumentPosition(card) & Node.DOCUMENT_POSITION_FOLLOWING);
}

document.addEventListener("htmx:oobBeforeSwap", ({ detail }) => {
  const { target, fragment } = detail;
  if (target.id === "live") return;
  // These stay open across a refresh.
  for (const open of target.querySelectorAll("details[open][data-name]")) {
    fragment.querySelector(`details[data-name="${CSS.escape(open.dataset.name)}"]`)?.setAttribute("open", "");
  }
  const [isAsked, hasChanged] = [target.id === "inspector" && asked, comparable(target) !== comparable(fragment)];
  if (isAsked) asked = false;
  if (target.querySelector("[data-card]")) {
    mergeCards(target, fragment);
    detail.shouldSwap = false;
    return;
  }
  const isPaused = !isAsked && hasChanged && Boolean(inUse(target) || isAboveThePointer(target));
  // That "just now" has become "1 min ago" is no news.
  const timeless = (part) => comparable(part).replace(/>[^<]*<\/time>/g, "");
  target.toggleAttribute("data-paused", isPaused && timeless(target) !== timeless(fragment));
  detail.shouldSwap = isAsked || (hasChanged && !isPaused);
  // A new drawing keeps the keyboard on its node.
  const node = detail.shouldSwap && target.querySelector("[data-node]:focus")?.dataset.node;
  if (node) queueMicrotask(() => target.querySelector(`[data-node="${CSS.escape(node)}"]`)?.focus({ preventScroll: true }));
});

// One press sends a form once.
document.addEventListener("submit", (event) => {
  if (event.target.hasAttribute("aria-busy")) event.preventDefault();
  event.target.setAttribute("aria-busy", "true");
});
addEventListener("pageshow", () => {
  for (const form of document.querySelectorAll("form[aria-busy]")) form.removeAttribute("aria-busy");
});

document.addEventListener("click", async (event) => {
  for (const open of document.querySelectorAll("details.confirm[open]")) {
    if (!open.contains(event.target)) open.open = false;
  }
  const button = event.target.closest("button");
  // The second half of a double click could land on the next task's Approve.
  if (button && event.detail > 1) event.preventDefault();
  if (button?.dataset.copy) {
    const source = document.getElementById(button.dataset.copy);
    getSelection().selectAllChildren(source); // Where the clipboard is closed to pages, Ctrl-C is left to press.
    await navigator.clipboard?.writeText(source.textContent);
  }
});

// A file that is too large is refused before it is sent, with the rest of the form still on the page.
document.addEventListener("change", ({ target }) => {
  const most = Number(target.dataset.mostBytes);
  const large = most && [...target.files].find((file) => file.size > most);
  const megabytes = (bytes) => `${(bytes / 1e6).toLocaleString("en", { maximumSignificantDigits: 3 })} MB`;
  target.parentElement.querySelector(".too-large")?.remove();
  if (!large) return;
  target.value = "";
  const text = `${large.name} has ${megabytes(large.size)}, and the limit is ${megabytes(most)}. Choose a smaller file.`;
  target.after(Object.assign(document.createElement("p"), { className: "fault too-large", role: "alert", textContent: text }));
});

// The server knows which of a form's fields the answers so far call for.
document.addEventListener("change", async ({ target: { form } }) => {
  if (!form?.hasAttribute("data-conditional")) return;
  const body = new URLSearchParams([...new FormData(form)].filter(([, value]) => typeof value === "string"));
  body.set("do", "peek");
  const { hidden } = await (await fetch(form.getAttribute("action"), { method: "POST", body })).json();
  for (const cell of form.querySelectorAll("[data-field]")) cell.hidden = hidden.includes(cell.dataset.field);
});

// In the Inbox. A key never decides: `a` only moves to the button, and Enter presses it.
document.addEventListener("keydown", (event) => {
  const list = document.getElementById("tasks");
  if (!list || event.ctrlKey || event.metaKey || event.altKey || event.target.matches("input, textarea, select")) return;
  const items = [...list.querySelectorAll("a.item")];
  const step = { j: 1, k: -1 }[event.key];
  const target = step
    ? items[items.findIndex((item) => item.hasAttribute("aria-current")) + step]
    : [...document.querySelectorAll("[data-key]")].find((each) => each.dataset.key === event.key);
  if (!target) return;
  event.preventDefault();
  if (step || event.key === "c") target.click();
  else target.focus();
});
