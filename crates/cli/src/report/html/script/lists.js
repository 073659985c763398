// Small tools for numbers and lists.

/** @param {number} value @param {number} least @param {number} most */
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));

/** @param {number} length */
function indices(length) {
  const all = [];
  for (let index = 0; index < length; index++) all.push(index);
  return all;
}

/**
 * The first of the greatest, in a list that is not empty.
 * @template T
 * @param {T[]} items @param {(item: T) => number} size
 */
function greatest(items, size) {
  let [best, most] = [items[0], -Infinity];
  for (const item of items) {
    const own = size(item);
    if (own > most) [best, most] = [item, own];
  }
  return best;
}

/**
 * A function that does `work` when it is first called, and remembers the result.
 * @template T
 * @param {() => T} work
 */
function once(work) {
  /** @type {T | undefined} */
  let result;
  return () => (result ??= work());
}
