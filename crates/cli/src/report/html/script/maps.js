// The number of each cell of a heat map, for the pointer and the arrow keys.

/** @param {HTMLElement} map */
async function showMap(map) {
  /** @type {(number | null)[]} */
  const values = await unpack(map);
  const [columns, rows] = [Number(map.dataset.width), Number(map.dataset.height)];
  /** @param {number} x @param {number} y */
  const describe = (x, y) => {
    const value = values[y * columns + x];
    return `(${x}, ${y}): ${value === null ? `missing: ${map.dataset.missing}` : amount(value, map.dataset.unit)}`;
  };
  /** @param {number} place @param {number} cells */
  const within = (place, cells) => clamp(Math.floor(place), 0, cells - 1);

  for (const image of findAll("img", HTMLImageElement, map)) {
    pictureTips.set(image, (x, y) => {
      const { width, height } = image.getBoundingClientRect();
      return describe(within((x / width) * columns, columns), within((y / height) * rows, rows));
    });
    let [x, y] = [within(columns / 2, columns), within(rows / 2, rows)];
    const cursor = make("span", { className: "cursor" });
    /** @param {number} right @param {number} down @returns {(event: KeyboardEvent) => void} */
    const step =
      (right, down) =>
      ({ shiftKey }) => {
        const stride = shiftKey ? 10 : 1;
        [x, y] = [within(x + right * stride, columns), within(y + down * stride, rows)];
        cursor.style.left = `${image.offsetLeft + ((x + 0.5) / columns) * image.offsetWidth}px`;
        cursor.style.top = `${image.offsetTop + ((y + 0.5) / rows) * image.offsetHeight}px`;
        image.after(cursor);
        const { left, bottom } = cursor.getBoundingClientRect();
        showTip(describe(x, y), left, bottom);
      };
    onKeys(image, {
      ArrowLeft: step(-1, 0),
      ArrowRight: step(1, 0),
      ArrowUp: step(0, -1),
      ArrowDown: step(0, 1),
    });
  }
}
