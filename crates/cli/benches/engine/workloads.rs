//! Long runs of compiled code. Each takes under a second natively, on input made from a fixed seed.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::hash::{BuildHasherDefault, DefaultHasher};
use std::hint::black_box;
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::process::Command;

use fastrand::Rng;

const SEED: u64 = 1;

pub struct Workload {
    pub name: &'static str,
    /// Run in the folder that `write_inputs` filled.
    pub command: Vec<String>,
    /// The most CPU time that it may take against native, if it has a target of its own.
    pub target: Option<f64>,
}

impl Workload {
    pub fn new(name: &'static str, target: Option<f64>, command: &[&str]) -> Self {
        Self { name, target, command: command.iter().map(|&word| word.into()).collect() }
    }
}

/// A workload that is compiled into the benchmark, and returns a checksum.
type Kernel = fn(&mut Rng) -> u64;

const KERNELS: [(&str, Kernel); 5] = [
    ("quicksort", quicksort),
    ("hash-map", hash_map),
    ("recursion", recursion),
    ("allocator", allocator),
    ("matrix", matrix),
];

pub fn all() -> io::Result<Vec<Workload>> {
    // `python3` may be a shell script that finds the real one.
    let python = Command::new("python3").args(["-c", "import sys; print(sys.executable)"]).output();
    let python =
        python.map_or("python3".into(), |run| String::from_utf8_lossy(&run.stdout).into_owned());
    let mut all = vec![
        Workload::new("gzip", Some(1.1), &["gzip", "-nc", "words.txt"]),
        Workload::new("sort", None, &["sort", "--parallel=1", "-k2", "words.txt"]),
        Workload::new("gcc", None, &["gcc", "-O2", "-S", "-o", "-", "functions.c"]),
        Workload::new("python", Some(1.9), &[python.trim(), "job.py", "words.txt"]),
    ];
    let this = std::env::current_exe()?;
    let this = this.to_string_lossy();
    all.extend(KERNELS.map(|(name, _)| Workload::new(name, None, &[&this, "--kernel", name])));
    Ok(all)
}

pub fn run_kernel(name: &str) -> Option<u64> {
    let (_, kernel) = KERNELS.iter().find(|(known, _)| *known == name)?;
    Some(kernel(&mut Rng::with_seed(SEED)))
}

/// Streams, since a child's peak memory starts at that of the process that spawned it.
pub fn write_inputs(folder: &Path) -> io::Result<()> {
    let mut random = Rng::with_seed(SEED);
    let mut words = BufWriter::new(File::create(folder.join("words.txt"))?);
    for index in 1..=2_000_000 {
        // Low ranks are common, as in prose; a rank always spells the same word.
        let mut spelling = Rng::with_seed(20_000f64.powf(random.f64()) as u64);
        let word: String = (0..spelling.u8(2..9)).map(|_| spelling.lowercase()).collect();
        write!(words, "{word}{}", if index % 5 == 0 { '\n' } else { ' ' })?;
    }
    words.flush()?;

    let mut source = BufWriter::new(File::create(folder.join("functions.c"))?);
    for function in 0..40 {
        writeln!(source, "long f{function}(long *v, long n) {{ long a = 1, b = 2, c = 3;")?;
        for _ in 0..8 {
            let mut name = || ["a", "b", "c"][random.usize(..3)];
            let (x, y, k) = (name(), name(), random.u8(2..));
            let statement = match random.u8(..4) {
                0 => format!("for (long i = 0; i < n; i++) {x} += v[i] * {y} + {k};"),
                1 => format!("if ({x} > v[{k}]) {y} ^= {x} / {k}; else v[{y} & 7] = {x};"),
                2 => format!(
                    "switch ({x} & 3) {{ case 0: {y} += {k}; case 1: {x} *= n; break; default: v[n]--; }}"
                ),
                _ => {
                    format!("while ({x} > {k}) {x} = f{}(v + 1, {y}) >> 1;", random.u8(..=function))
                }
            };
            writeln!(source, "{statement}")?;
        }
        writeln!(source, "return a + b * c; }}")?;
    }
    source.flush()?;
    fs::write(folder.join("job.py"), include_str!("jobs/job.py"))
}

fn quicksort(random: &mut Rng) -> u64 {
    let median = |_| {
        let mut pairs: Vec<_> =
            (0..500_000).map(|_| (random.u32(..1000), random.u32(..))).collect();
        pairs.sort_unstable();
        u64::from(pairs[pairs.len() / 2].1)
    };
    (0..16).map(median).sum()
}

fn hash_map(random: &mut Rng) -> u64 {
    let mut map = HashMap::<u64, u64, BuildHasherDefault<DefaultHasher>>::default();
    for _ in 0..8_000_000 {
        *map.entry(random.u64(..100_000)).or_default() += 1;
        map.remove(&random.u64(..200_000));
    }
    map.values().sum()
}

fn recursion(_: &mut Rng) -> u64 {
    #[inline(never)]
    fn fibonacci(n: u64) -> u64 {
        if n < 2 { n } else { black_box(fibonacci(n - 1) + fibonacci(n - 2)) }
    }
    fibonacci(black_box(40))
}

fn allocator(random: &mut Rng) -> u64 {
    let mut live = BTreeMap::new();
    for _ in 0..4_000_000 {
        live.insert(random.u16(..2000), vec![1u8; random.usize(1..600)]);
    }
    live.values().map(|block| block.len() as u64).sum()
}

fn matrix(random: &mut Rng) -> u64 {
    const N: usize = 256;
    let mut fill = || (0..N * N).map(|_| random.f64()).collect::<Vec<_>>();
    let (left, right, mut product) = (fill(), fill(), fill());
    for _ in 0..160 {
        for (sums, factors) in product.chunks_mut(N).zip(left.chunks(N)) {
            for (factor, row) in factors.iter().zip(right.chunks(N)) {
                sums.iter_mut().zip(row).for_each(|(sum, x)| *sum += factor * x);
            }
        }
    }
    product.iter().sum::<f64>().to_bits()
}
