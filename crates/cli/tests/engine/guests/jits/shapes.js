// Functions that get hot, meet a new kind of argument, and are compiled again. The size is argv[2].
let sum = 0;
for (let round = 0; round < Number(process.argv[2]); round++) {
    const step = new Function("point", `return (point.x * ${round + 3} + point.y) % 1009`);
    for (let i = 0; i < 20000; i++) sum += step(i < 15000 ? { x: i, y: round } : { y: i, z: 0, x: round });
}
console.log(sum);
