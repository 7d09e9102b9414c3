// Live updates, and filters that apply without a reload. Every page also works without them.

import { patch } from "./patch.js";

const RETRY_SECONDS = 5;
const AIM_MS = 600; // a pointer that moved this recently may be about to click; a guess, not measured

const main = document.getElementById("main");
const address = () => location.pathname + location.search;
let wanted = address();
let timer;
let latest = 0;
let pressed = false;
let movedAt = -Infinity;

// Rows that shift between the aim and the release would send a click elsewhere, so updates wait.
async function pointerAtRest() {
  while (pressed || performance.now() - movedAt < AIM_MS) await new Promise((wake) => setTimeout(wake, 100));
}

addEventListener("pointerdown", (event) => (pressed = event.button === 0 && !event.target.closest("select")), true);
addEventListener("pointermove", (event) => {
  pressed &&= event.buttons > 0; // the release may have been outside the window
  if (event.target.closest?.("tbody, a, button")) movedAt = performance.now();
}, true);
for (const type of ["pointerup", "pointercancel", "blur"]) addEventListener(type, () => (pressed = false));

const filters = () => [...document.querySelectorAll("form[data-auto] :is(select, input[type=search])")];

// The controls must say what the table applies. Text typed since `typed` was noted, or with no navigation, stays.
function showApplied(typed) {
  for (const control of filters()) {
    const applied = control.options
      ? (control.querySelector("option[selected]") ?? control.options[0]).value
      : typed?.get(control) === control.value ? control.defaultValue : control.value;
    if (control.value !== applied) control.value = applied;
  }
}

// `asked` is true when the reader has chosen another view, and false for an update of the same one.
async function refresh(asked = false) {
  clearTimeout(timer);
  const turn = ++latest;
  wanted = address();
  const typed = asked ? new Map(filters().map((control) => [control, control.value])) : null;
  const reply = await fetch(location.href, { headers: { Accept: "text/html" } }).catch(() => null);
  const html = reply?.ok && !reply.redirected ? await reply.text().catch(() => null) : null;
  if (!asked) await pointerAtRest();
  if (turn !== latest) return;
  if (html === null && asked) return location.reload(); // the browser then shows what went wrong
  const warning = document.getElementById("offline");
  warning.hidden = html !== null;
  warning.href = location.href;
  warning.textContent = reply?.redirected ? "signed out" : reply?.status === 404 ? "deleted" : "not updating";
  if (html === null) return schedule(RETRY_SECONDS);

  const page = new DOMParser().parseFromString(html, "text/html");
  const whole = patch(main, page.getElementById("main"), asked ? () => false : undefined);
  showApplied(typed);
  document.title = page.title;
  document.dispatchEvent(new Event("refreshed"));
  fillPanels();
  schedule(Number(main.dataset.refresh) || (whole ? 0 : 2));
}

function schedule(seconds) {
  if (seconds) timer = setTimeout(() => (document.hidden ? schedule(1) : refresh()), 1000 * seconds);
}

function go(url) {
  if (new URL(url, location.href).search !== location.search) history.pushState(null, "", url);
  refresh(true);
}

// A slow panel is fetched after its page, and again whenever its address changes.
async function fillPanels() {
  for (const panel of document.querySelectorAll("[data-from]")) {
    const from = panel.dataset.from;
    if (panel.filledFrom === from) continue;
    panel.filledFrom = from;
    const reply = await fetch(from).catch(() => null);
    const html = reply?.ok && !reply.redirected ? await reply.text() : null;
    if (panel.filledFrom !== from) continue;
    const fresh = panel.cloneNode();
    fresh.removeAttribute("data-own");
    fresh.innerHTML = html; // our own template, escaped on the server
    if (html === null || !patch(panel, fresh)) panel.filledFrom = null;
  }
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (link.rel) link.closest("section").scrollIntoView(); // a new page of a table starts at its top
  go(link.href);
});

document.addEventListener("submit", (event) => {
  if (!event.target.matches("form[data-auto]")) return;
  event.preventDefault();
  const query = String(new URLSearchParams([...new FormData(event.target)].filter(([, value]) => value)));
  go(location.pathname + (query && `?${query}`));
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("form[data-auto] select")) target.form.requestSubmit();
});

addEventListener("popstate", () => {
  if (address() !== wanted) refresh(true); // else only the #fragment changed
});

// Back may bring a page out of the browser's cache, with old figures and whatever was left in its controls.
addEventListener("pageshow", (event) => {
  const back = event.persisted || performance.getEntriesByType("navigation")[0]?.type === "back_forward";
  if (back && main.dataset.refresh) refresh(true);
});

fillPanels();
schedule(Number(main.dataset.refresh));
