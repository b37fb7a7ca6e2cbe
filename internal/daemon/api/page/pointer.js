// @ts-check
// A click counts only on a control that the user aimed at. The layout keeps controls still.
// Where one appears or moves all the same, it takes no click until the user can have seen that.

import { toast } from "./dom.js";

/** How long a control that has just appeared takes no click or key, in milliseconds. */
export const settleTime = 500;
const settleTimeAfterMove = 1000;
/** A hand at rest moves the pointer by fewer pixels than this. */
const tremor = 8;
const controls = "main :is(button, label)";

/** @type {{x: number, y: number} | null} Where the pointer is. A finger is nowhere. */
let pointer = null;
/** @type {{control: HTMLElement, top: number} | null} What the user brought the pointer to. */
let aim = null;
/** @type {{control: HTMLElement, x: number, y: number} | null} What came to the pointer by itself. */
let intruder = null;
/** @type {WeakMap<Element, {place: string, timer: number}>} */
const seen = new WeakMap();
let hasChanged = false;

export const isAiming = () => aim !== null;

/**
 * Says whether taking the element away could move what the user is pointing at.
 * @param {Element} element
 */
export function holdsPlace(element) {
  const { top, left, right } = element.getBoundingClientRect();
  if (!pointer) return matchMedia("(hover: none)").matches && top < innerHeight;
  const couldScroll = aim !== null && scrollY > 0; // as a page does that gets shorter
  return couldScroll || (top <= pointer.y && left <= pointer.x && pointer.x <= right);
}

/** @param {EventTarget | null} target */
const controlOf = (target) => (target instanceof Element ? /** @type {HTMLElement | null} */ (target.closest(controls)) : null);

const controlUnderPointer = () => pointer && controlOf(document.elementFromPoint(pointer.x, pointer.y));

/**
 * Returns where the layout has put an element, however far anything is scrolled.
 * @param {Element | null} element
 * @returns {string}
 */
const placeOf = (element) =>
  element instanceof HTMLElement ? `${element.offsetLeft},${element.offsetTop} ${placeOf(element.offsetParent)}` : "";

/** @param {HTMLElement | null} control */
function setIntruder(control) {
  intruder?.control.classList.remove("unaimed");
  intruder = control && pointer && { control, ...pointer };
  intruder?.control.classList.add("unaimed");
}

function reviewChanges() {
  if (!hasChanged) return;
  hasChanged = false;
  const places = [...document.querySelectorAll(controls)].map((control) => ({ control, place: placeOf(control) }));
  for (const { control, place } of places) {
    const before = seen.get(control);
    if (before?.place === place) continue;
    clearTimeout(before?.timer);
    const timer = setTimeout(() => control.classList.remove("held"), before ? settleTimeAfterMove : settleTime);
    seen.set(control, { place, timer });
    // In a narrow window, questions push the panels down. Scrolling as far keeps the aim.
    if (control === aim?.control && aim.control.offsetParent) scrollBy(0, control.getBoundingClientRect().top - aim.top);
    else control.classList.add("held");
  }
  const control = controlUnderPointer();
  if (control === (aim ?? intruder)?.control) return;
  aim = null;
  setIntruder(control);
}

function takeAim() {
  const control = controlUnderPointer();
  if (pointer && control === intruder?.control && Math.hypot(pointer.x - intruder.x, pointer.y - intruder.y) < tremor) return;
  setIntruder(null);
  aim = control && { control, top: control.getBoundingClientRect().top };
}

/** @param {PointerEvent} event */
function followPointer(event) {
  reviewChanges();
  pointer = event.pointerType === "touch" || event.type === "pointerleave" ? null : { x: event.clientX, y: event.clientY };
  takeAim();
}

/** @param {MouseEvent} event */
function screenClick(event) {
  const control = controlOf(event.target);
  const isByKey = event.detail === 0;
  if (!control || isByKey) return;
  reviewChanges();
  const isRepeat = event.detail > 1 && control.matches("button");
  if (!isRepeat && !control.matches(".held, .unaimed")) return;
  event.preventDefault();
  event.stopPropagation();
  if (!isRepeat) toast("Nothing was done: that button has only just got there. Point at it and click again.", true);
}

function noteChange() {
  if (!hasChanged) requestAnimationFrame(reviewChanges);
  hasChanged = true;
}

new MutationObserver(noteChange).observe(document.body, { subtree: true, childList: true, attributeFilter: ["hidden", "data-state"] });
addEventListener("resize", noteChange);
addEventListener("pointermove", followPointer);
addEventListener("pointerdown", followPointer);
document.documentElement.addEventListener("pointerleave", followPointer);
addEventListener("scroll", () => { reviewChanges(); takeAim(); }, { capture: true });
addEventListener("click", screenClick, { capture: true });
