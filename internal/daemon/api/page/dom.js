// Text reaches the page only as text nodes; the content security policy forbids markup from strings.

export const byId = (id) => document.getElementById(id);

// Spells out control, invisible and direction-changing characters, so that text cannot disguise itself.
export function plain(text) {
  return String(text).replace(/(?! )[\p{C}\p{Z}\p{Default_Ignorable_Code_Point}]/gu, (char) =>
    ({ "\n": "\\n", "\t": "\\t", "\r": "\\r" })[char] ?? `\\u{${char.codePointAt(0).toString(16)}}`);
}

// Makes an element from "tag.class.class". Children that are false, null or empty are left out.
export function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat()) {
    if (child) element.append(child instanceof Node ? child : plain(child));
  }
  return element;
}

// Makes one line that may be cut short, with the whole text as its tooltip.
export function clipped(selector, text) {
  return Object.assign(make(`${selector}.clip`, text), { title: plain(text) });
}

export function button(selector, label, description, onclick) {
  return Object.assign(make(`button${selector}`, label), { type: "button", ariaLabel: plain(description), onclick });
}

// Shows items in list. A row whose item is unchanged is left alone, and so keeps its focus and selection.
export function fill(list, items, render) {
  const old = new Map([...list.children].map((row) => [row.shows, row]));
  const rows = items.map((item) => {
    const shows = JSON.stringify(item);
    const row = old.get(shows) ?? Object.assign(render(item), { shows });
    old.delete(shows);
    return row;
  });
  const focused = [...list.children].findIndex((row) => row.contains(document.activeElement));
  const kept = new Set(rows);
  for (const row of [...list.children]) if (!kept.has(row)) row.remove();
  rows.forEach((row, i) => list.children[i] === row || list.insertBefore(row, list.children[i] ?? null));
  if (rows[focused] && !list.contains(document.activeElement)) Object.assign(rows[focused], { tabIndex: -1 }).focus({ preventScroll: true });
}

export const commandLine = (words) =>
  words.map((word) => (/^[^\s"'\\]+$/.test(word) ? word : JSON.stringify(word))).join(" ");

// One word may be a title, as npm gives itself.
export const lineage = ({ command, parents }) =>
  [command, ...parents].map((words) => (words.length === 1 ? words[0] : commandLine(words))).join(", from ");

// A sandbox with no name goes by its command, of which both ends are kept: workers differ at the end.
export function nameOf({ id, name, project, command }) {
  return name || commandLine(command).replace(/^(.{24}).{2,}(.{24})$/su, "$1…$2") || project || id;
}

export const target = ({ host, port }) =>
  !port ? host : host.includes(":") ? `[${host}]:${port}` : `${host}:${port}`;

export const number = (value) => value.toLocaleString("en");

let toastTimer;
let failedAt = 0;

export function toast(text, failed = false) {
  if (failed) failedAt = Date.now();
  else if (Date.now() < failedAt + 1500) return; // news of an earlier success must not hide it
  const box = byId("toast");
  box.textContent = plain(text);
  box.className = failed ? "failed" : "";
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => box.replaceChildren(), failed ? 15000 : 4000);
}
