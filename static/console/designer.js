// The Designer's editor. The server does every check and every change to the text, and saves the draft as it goes.
"use strict";

const TYPING_PAUSE_MS = 350;
const byId = (id) => document.getElementById(id);
const draft = byId("draft");
const source = byId("source");

ace.config.set("useStrictCSP", true);
const editor = ace.edit(Object.assign(draft.appendChild(document.createElement("div")), { id: "editor" }), {
  value: source.value,
  mode: "ace/mode/yaml",
  readOnly: source.readOnly,
  tabSize: 2,
  wrap: true,
  useWorker: false,
  showPrintMargin: false,
  showFoldWidgets: false,
  displayIndentGuides: false,
  enableKeyboardAccessibility: true,
  textInputAriaLabel: "Document",
});
source.hidden = true;
editor.session.setAnnotations(JSON.parse(byId("marks").textContent));

let node = ""; // The chosen node or flow.
let savedText = editor.getValue();
let savedStatus = byId("saving").textContent;
const typed = new Map(); // By field, the values of the form that are not in the text yet.
let pause;
let queue = Promise.resolve();

const isUnsaved = () => typed.size > 0 || editor.getValue() !== savedText;

// A page that answers a post, such as a backtest, would be posted again by Back or a reload.
history.replaceState(null, "", draft.getAttribute("action"));

function say(id, text) {
  Object.assign(byId(id), { textContent: text, hidden: !text });
}

// Talking to the server

// One at a time, so that each change is made to the text that the one before it left.
function inTurn(work) {
  clearTimeout(pause);
  queue = queue.then(work).catch((error) => {
    const cause = error instanceof SignedOut ? "Your sign-in has expired. Sign in, and open this page again." : "The server did not answer.";
    say("refusal", `${cause} What you typed is kept in this browser.`);
    say("saving", "Not saved");
    return false;
  });
  return queue;
}

class SignedOut extends Error {}

// Drawing the graph anew between the press of a button and its release would swallow the click.
let graphReleased = Promise.resolve();
byId("graph")?.addEventListener("pointerdown", ({ button }) => {
  if (button !== 0) return;
  graphReleased = new Promise((release) => {
    for (const type of ["pointerup", "pointercancel"]) addEventListener(type, () => setTimeout(release), { once: true });
  });
});

const ask = (action = {}) => inTurn(() => exchange(action));

// Whether all that was typed is now in the saved text.
async function exchange(action) {
  const [sentText, sentFields] = [editor.getValue(), new Map(typed)];
  const body = new URLSearchParams([...new FormData(draft), ...Object.entries({ do: "edit", node, ...action })]);
  if (sentText !== savedText) body.set("unsaved", "");
  for (const [name, values] of sentFields) {
    body.append("changed", name);
    for (const value of values) body.append(`field-${name}`, value);
  }
  const response = await fetch(draft.getAttribute("action"), { method: "POST", body, redirect: "manual" });
  if (response.type === "opaqueredirect" || response.status === 403) throw new SignedOut();
  const answer = await response.json();
  if (answer.saved) noteSaved(answer);
  await graphReleased;

  const isAction = Object.keys(action).length > 0;
  const hasTypedSince = [...typed].some(([name, values]) => sentFields.get(name) !== values);
  if (editor.getValue() !== sentText || (isAction && hasTypedSince)) return exchange(action);
  for (const [name, values] of sentFields) {
    if (typed.get(name) === values && !answer.faults.includes(name)) typed.delete(name);
  }
  if (answer.source !== sentText) setText(answer.source);
  node = answer.node;
  show(answer, isAction);
  keepUnsaved();
  return !isUnsaved();
}

function noteSaved({ source: text, saved }) {
  localStorage.removeItem(storageKey());
  savedText = text;
  draft.elements.revision.value = saved.revision;
  draft.setAttribute("action", saved.address);
  history.replaceState(null, "", saved.address);
  if (saved.notice) say("notice", saved.notice);
  for (const each of document.querySelectorAll("[data-once-saved]")) each.hidden = false;
  for (const each of document.querySelectorAll("[data-until-saved]")) each.hidden = true;
  savedStatus = "Draft saved";
}

let isSettingText = false;
function setText(text) {
  const cursor = editor.getCursorPosition();
  isSettingText = true;
  editor.session.markUndoGroup();
  editor.session.doc.setValue(text); // Unlike editor.setValue, this can be undone.
  editor.session.markUndoGroup();
  isSettingText = false;
  editor.moveCursorToPosition(cursor);
  editor.clearSelection();
}

// What the server has not got is kept in the browser, so that it outlasts an expired sign-in or a lost connection.

const storageKey = () => ["draft", draft.dataset.person, draft.elements.project.value, draft.getAttribute("action")].join(" ");
const KEPT_INPUTS = ["revision", "base", "form_key"];

function keepUnsaved() {
  if (!isUnsaved()) return localStorage.removeItem(storageKey());
  const inputs = KEPT_INPUTS.filter((name) => draft.elements[name]).map((name) => [name, draft.elements[name].value]);
  localStorage.setItem(storageKey(), JSON.stringify({ text: editor.getValue(), node, fields: [...typed], inputs }));
}

function restoreUnsaved() {
  const kept = JSON.parse(localStorage.getItem(storageKey()));
  if (!kept || source.readOnly) return;
  for (const [name, value] of kept.inputs) if (draft.elements[name]) draft.elements[name].value = value;
  for (const [name, values] of kept.fields) typed.set(name, values);
  node = kept.node;
  setText(kept.text);
  byId("node").replaceChildren();
  say("notice", "What you typed here last time had not been saved, and is restored.");
  ask({ restored: "" });
}

// Showing the answer

const shownHtml = {};

function show({ parts: { graph, node: form, ...others }, refusal, marks, key }, isAction) {
  say("refusal", refusal);
  say("saving", isUnsaved() ? "Not saved yet" : savedStatus);
  if (key) byId("key").textContent = key;
  editor.session.setAnnotations(marks);
  showGraph(graph, isAction);
  showForm(form, isAction);
  for (const [id, html] of Object.entries(others)) {
    if (byId(id) && shownHtml[id] !== html) replaceKeepingInputs(byId(id), (shownHtml[id] = html));
  }
  showTools();
}

function showGraph(html, isAction) {
  const graph = byId("graph");
  // The last drawing stays while the text is broken.
  const isDrawn = html.includes("<svg");
  graph?.classList.toggle("outdated", !isDrawn);
  if (!graph || !isDrawn || (shownHtml.graph === html && !isAction)) return;
  const hadFocus = graph.contains(document.activeElement);
  graph.innerHTML = shownHtml.graph = html;
  if (hadFocus) (graph.querySelector("[aria-current]") ?? graph.parentElement).focus({ preventScroll: true });
  graph.dispatchEvent(new CustomEvent("graph:changed", { bubbles: true }));
}

// Swaps what a part holds, and keeps the focus, what is unfolded, and what is typed for Deploy.
function replaceKeepingInputs(part, html) {
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  const before = [...part.querySelectorAll("[form=draft][id], details[id]")];
  part.innerHTML = html;
  for (const old of before) {
    const kept = old.matches("details") ? "open" : old.type === "checkbox" ? "checked" : "value";
    if (byId(old.id)) byId(old.id)[kept] = old[kept];
  }
  if (focused) byId(focused)?.focus({ preventScroll: true });
}

// While somebody types, their field is left alone, and the others follow the text.
function showForm(html, isAction) {
  const fresh = Object.assign(document.createElement("template"), { innerHTML: html }).content;
  const fieldsOf = (parent) => new Map([...parent.querySelectorAll("[data-field]")].map((each) => [each.dataset.field, each]));
  const [shown, next] = [fieldsOf(byId("node")), fieldsOf(fresh)];
  const hasSameFields = shown.size === next.size && [...shown.keys()].every((name) => next.has(name));
  const holdsTyping = [...typed.keys()].some((name) => shown.has(name));
  const holdsCaret = document.activeElement.matches("#node :is(input, textarea)");
  if (!holdsTyping && (isAction || (!hasSameFields && !holdsCaret))) return replaceKeepingInputs(byId("node"), html);
  if (!html.trim()) return;
  byId("subject").replaceWith(fresh.getElementById("subject"));
  for (const [name, field] of shown) {
    if (!next.has(name)) continue;
    if (typed.has(name) || field.matches(":focus-within, :active")) {
      field.querySelector(".fault").textContent = next.get(name).querySelector(".fault").textContent;
    } else {
      field.replaceWith(next.get(name));
    }
  }
}

const isJoining = () => byId("join")?.getAttribute("aria-pressed") === "true";

function showTools(joining = false) {
  if (!byId("tools")) return;
  byId("undo").disabled = !typed.size && !editor.session.getUndoManager().hasUndo();
  byId("redo").disabled = !editor.session.getUndoManager().hasRedo();
  if (!byId("join")) return;
  byId("join").disabled = byId("delete").disabled = !node;
  byId("join").setAttribute("aria-pressed", joining);
  let advice = "Choose a node, or the label of a flow, to say where a new node goes.";
  if (node) advice = node.includes("/") ? "A new node goes on the chosen flow." : "A new node goes after the chosen one, or before an end.";
  byId("advice").textContent = joining ? "Choose the node that it should lead to. Escape cancels." : advice;
}

// What people do

function saveSoon() {
  say("saving", "Saving…");
  keepUnsaved();
  showTools();
  clearTimeout(pause);
  pause = setTimeout(ask, TYPING_PAUSE_MS);
}

editor.on("change", () => {
  source.value = editor.getValue();
  if (!isSettingText) saveSoon();
});
byId("node").addEventListener("input", ({ target }) => {
  const field = target.closest("[data-field]");
  const inputs = [...field.querySelectorAll("input, select, textarea")].filter((each) => each.type !== "checkbox" || each.checked);
  typed.set(field.dataset.field, inputs.map((each) => each.value));
  saveSoon();
});
byId("node").addEventListener("submit", (event) => {
  event.preventDefault();
  event.stopPropagation();
});
byId("form-key")?.addEventListener("input", () => {
  savedText = null;
  saveSoon();
});

// The first Undo takes back what is typed in the form and is not in the text.
function step(direction) {
  inTurn(() => {
    if (direction === "undo" && typed.size) typed.clear();
    else editor[direction]();
    clearTimeout(pause);
    return exchange({ choose: node });
  });
}

document.addEventListener("node:chosen", ({ detail: link }) => {
  if (!source.readOnly) ask({ [isJoining() ? "join" : "choose"]: link.dataset.node });
});
document.addEventListener("click", ({ target }) => {
  const button = target.closest("button");
  if (!button) return;
  for (const name of ["choose", "insert", "delete", "add", "remove"]) {
    if (name in button.dataset) ask({ [name]: button.dataset[name] });
  }
  if (button.id === "undo" || button.id === "redo") step(button.id);
  if (button.id === "join") queue.then(() => showTools(!isJoining()));
  if (button.dataset.line) {
    editor.container.scrollIntoView({ block: "nearest" });
    editor.gotoLine(Number(button.dataset.line));
    editor.focus();
  }
});
document.querySelector(".surface").addEventListener("keydown", (event) => {
  if (source.readOnly) return;
  if (event.key === "Escape") showTools();
  if (event.key === "Delete" && node && byId("delete")) ask({ delete: "" });
  if (event.key.toLowerCase() === "z" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    step(event.shiftKey ? "redo" : "undo");
  }
});

// Dragging from a node's port to another node joins them.
byId("graph")?.addEventListener("pointerdown", (event) => {
  if (!event.target.matches(".port") || source.readOnly) return;
  event.stopPropagation(); // Or the canvas would pan.
  const from = event.target.closest("[data-node]").dataset.node;
  const svg = event.target.ownerSVGElement;
  const line = svg.appendChild(document.createElementNS(svg.namespaceURI, "line"));
  const moveEnd = (end, { clientX, clientY }) => {
    const frame = svg.getBoundingClientRect();
    const scale = svg.getAttribute("width") / frame.width;
    line.setAttribute(`x${end}`, (clientX - frame.x) * scale);
    line.setAttribute(`y${end}`, (clientY - frame.y) * scale);
  };
  line.classList.add("joining");
  for (const end of [1, 2]) moveEnd(end, event);
  const dragging = new AbortController();
  addEventListener("pointermove", (moved) => moveEnd(2, moved), { signal: dragging.signal });
  addEventListener("pointerup", ({ clientX, clientY }) => {
    dragging.abort();
    line.remove();
    const join = document.elementFromPoint(clientX, clientY)?.closest(".node")?.dataset.node;
    if (join && join !== from) ask({ join, from });
  }, { signal: dragging.signal });
});

// Deploy and the other buttons wait until all that is typed is in the saved text.
let isLeaving = false;
draft.addEventListener("submit", async (event) => {
  if (isLeaving) return;
  event.preventDefault();
  event.stopPropagation();
  const isDiscard = event.submitter.value === "discard";
  const isReady = await inTurn(() => isDiscard || exchange({}));
  if (isLeaving) return; // It was pressed twice.
  if (!isReady) return byId("refusal").hidden && say("refusal", "Correct the marked field first, or press Undo to take it back.");
  isLeaving = true;
  localStorage.removeItem(storageKey());
  setTimeout(() => draft.requestSubmit(event.submitter)); // A form ignores this until its own event has ended.
});
addEventListener("pageshow", () => (isLeaving = false));
addEventListener("beforeunload", (event) => isUnsaved() && !isLeaving && event.preventDefault());

// When the model has finished, the whole page is different.
document.addEventListener("htmx:afterSettle", () => {
  if (document.querySelector("[data-writing]") && !document.querySelector("[data-busy]")) location.reload();
});

byId("graph")?.dispatchEvent(new CustomEvent("graph:changed", { bubbles: true }));
showTools();
restoreUnsaved();
