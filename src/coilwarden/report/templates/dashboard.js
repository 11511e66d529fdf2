// The server draws every page. This asks for the same page again, and swaps in the parts that have changed.
"use strict";

const shown = new Map();
let asked = 0;

async function refresh() {
  const turn = ++asked;
  const response = await fetch(location.href, { cache: "no-store" }).catch(() => null);
  const text = response?.ok ? await response.text().catch(() => null) : null;
  if (turn !== asked) return;
  document.getElementById("offline").hidden = text !== null;
  if (text === null) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  for (const part of document.querySelectorAll("[data-live]")) {
    const fresh = page.getElementById(part.id);
    const selection = getSelection();
    const selecting = !selection.isCollapsed && part.contains(selection.anchorNode);
    if (!fresh || selecting || fresh.innerHTML === (shown.get(part.id) ?? part.innerHTML)) continue;
    const focused = part.contains(document.activeElement) && document.activeElement.id;
    shown.set(part.id, fresh.innerHTML);
    part.replaceChildren(...fresh.childNodes);
    if (focused) document.getElementById(focused)?.focus({ preventScroll: true });
  }
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, document.querySelector("[data-live=slow]") ? 5000 : 1000);
}

document.getElementById("filters")?.addEventListener("input", (event) => {
  history.replaceState(null, "", "/?" + new URLSearchParams(new FormData(event.currentTarget)));
  refresh();
});
if (document.getElementById("offline")) setTimeout(keepFresh, 1000);
