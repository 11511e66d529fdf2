// The server draws every page. This asks for the same page again, and swaps in the parts that have changed.
"use strict";

const PATIENCE_MS = 10000;
const offline = document.getElementById("offline");
const shown = new Map();
let asked = 0;
let answeredAt = new Date();
let isPressing = false; // a button that is swapped between press and release would lose its click

function swap(part, fresh) {
  const selection = getSelection();
  const isSelecting = !selection.isCollapsed && part.contains(selection.anchorNode);
  if (!fresh || isPressing || isSelecting || fresh.innerHTML === (shown.get(part.id) ?? part.innerHTML)) return;
  const focused = part.contains(document.activeElement) && document.activeElement.id;
  // A box's value changes when its incident has news, and then it must be chosen again.
  const chosen = new Set([...part.querySelectorAll("input:checked")].map((box) => box.value));
  const opened = [...part.querySelectorAll("details[open]")].map((details) => details.id);
  const scrolls = [...part.querySelectorAll(".table, figure, .plain")].map((each) => [each.scrollLeft, each.scrollTop]);
  shown.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  for (const box of part.querySelectorAll("input[type=checkbox]")) box.checked = chosen.has(box.value);
  for (const details of part.querySelectorAll("details")) details.open = opened.includes(details.id);
  part.querySelectorAll(".table, figure, .plain").forEach((each, at) => each.scrollTo(...(scrolls[at] ?? [0, 0])));
  if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const turn = ++asked;
  const options = { cache: "no-store", signal: AbortSignal.timeout(PATIENCE_MS) };
  const response = await fetch(location.href, options).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (turn !== asked) return;
  // The server has something else to say: it wants a sign-in, or what the page showed is gone.
  if (response?.status === 401 || response?.status === 404) return location.replace(location.pathname + location.search);
  offline.querySelector("time").textContent = answeredAt.toISOString().slice(0, 19).replace("T", " ");
  offline.hidden = text !== null;
  if (text === null) return;
  answeredAt = new Date();
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-live]")) swap(part, page.getElementById(part.id));
}

function keepFresh() {
  const next = async () => {
    if (!document.hidden) await refresh();
    keepFresh();
  };
  setTimeout(next, document.querySelector("[data-live=slow]") ? 5000 : 1000);
}

function moveFocus(step) {
  const rows = [...document.querySelectorAll("[data-row]")];
  const at = rows.findIndex((link) => link.closest("tr").contains(document.activeElement));
  rows[Math.max(0, at + step)]?.focus();
}

const KEYS = {
  "/": () => document.getElementById("text")?.focus(),
  j: () => moveFocus(1),
  k: () => moveFocus(-1),
  x: () => document.activeElement.closest("tr")?.querySelector("input[type=checkbox]")?.click(),
};

document.addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey || !KEYS[event.key]) return;
  event.preventDefault();
  KEYS[event.key]();
});

document.addEventListener("click", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
  if (event.target.id !== "choose-all") return;
  for (const box of document.querySelectorAll("input[name=incident]")) box.checked = event.target.checked;
});

for (const name of ["pointerdown", "pointerup", "pointercancel", "contextmenu"]) {
  document.addEventListener(name, () => (isPressing = name === "pointerdown"));
}

document.getElementById("filters")?.addEventListener("input", (event) => {
  history.replaceState(null, "", "?" + new URLSearchParams(new FormData(event.currentTarget)));
  refresh();
});

if (offline) keepFresh();
