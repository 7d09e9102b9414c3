// Live updates and small conveniences. Every page also works without them.

const main = document.getElementById("main");
const served = new Map([...document.querySelectorAll("[data-live]")].map((part) => [part.id, part.innerHTML]));
let timer;
let latest = 0;

function inUse(part) {
  const selection = getSelection();
  const typing = part.contains(document.activeElement) && document.activeElement.matches("input, select");
  return typing || (!selection.isCollapsed && part.contains(selection.anchorNode));
}

// Swaps a part's content, keeping the keyboard's place and each table's scroll position.
function replace(part, fresh) {
  const stops = () => [...part.querySelectorAll("a, button, [tabindex]")];
  const focus = stops().indexOf(document.activeElement);
  const focusId = document.activeElement.id;
  const offsets = [...part.querySelectorAll(".scroll")].map((table) => table.scrollLeft);
  served.set(part.id, fresh.innerHTML);
  part.replaceChildren(...fresh.childNodes);
  part.querySelectorAll(".scroll").forEach((table, at) => (table.scrollLeft = offsets[at] ?? 0));
  // A button that has gone must not hand the focus to whichever took its place.
  if (focus >= 0) (focusId ? document.getElementById(focusId) : stops()[focus])?.focus({ preventScroll: true });
}

async function refresh() {
  clearTimeout(timer);
  const turn = ++latest;
  let failed = false;
  let held = false;
  try {
    const reply = await fetch(location.href, { headers: { Accept: "text/html" } });
    if (reply.redirected) return location.reload(); // signed out meanwhile
    if (!reply.ok) throw new Error(reply.statusText);
    const page = new DOMParser().parseFromString(await reply.text(), "text/html");
    if (turn !== latest) return;
    for (const part of document.querySelectorAll("[data-live]")) {
      const fresh = page.getElementById(part.id);
      if (!fresh || fresh.innerHTML === served.get(part.id)) continue;
      if (inUse(part)) held = true;
      else replace(part, fresh);
    }
    document.title = page.title;
    if (!held) main.dataset.refresh = page.getElementById("main").dataset.refresh;
    document.dispatchEvent(new Event("refreshed"));
    fillPanels();
  } catch {
    failed = true;
  }
  document.getElementById("offline").hidden = !failed;
  schedule(failed ? 5 : Number(main.dataset.refresh));
}

function schedule(seconds) {
  if (seconds) timer = setTimeout(() => (document.hidden ? schedule(1) : refresh()), 1000 * seconds);
}

async function fillPanels() {
  for (const { dataset } of document.querySelectorAll("[data-fill]")) {
    const panel = document.getElementById(dataset.fill);
    if (panel.dataset.filled === dataset.from) continue;
    panel.dataset.filled = dataset.from;
    const reply = await fetch(dataset.from).catch(() => null);
    const html = reply?.ok && !reply.redirected ? await reply.text() : null;
    if (panel.dataset.filled !== dataset.from) continue;
    if (html === null) delete panel.dataset.filled;
    else panel.innerHTML = html; // our own template, escaped on the server
  }
}

async function copy(button) {
  const source = document.getElementById(button.dataset.copy);
  try {
    await navigator.clipboard.writeText(source.textContent);
    button.textContent = "Copied";
  } catch {
    getSelection().selectAllChildren(source); // plain HTTP has no clipboard
    button.textContent = "Press Ctrl+C";
  }
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[data-swap]");
  if (link && !event.ctrlKey && !event.metaKey && !event.shiftKey) {
    event.preventDefault();
    getSelection().removeAllRanges();
    history.replaceState(null, "", link.href);
    refresh();
  } else if (event.target.matches("[data-copy]")) {
    copy(event.target);
  }
});

document.addEventListener("change", ({ target }) => {
  if (target.matches("form[data-auto] select")) target.form.requestSubmit();
});

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

fillPanels();
schedule(Number(main.dataset.refresh));
