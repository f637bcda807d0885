// Keys for the review pages. Each does what a link or a form control already does without them.
"use strict";

const rows = [...document.querySelectorAll("[data-row]")];
const promptLine = document.getElementById("prompt");
const keysOff = document.getElementById("keys-off");
let chosen = null;

function move(step) {
  const at = rows.findIndex((row) => row.checked ?? row === document.activeElement);
  const row = rows[Math.max(0, Math.min(rows.length - 1, at + step))];
  if (row.type === "radio") row.checked = true;
  row.focus();
  row.closest("tr, .variety").scrollIntoView({ block: "nearest" });
}

// A letter only chooses, so that no stray key records a verdict.
function choose(button) {
  button.focus();
  chosen = button;
  button.classList.add("chosen");
  const scope = button.name === "verdict" && document.querySelector("[data-scope]:checked")?.dataset.scope;
  promptLine.textContent = `Enter confirms “${button.firstChild.data.trim()}”${scope ? ` for ${scope}` : ""}`;
}

function cancel() {
  const button = chosen;
  if (!button) return;
  chosen = null;
  button.classList.remove("chosen");
  button.blur();
  promptLine.textContent = "";
}

function press(key) {
  const name = rows.length ? key : ({ j: "n", k: "p" }[key] ?? key);
  const target = document.querySelector(`[data-key="${CSS.escape(name)}"]:not(:disabled)`);
  const variety = document.activeElement.closest(".variety");
  if (rows.length && (key === "j" || key === "k")) move(key === "j" ? 1 : -1);
  else if (variety && key === "Enter") variety.querySelector("a")?.click();
  else if (target?.matches("[name=verdict], [name=verdict_id]")) choose(target);
  else if (target?.matches("textarea, [name=id], [name=q]")) target.focus();
  else if (target) target.click();
  else return false;
  return true;
}

document.addEventListener("keydown", (event) => {
  if (keysOff?.checked) return;
  if (chosen && event.key === "Enter") {
    if (event.repeat) event.preventDefault();
    return;
  }
  if (chosen) event.preventDefault(); // Or a space would press the button.
  cancel();
  if (event.target.matches("textarea, select, input:not([type=radio], [type=checkbox])")) {
    if (event.key === "Escape") event.target.blur();
  } else if (!(event.ctrlKey || event.metaKey || event.altKey) && press(event.key)) {
    event.preventDefault();
  }
});
document.addEventListener("focusout", (event) => event.target === chosen && cancel());

// However slow a double click is, its second half decides nothing. The style sheet covers the first second.
document.getElementById("verdict")?.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("button")) event.preventDefault();
});

// A second press, while the first is on its way, would hide what the first recorded.
document.getElementById("verdict")?.addEventListener("submit", (event) => {
  if (!event.submitter?.name) return;
  if (event.target.ariaBusy) event.preventDefault();
  event.target.ariaBusy = "true";
  setTimeout(() => (event.target.ariaBusy = null), 3000);
});

if (keysOff) {
  keysOff.checked = localStorage.getItem("keys") === "off";
  keysOff.addEventListener("change", () => localStorage.setItem("keys", keysOff.checked ? "off" : "on"));
}
