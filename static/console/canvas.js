// Pan and zoom for the process graph. Without this file it scrolls, and its nodes are links.
"use strict";

const LEAST_READABLE = 0.75;

for (const canvas of document.querySelectorAll(".canvas")) {
  const viewport = canvas.querySelector(".viewport");
  let scale = 1;
  let drag = null;
  let isZoomedByHand = false;

  const zoom = (wanted, x = viewport.clientWidth / 2, y = viewport.clientHeight / 2) => {
    const ratio = Math.min(2, Math.max(0.05, wanted)) / scale;
    const [left, top] = [(viewport.scrollLeft + x) * ratio - x, (viewport.scrollTop + y) * ratio - y];
    viewport.style.setProperty("--zoom", (scale *= ratio));
    viewport.scrollTo(left, top);
  };
  const fitting = () => Math.min(1, (viewport.clientWidth - 2) / (viewport.querySelector("svg")?.getAttribute("width") ?? 1));

  // A node that is in view stays where it is. Any other is brought to the middle.
  const reveal = (element) => {
    if (!element) return;
    const [box, frame] = [element.getBoundingClientRect(), viewport.getBoundingClientRect()];
    const across = box.left < frame.left || box.right > frame.right ? box.x - frame.x - (frame.width - box.width) / 2 : 0;
    const down = box.top < frame.top || box.bottom > frame.bottom ? box.y - frame.y - (frame.height - box.height) / 2 : 0;
    viewport.scrollBy(across, down);
  };

  zoom(Math.max(LEAST_READABLE, fitting()), 0, 0);
  reveal(viewport.querySelector(".stuck, .here"));

  // The Designer has drawn the graph anew. It is fitted again, until somebody chooses a zoom of their own.
  canvas.addEventListener("graph:changed", () => {
    const fittingHeight = (viewport.clientHeight - 40) / (viewport.querySelector("svg")?.getAttribute("height") ?? 1);
    if (!isZoomedByHand) zoom(Math.max(LEAST_READABLE, Math.min(fitting(), fittingHeight)));
    reveal(viewport.querySelector("[aria-current]"));
  });

  viewport.addEventListener("wheel", (event) => {
    if (!event.ctrlKey && !event.metaKey) return; // A plain wheel scrolls, as it does everywhere.
    event.preventDefault();
    isZoomedByHand = true;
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
    if (step) {
      isZoomedByHand = true;
      zoom(step === "fit" ? fitting() : scale * step);
    }
    const link = event.target.closest("[data-node][href]");
    if (!link) return;
    event.preventDefault();
    if (drag > 5) return;
    canvas.querySelector("[data-node][aria-current]")?.removeAttribute("aria-current");
    link.setAttribute("aria-current", "true");
    document.dispatchEvent(new CustomEvent("node:chosen", { detail: link }));
  });
}
