// Line numbers, the faulty line, the examples and a saved draft, around a plain textarea.

const area = document.getElementById("spec");
const form = area.form;
const gutter = document.getElementById("gutter");
const picker = document.getElementById("example");
const examples = JSON.parse(document.getElementById("examples-data").textContent);
let faulty = Number(area.dataset.line);

function decorate() {
  const count = area.value.split("\n").length;
  gutter.textContent = Array.from({ length: count }, (_, at) => at + 1).join("\n");
  area.rows = Math.min(Math.max(count + 1, 22), 40);
  area.parentElement.classList.toggle("faulty", faulty > 0);
  area.parentElement.style.setProperty("--faulty-line", faulty - 1);
  gutter.scrollTop = area.scrollTop;
}

// What was typed outlives a sign-in, a reload or an error page. Each address has its own draft, in this tab only.
const draft = `draft ${location.search}`;

function saveDraft() {
  sessionStorage.setItem(draft, JSON.stringify([...new FormData(form)]));
  sessionStorage.removeItem("sent");
}

function restoreDraft() {
  const fields = JSON.parse(sessionStorage.getItem(draft));
  sessionStorage.removeItem("sent"); // it was not, or its job's page would have cleared it
  if (!fields || document.getElementById("fault")) return; // a refusal brings the latest text with it
  if (area.value !== area.defaultValue) return; // typed before this script ran
  for (const [name, value] of fields) form.elements[name].value = value;
  document.getElementById("restored").hidden = false;
}

form.addEventListener("input", saveDraft);
form.addEventListener("submit", () => {
  saveDraft();
  sessionStorage.setItem("sent", draft); // see page.js
});
document.getElementById("discard").addEventListener("click", () => {
  sessionStorage.removeItem(draft);
  document.getElementById("restored").hidden = true;
  form.reset();
  decorate();
});

area.addEventListener("scroll", () => (gutter.scrollTop = area.scrollTop));
area.addEventListener("input", () => {
  if (area.value.split("\n").length !== area.defaultValue.split("\n").length) faulty = 0; // the mark would be off
  decorate();
});
area.addEventListener("keydown", (event) => {
  if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) document.getElementById("tune").click();
});

picker.addEventListener("change", () => {
  const untouched = !area.value.trim() || Object.values(examples).includes(area.value);
  if (picker.value && (untouched || confirm("Replace what is in the editor with this example?"))) {
    area.value = examples[picker.value];
    faulty = 0;
    document.getElementById("fault")?.remove();
    saveDraft();
    decorate();
  }
});

restoreDraft();
decorate();
if (faulty) {
  const start = area.value.split("\n", faulty - 1).reduce((sum, line) => sum + line.length + 1, 0);
  area.setSelectionRange(start, start);
  area.focus({ preventScroll: true });
  area.scrollTop = (faulty - 10) * parseFloat(getComputedStyle(area).lineHeight);
} else {
  form.querySelector("[aria-invalid]")?.focus();
}
