// Saved results that no machine without a PMU would give, with known answers.

const exact = (name, value, more) => ({
  name,
  value,
  status: "exact",
  source: "hardware",
  scope: "all",
  ...more,
});
const scaled = (name, value, more) => exact(name, value, { status: "scaled", coverage: 0.25, ...more });
const missing = (name, reason) => exact(name, null, { status: "missing", cause: "not-counted", reason });

/** One of four ranks. All run `solve`, two `exchange` and one `write`. */
export function rank(number) {
  const region = (name, cycles, children = []) => {
    const misses =
      name === "solve"
        ? missing("cache-misses", "it never had a counter")
        : scaled("cache-misses", cycles / 10);
    const events = [exact("cycles", cycles), misses];
    return { name, calls: 2, events, exclusive: events, children };
  };
  const within = [number < 2 && region("exchange", 4e9), number === 3 && region("write", 1e9)].filter(
    Boolean,
  );
  const bare = { name: "set-up", calls: 1, events: [], children: [region("read", 5e8)] };
  return {
    format: 1,
    command: ["solver"],
    processes: [{ host: "node", pid: 7, rank: number }],
    events: [exact("cycles", 2e10)],
    regions: [bare, region("solve", 1e10 + number * 1e9, within)],
  };
}

/** The index of each burst, and its height. */
export const BURSTS = new Map(
  Array.from({ length: 10 }, (_, n) => [57 + 113 * n, 1000 * (1 + ((n * 7) % 10))]),
);

/** Two minutes of `-I 100`, in two cgroups. */
export function bursts(length = 1200) {
  const interval = (_, index) => ({
    time: (index + 1) * 1e8,
    elapsed: 1e8,
    events: [
      exact("page-faults", BURSTS.get(index) ?? 0, { source: "kernel" }),
      index >= 300 && index < 400
        ? missing("cycles", "it had no counter then")
        : scaled("cycles", 2e8 + 1e6 * (index % 97)),
      missing("branches", "there is no such counter"),
    ],
  });
  const thread = (tid) => ({
    name: "worker",
    tid,
    events: [tid === 4000001 ? missing("cycles", "it ended too soon") : scaled("cycles", 123456789012 + tid)],
  });
  const inCgroup = (cgroup, cycles) => [
    exact("instructions", 6e9, { cgroup }),
    scaled("cycles", cycles, { cgroup }),
  ];
  return {
    format: 1,
    command: ["server"],
    elapsed: length * 1e8,
    events: [
      ...inCgroup("web.slice", 4e9),
      ...inCgroup("db.slice", 12e9),
      missing("branches", "there is no such counter"),
    ],
    threads: [4000001, 4000002, 4000003].map(thread),
    intervals: Array.from({ length }, interval),
  };
}

/** `main` calls `parse`, `solve` and `print`, which have these samples. `print` has lost its misses. */
export function sampled(samples = [600, 300, 100]) {
  const pedigree = { source: "hardware", scope: "all", caveats: [] };
  const event = (name, period, all) => ({
    name,
    status: "sampled",
    ...pedigree,
    counts: all.map((count) => count * period),
    sampling: { period, samples: all },
  });
  const cycles = event("cycles", 1e6, [0, ...samples]);
  return {
    format: 1,
    command: ["app"],
    events: [
      exact(
        "cycles",
        cycles.counts.reduce((a, b) => a + b),
      ),
      missing("cache-misses", "its buffer was lost"),
    ],
    profile: {
      call_stacks: true,
      runs: 1,
      values: [
        0,
        1,
        { name: "odd", metric: true, formula: "if(a > 4e8, -b / 1e-5, max(a, 2, b)) / a", inputs: [0, 1] },
      ],
      threads: [{ pid: 7, tid: 7, name: "app", program: "/opt/app" }],
      strings: ["/opt/app", "main", "parse", "solve", "print<img src=x onerror=alert(1)>"],
      functions: [1, 2, 3, 4].map((name) => [name, 0]),
      frames: [0, 1, 2, 3].map((index) => [index, null, null, false]),
      stacks: { parent: [null, 0, 0, 0], frame: [0, 1, 2, 3] },
      rows: { thread: [0, 0, 0, 0], stack: [0, 1, 2, 3], calls: [0, 0, 0, 0], flaws: [0, 0, 0, 1] },
      events: [cycles, event("cache-misses", 1000, [0, 50, 900, 0])],
      flaws: [{ event: 1, cause: "not-counted", reason: "its buffer was lost" }],
    },
  };
}

/** Functions and lines as the first release listed them: 220 busy ones, and a light one with 97% of the misses. */
export function listed() {
  const entry = (name, instructions, misses) => {
    const events = [exact("instructions", instructions), exact("cache-misses", misses)];
    return { name, object: "app", events, lines: [{ file: "app.c", line: 9, events }] };
  };
  const busy = Array.from({ length: 220 }, (_, index) => entry(`busy${index}`, 1e6, 1));
  return { format: 1, events: [], functions: [...busy, entry("light", 1, 7113)] };
}
