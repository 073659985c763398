// Code that V8 optimises, throws away and compiles again; WebAssembly traps; workers and a child.
const { execFileSync } = require('node:child_process');
const { once } = require('node:events');
const { Worker, isMainThread, parentPort, workerData } = require('node:worker_threads');

function churn(seed) {
  const add = (a, b) => a + b;
  let sum = seed;
  for (const step of [1, 0.5, '1']) {
    for (let i = 0; i < 300000; i++) sum = Number(add(sum, step)) % 1000003;
  }
  const words = Array.from({ length: 30000 }, (_, i) => ((i * seed * 7919) % 65521).toString(36));
  return [sum, words.sort().filter((word) => /^[a-f]+\d$/.test(word)).length];
}

// A module with one page of memory and load(address). V8 catches a stray load as SIGSEGV.
const wasm = '0061736d01000000 01060160017f017f 03020100 0503010001 070801046c6f61640000 0a0901070020002802000b';

async function main() {
  const workers = [2, 3].map((seed) => once(new Worker(__filename, { workerData: seed }), 'message'));
  console.log(churn(1), await Promise.all(workers));
  const { instance } = await WebAssembly.instantiate(Buffer.from(wasm.replaceAll(' ', ''), 'hex'));
  console.log(instance.exports.load(0));
  try {
    instance.exports.load(1 << 20);
  } catch (error) {
    console.log(error.message);
  }
  console.log(execFileSync(process.execPath, ['-p', 'process.execPath'], { encoding: 'utf8' }));
}

if (isMainThread) main();
else parentPort.postMessage(churn(workerData));
