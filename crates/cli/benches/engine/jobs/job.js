// Calls, objects, maps, sorting and strings, for about a second.
const depth = (tree) => (tree ? 1 + Math.max(depth(tree.left), depth(tree.right)) : 0);
const grow = (levels) => (levels ? { left: grow(levels - 1), right: grow(levels - 1) } : null);

let seed = 1;
const random = () => (seed = (seed * 48271) % 2147483647);

let sum = 0;
for (let round = 0; round < 40; round++) {
  sum += depth(grow(16));
  const counts = new Map();
  for (let index = 0; index < 60000; index++) {
    const word = (random() % 5000).toString(36);
    counts.set(word, (counts.get(word) ?? 0) + 1);
  }
  const numbers = Array.from({ length: 40000 }, random).sort((a, b) => a - b);
  sum += counts.size + (numbers[100] % 7);
}
console.log(sum);
