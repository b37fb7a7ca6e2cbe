// @ts-check
// The browser's notifications, for questions that come while the user looks elsewhere.

import { byId, toast } from "./dom.js";

const choiceKey = "egressbox.notify.v1";
const maxShown = 5;
const toggle = /** @type {HTMLInputElement} */ (byId("notify"));
const isOffered = isSecureContext && "Notification" in window;

/** @type {Map<string, Notification>} */
const shown = new Map();

const isWanted = () => isOffered && Notification.permission === "granted" && localStorage.getItem(choiceKey) !== null;

/**
 * @param {string} id The question's. Two tabs that give the same one show one notification.
 * @param {string} text
 * @param {() => void} reveal
 */
export function notify(id, text, reveal) {
  if (!isWanted() || document.hasFocus() || shown.size >= maxShown) return;
  try {
    const notification = new Notification("egressbox", { body: text, tag: id, requireInteraction: true });
    notification.onclick = () => { focus(); reveal(); };
    notification.onclose = () => shown.delete(id);
    shown.set(id, notification);
  } catch {
    choose(false); // phones grant the permission, and then want a service worker
    toast("This browser cannot show notifications for a page.", true);
  }
}

/** @param {string} id */
export function withdrawNotification(id) {
  shown.get(id)?.close();
  shown.delete(id);
}

/** @param {boolean} wanted */
function choose(wanted) {
  if (wanted) localStorage.setItem(choiceKey, "on");
  else localStorage.removeItem(choiceKey);
  showChoice();
}

function showChoice() {
  toggle.checked = isWanted();
}

toggle.addEventListener("change", async () => {
  const isRefused = toggle.checked && (await Notification.requestPermission()) !== "granted";
  if (isRefused) toast("The browser blocks notifications from this page. Allow them in its site settings.", true);
  choose(toggle.checked && !isRefused);
});
addEventListener("storage", showChoice);
addEventListener("pagehide", () => [...shown.keys()].forEach(withdrawNotification));
toggle.closest("label")?.toggleAttribute("hidden", !isOffered);
showChoice();
