// Nothing typed is lost. This tab keeps each changed field until the server has taken its form, and puts it back
// after a refusal, Back, a reload or a new sign-in. Passwords and files are never kept.
"use strict";

(() => {
  const { person } = document.body.dataset;
  if (!person) return;
  const STORE = `typed ${person}`;
  const typed = JSON.parse(sessionStorage.getItem(STORE) ?? "{}"); // By form: its `fields`, and whether it was `sent`.
  const save = () => sessionStorage.setItem(STORE, JSON.stringify(typed));

  const isKept = (form) => form?.getAttribute("method") === "post" && !form.hasAttribute("data-saves-itself");
  const isTick = (field) => field.type === "checkbox" || field.type === "radio";
  const nameOf = (field) => (isTick(field) ? `${field.name}=${field.value}` : field.name);
  const valueOf = (field) => (isTick(field) ? field.checked : field.value);
  const fieldsOf = (form) =>
    [...form.elements].filter((each) => each.name && each.matches("textarea, select, input:not([type=hidden], [type=password], [type=file])"));

  // A page can have several forms for one action. Their hidden fields say what each is about.
  function keyOf(form) {
    const path = new URL(form.getAttribute("action") ?? "", location.href).pathname;
    const about = ["project", "do", "incident", "about"].map((name) => form.querySelector(`[type=hidden][name=${name}]`)?.value);
    return [path, new URLSearchParams(location.search).get("edit"), form.getAttribute("id"), ...about].join(" ");
  }

  document.addEventListener("input", ({ target }) => {
    if (!isKept(target.form)) return;
    const { fields } = (typed[keyOf(target.form)] ??= { fields: {} });
    // Choosing one radio button clears the others without an event of their own.
    for (const field of fieldsOf(target.form).filter((each) => each.name === target.name)) fields[nameOf(field)] = valueOf(field);
    save();
  });

  document.addEventListener("submit", ({ target: form, submitter }) => {
    if (form.matches(".account")) return sessionStorage.clear(); // Signing out.
    const kept = typed[keyOf(form)];
    if (kept) kept.sent = !submitter?.formNoValidate; // A button such as Claim leaves the form unfinished.
    save();
  });

  const restored = [];
  const wasTaken = !("refused" in document.body.dataset) && Boolean(document.querySelector("[data-confirmation], #issued"));
  for (const [key, kept] of Object.entries(typed)) {
    if (kept.sent && wasTaken) delete typed[key];
    kept.sent = false;
  }
  for (const form of [...document.forms].filter((each) => isKept(each) && keyOf(each) in typed)) {
    const { fields } = typed[keyOf(form)];
    form.setAttribute("data-edited", "");
    for (const field of fieldsOf(form).filter((each) => nameOf(each) in fields)) {
      if (fields[nameOf(field)] !== valueOf(field)) restored.push(field);
      field[isTick(field) ? "checked" : "value"] = fields[nameOf(field)];
      // What would be sent must be in sight.
      for (let fold = field.closest("details"); fold; fold = fold.parentElement.closest("details")) fold.open = true;
    }
  }
  save();
  for (const field of restored) field.dispatchEvent(new Event("change", { bubbles: true }));

  const notice = document.getElementById("restored");
  notice.hidden = !restored.length || "refused" in document.body.dataset;
  notice.querySelector("button").addEventListener("click", () => {
    for (const field of restored) delete typed[keyOf(field.form)];
    save();
    location.replace(location.pathname + location.search);
  });
})();
