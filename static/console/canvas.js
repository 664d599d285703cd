// Pan and zoom for the process graph. Without this file it scrolls, and its nodes are links.
"use strict";

for (const canvas of document.querySelectorAll(".canvas")) {
  const viewport = canvas.querySelector(".viewport");
  let scale = 1;
  let drag = null;

  const zoom = (wanted, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) => {
    const ratio = Math.min(2, Math.max(0.05, wanted)) / scale;
    const [left, top] = [(viewport.scrollLeft + x) * ratio - x, (viewport.scrollTop + y) * ratio - y];
    viewport.style.setProperty("--zoom", (scale *= ratio));
    viewport.scrollTo(left, top);
  };
  const fitting = () => Math.min(1, (viewport.clientWidth - 2) / (viewport.querySelector("svg")?.getAttribute("width") ?? 1));

  zoom(Math.max(0.7, fitting()), 0, 0);
  const focus = viewport.querySelector(".stuck, .here")?.getBoundingClientRect();
  const frame = viewport.getBoundingClientRect();
  if (focus) viewport.scrollBy(focus.x - frame.x - (frame.width - focus.width) / 2, focus.y - frame.y - frame.height / 2);

  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls, as it does everywhere.
    event.preventDefault();
    const { x, y } = viewport.getBoundingClientRect();
    zoom(scale * Math.exp(-event.deltaY / 300), event.clientX - x, event.clientY - y);
  }, { passive: false });
  viewport.addEventListener("pointerdown", (event) => (drag = event.pointerType === "mouse" ? 0 : null));
  addEventListener("pointermove", (event) => {
    if (drag === null || !event.buttons) return;
    drag += Math.abs(event.movementX) + Math.abs(event.movementY);
    viewport.scrollBy(-event.movementX, -event.movementY);
  });
  addEventListener("pointerup", () => setTimeout(() => (drag = null)));
  viewport.addEventListener("dragstart", (event) => event.preventDefault());

  canvas.addEventListener("click", (event) => {
    const step = event.target.closest("[data-zoom]")?.dataset.zoom;
    if (step) zoom(step === "fit" ? fitting() : scale * step);
    const link = event.target.closest("[data-node][href]");
    if (!link) return;
    event.preventDefault();
    if (drag > 5) return;
    canvas.querySelector("[data-node][aria-current]")?.removeAttribute("aria-current");
    link.setAttribute("aria-current", "true");
    document.dispatchEvent(new CustomEvent("node:chosen", { detail: link }));
  });
}
