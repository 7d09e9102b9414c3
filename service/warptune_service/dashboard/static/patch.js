// Makes the page match a fresh copy of itself, in place. What did not change stays the same DOM node, and so keeps
// its focus, typed text, scroll position and any click that is under way.

// Elements match by id or data-key, and the others by kind, in order.
const keyOf = (node) => `${node.nodeName} ${node.getAttribute?.("id") ?? node.getAttribute?.("data-key") ?? ""}`;

function selected(node) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.getRangeAt(0).intersectsNode(node);
}

const inUse = (node) => node.contains(document.activeElement) || selected(node);

// The reader opens a <details>. In an element marked data-own, a script writes all but the data attributes.
function patchAttributes(node, fresh) {
  const served = (name) => name !== "open" && (name.startsWith("data-") || !fresh.hasAttribute("data-own"));
  for (const name of node.getAttributeNames().filter(served)) {
    if (!fresh.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) {
    if (served(name) && node.getAttribute(name) !== value) node.setAttribute(name, value);
  }
}

// Returns false if something was left as it was, because `isHeld` said so.
export function patch(node, fresh, isHeld = inUse) {
  if (node.nodeType !== Node.ELEMENT_NODE) {
    if (node.nodeValue === fresh.nodeValue) return true;
    if (isHeld(node)) return false;
    node.nodeValue = fresh.nodeValue;
    return true;
  }
  patchAttributes(node, fresh);
  if (fresh.hasAttribute("data-own")) return true;

  const unmatched = new Map([...node.childNodes].map((child) => [keyOf(child), []]));
  for (const child of node.childNodes) unmatched.get(keyOf(child)).push(child);
  const pairs = [...fresh.childNodes].map((child) => [unmatched.get(keyOf(child))?.shift(), child]);
  let whole = true;
  for (const gone of [...unmatched.values()].flat()) {
    if (isHeld(gone)) whole = false;
    else gone.remove();
  }
  let previous = null;
  const follows = (a, b) => b.compareDocumentPosition(a) & Node.DOCUMENT_POSITION_FOLLOWING;
  for (const [at, [old, child]] of pairs.entries()) {
    if (old && !patch(old, child, isHeld)) whole = false;
    if (!old) previous ? previous.after(child) : node.prepend(child);
    else if (previous && follows(previous, old)) {
      // Moving a node would drop its focus, so one that is in use stays, and the others move around it.
      if (inUse(old)) old.before(...pairs.slice(0, at).map(([a, b]) => a ?? b).filter((other) => follows(other, old)));
      else previous.after(old);
    }
    previous = old ?? child;
  }
  return whole;
}
