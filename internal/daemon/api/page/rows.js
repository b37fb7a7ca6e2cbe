// @ts-check
// A list keeps its order while somebody is in it, so that no row slides into another's place.

/** @param {Element} list */
export const isInUse = (list) => list.matches(":hover, :has(:focus-visible)");

/**
 * Returns the latest rows in the order of those shown. A row that has gone stays, marked, and new ones come last.
 * @template {object} Row
 * @param {Row[]} shown
 * @param {Row[]} latest
 * @param {(row: Row) => string} keyOf
 * @returns {(Row & {gone?: true})[]}
 */
export function keepPlaces(shown, latest, keyOf) {
  const rows = new Map(shown.map((row) => [keyOf(row), /** @type {Row & {gone?: true}} */ ({ ...row, gone: true })]));
  for (const row of latest) rows.set(keyOf(row), row);
  return [...rows.values()];
}
