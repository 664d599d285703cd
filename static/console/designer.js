// The editor, the palette and the node's form. The server does every check and every change to the text.
"use strict";

const draft = document.getElementById("draft");
const source = document.getElementById("source");
const refusal = document.getElementById("refusal");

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
  enableKeyboardAccessibility: true,
  textInputAriaLabel: "Document",
});
source.hidden = true;

let node = "";
let unsaved = false;
let typing;
let queue = Promise.resolve();

// One at a time, so that each change is made to the text that the one before it left.
function ask(fields = []) {
  queue = queue.then(() => exchange(fields)).catch(() => say("The server did not answer. Your text is still here."));
}

function say(text) {
  Object.assign(refusal, { textContent: text, hidden: !text });
}

async function exchange(fields) {
  const sent = editor.getValue();
  const body = new URLSearchParams([...new FormData(draft), ["do", "edit"], ["node", node], ...fields]);
  const answer = await (await fetch("", { method: "POST", body })).json();
  if (editor.getValue() !== sent) return exchange(fields);
  if (answer.source !== sent) {
    const cursor = editor.getCursorPosition();
    editor.session.doc.setValue(answer.source); // Unlike editor.setValue, this can be undone.
    editor.moveCursorToPosition(cursor);
    editor.clearSelection();
    clearTimeout(typing);
  }
  node = answer.node;
  say(fields.length ? answer.refusal : "");
  editor.session.setAnnotations(answer.marks);
  const graph = document.getElementById("graph");
  graph.classList.toggle("outdated", !answer.drawn);
  // The last drawing stays while the text is broken, and so does a form that is being filled in.
  if (!answer.drawn) delete answer.parts.graph;
  if (fields.length ? answer.refusal : document.querySelector("#node [data-edited]")) delete answer.parts.node;
  for (const [id, html] of Object.entries(answer.parts)) document.getElementById(id).innerHTML = html;
}

editor.on("change", () => {
  source.value = editor.getValue();
  unsaved = true;
  clearTimeout(typing);
  typing = setTimeout(ask, 300);
});
ask();

document.addEventListener("node:chosen", ({ detail: link }) => {
  node = link.dataset.node;
  ask([["open", ""]]);
});
document.addEventListener("click", ({ target: { dataset } }) => {
  if (dataset?.insert) ask([["insert", dataset.insert]]);
  if (dataset?.line) editor.gotoLine(Number(dataset.line)), editor.focus();
});
document.getElementById("node").addEventListener("submit", (event) => {
  event.preventDefault();
  event.stopPropagation();
  ask([["apply", ""], ...new FormData(event.target)]);
});

draft.addEventListener("submit", () => (unsaved = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

// When the model has finished, the whole page is different.
document.addEventListener("htmx:afterSettle", () => {
  if (document.querySelector("[data-writing]") && !document.querySelector("[data-busy]")) location.reload();
});
