// Nearly all the work is in the inner loop.
function equalPairs(values) {
  let pairs = 0;
  for (let i = 0; i < values.length; i++)
    for (let j = 0; j < i; j++)
      if (values[i] === values[j]) pairs++;
  return pairs;
}

console.log(equalPairs(Int32Array.from({ length: 20000 }, (_, i) => i % 1000)));
