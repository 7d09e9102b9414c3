// Small conveniences that every page shares.

import "./live.js";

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
  if (event.target.matches("[data-copy]")) copy(event.target);
});

// The second click of a double click would repeat an action, or start whichever one the next page has there.
document.addEventListener("click", (event) => {
  if (event.detail > 1 && event.target.closest("form[method=post] button")) event.preventDefault();
});

// The counts, and the button below them, hold only for the age that they were made for.
const [age, counted] = ["age", "counted"].map((id) => document.getElementById(id));
if (age && counted) {
  const hideIfEdited = () => (counted.hidden = age.value !== age.defaultValue);
  age.addEventListener("input", hideIfEdited);
  hideIfEdited();
}

document.addEventListener("keydown", (event) => {
  const search = document.getElementById("search");
  if (event.key === "/" && search && !event.target.matches("input, textarea, select")) {
    event.preventDefault();
    search.focus();
  }
});

// The editor's draft has served once its job's page opens.
if (document.getElementById("state") && sessionStorage.getItem("sent")) {
  sessionStorage.removeItem(sessionStorage.getItem("sent"));
  sessionStorage.removeItem("sent");
}

// Counting what the kernels do takes seconds, so an op's page comes first and its counts follow.
const asked = new Set();
async function fetchCounts() {
  const link = document.getElementById("count");
  if (!link || asked.has(link.href)) return;
  const href = link.href;
  asked.add(href);
  const html = await fetch(href, { headers: { Accept: "text/html" } }).then((reply) => reply.text()).catch(() => "");
  const fresh = new DOMParser().parseFromString(html, "text/html").getElementById("profile");
  if (fresh && document.getElementById("count")?.href === href) document.getElementById("profile").replaceWith(fresh);
}
if (document.getElementById("count")) {
  new MutationObserver(fetchCounts).observe(document.getElementById("count"), { attributes: true });
  fetchCounts();
}
