//! The cost of the counting engine, beside native runs, the first release and Cachegrind.
//!
//!     cargo bench -p hwtally-cli --bench engine -- [--models] [--no-peers] [WORD]...
//!     cargo bench -p hwtally-cli --bench engine -- in-process
//!     cargo bench -p hwtally-cli --bench engine -- by-function
//!     cargo bench -p hwtally-cli --bench engine -- stacks
//!
//! `--models` turns on those of both tools, and adds a column for the estimate. Words pick the workloads that have one of them in their name.

mod everyday;
mod functions;
mod in_process;
mod measure;
mod stacks;
mod workloads;

use std::path::Path;
use std::process::ExitCode;

use measure::{Cost, Result, Tool, compare};

const ROUNDS: usize = 11;
const EVERYDAY_ROUNDS: usize = 5;
const START_UP_ROUNDS: usize = 101;

const MEAN_TARGET: f64 = 1.3;
const CACHEGRIND_TARGET: f64 = 10.0;
const MODELS_TARGET: f64 = 10.0;
const MODELS_CACHEGRIND_TARGET: f64 = 3.3;
const ESTIMATE_TARGET: f64 = 13.0;
const START_UP_TARGET: f64 = 5.0;
/// 32 MB and 1 MB a thread; each workload has one.
const MEMORY_TARGET: f64 = 33.0;
const THREAD_KILOBYTES_TARGET: f64 = 64.0;
/// Opened code behind a counter, against the same under `stat`.
const OPENED_TARGET: f64 = 1.1;

struct Row {
    name: &'static str,
    target: Option<f64>,
    /// Native, the engine, then any others: one for each tool.
    costs: Vec<Cost>,
}

impl Row {
    fn slowdown(&self, column: usize) -> f64 {
        self.costs[column].seconds / self.costs[0].seconds
    }
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let arguments: Vec<&str> = arguments.iter().map(String::as_str).collect();
    let result = match arguments[..] {
        ["--kernel", name] => workloads::run_kernel(name)
            .map(|checksum| println!("{checksum}"))
            .ok_or("no such kernel".into()),
        ["--sqlite"] => everyday::sqlite(false),
        ["--sqlite", "counted"] => everyday::sqlite(true),
        ["--start", library] => in_process::time_start(library),
        ["by-function", "--bench"] => functions::benchmark(),
        ["stacks", "--bench"] => stacks::benchmark(),
        ["in-process", "--bench"] => in_process::benchmark(),
        // `cargo test --all-targets` runs this too, unoptimised.
        _ if !arguments.contains(&"--bench") => Ok(()),
        _ => benchmark(&arguments),
    };
    if let Err(error) = &result {
        eprintln!("error: {error}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn benchmark(arguments: &[&str]) -> Result<()> {
    let mut tools = match arguments.contains(&"--models") {
        true => vec![Tool::Native, Tool::Models, Tool::CachegrindModels, Tool::Estimate],
        false => vec![Tool::Native, Tool::Engine, Tool::Cachegrind, Tool::Release],
    };
    let mut words = Vec::new();
    for &argument in arguments {
        match argument {
            "--bench" | "--models" => {}
            "--no-peers" => tools.truncate(2),
            _ if argument.starts_with('-') => {
                return Err(format!("{argument}: the options are --models and --no-peers").into());
            }
            word => words.push(word),
        }
    }
    let wanted = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    let mut workloads = workloads::all()?;
    let mut everyday = if tools[1] == Tool::Engine { everyday::all()? } else { Vec::new() };
    let names: Vec<_> = workloads.iter().chain(&everyday).map(|workload| workload.name).collect();
    let long_runs = workloads.len();
    [&mut workloads, &mut everyday]
        .into_iter()
        .for_each(|all| all.retain(|work| wanted(work.name)));
    if workloads.is_empty() && everyday.is_empty() && !wanted("/bin/true") {
        return Err(
            format!("no such workload; there are {} and /bin/true", names.join(", ")).into()
        );
    }

    let folder = tempfile::tempdir()?;
    let folder: &Path = folder.path();
    workloads::write_inputs(folder)?;
    if !everyday.is_empty() {
        everyday::write_inputs(folder)?;
    }
    if tools.contains(&Tool::Release) {
        measure::build_release()?;
    }
    let nothing = ["/bin/true".to_owned()];
    let launcher = compare(&[Tool::Launcher], &nothing, folder, 1)?[0];

    print_heading(&tools);
    let measure = |name, target, command: &[String], rounds| -> Result<Row> {
        let mut costs = compare(&tools, command, folder, rounds)?;
        // The kernel reports only the largest process, and `hwtally` waits beside it.
        for (_, cost) in tools.iter().zip(&mut costs).filter(|(tool, _)| tool.has_launcher()) {
            cost.megabytes += launcher.megabytes;
        }
        let row = Row { name, target, costs };
        print_row(&row);
        Ok(row)
    };
    let rows = workloads.iter().map(|work| measure(work.name, work.target, &work.command, ROUNDS));
    let rows = rows.collect::<Result<Vec<_>>>()?;
    let start_up =
        wanted("/bin/true").then(|| measure("/bin/true", None, &nothing, START_UP_ROUNDS));
    let others =
        everyday.iter().map(|work| measure(work.name, work.target, &work.command, EVERYDAY_ROUNDS));
    let others = others.collect::<Result<Vec<_>>>()?;
    print_targets(&tools, &rows, start_up.transpose()?, long_runs);
    for (row, work) in others.iter().zip(&everyday) {
        print_own_target(row);
        if row.name == everyday::THREADS {
            let each = (row.costs[1].megabytes - row.costs[0].megabytes) / 2.0;
            at_most("Memory for each thread", each, THREAD_KILOBYTES_TARGET, " KB");
        } else if row.name == everyday::SQLITE {
            let counted = [&work.command[..], &["counted".into()]].concat();
            let inside = compare(&[Tool::Native], &counted, folder, EVERYDAY_ROUNDS)?[0];
            let what = "SQLite behind a counter, against the same under `stat`";
            at_most(what, inside.seconds / row.costs[1].seconds, OPENED_TARGET, "x");
        } else if everyday::CHANGING.contains(&row.name)
            && let Some(release) = tools.iter().position(|&tool| tool == Tool::Release)
        {
            let what = format!("{}, against the first release", row.name);
            at_most(&what, row.slowdown(1) / row.slowdown(release), 1.0, "x");
        }
    }
    Ok(())
}

fn print_heading(tools: &[Tool]) {
    print!("| Workload | Native time | Native memory |");
    for tool in &tools[1..] {
        print!(" {tool:?} time | {tool:?} memory |");
    }
    println!("\n|---|{}", "--:|--:|".repeat(tools.len()));
}

fn print_row(row: &Row) {
    let native = row.costs[0];
    print!("| {} | {:.1} ms | {:.1} MB |", row.name, native.seconds * 1e3, native.megabytes);
    for (column, cost) in row.costs.iter().enumerate().skip(1) {
        let (ratio, more) = (cost.megabytes / native.megabytes, cost.megabytes - native.megabytes);
        print!(" {:.2}x | {ratio:.2}x ({more:+.1} MB) |", row.slowdown(column));
    }
    println!();
}

fn print(what: &str, value: f64, bound: &str, target: f64, unit: &str, met: bool) {
    let verdict = if met { "met" } else { "**missed**" };
    println!("| {what} | {value:.2}{unit} | {bound} {target}{unit} | {verdict} |");
}

fn at_most(what: &str, value: f64, target: f64, unit: &str) {
    print(what, value, "at most", target, unit, value <= target);
}

fn print_own_target(row: &Row) {
    if let Some(target) = row.target {
        at_most(&format!("CPU time of {}", row.name), row.slowdown(1), target, "x");
    }
}

fn print_targets(tools: &[Tool], rows: &[Row], start_up: Option<Row>, all: usize) {
    let mean = |column| {
        (rows.iter().map(|row| row.slowdown(column).ln()).sum::<f64>() / rows.len() as f64).exp()
    };

    println!("\n| Figure | Measured | Target | |\n|---|--:|---|---|");
    let with_models = tools[1] == Tool::Models;
    if !rows.is_empty() {
        let what = format!("CPU time, geometric mean of {} of the {all} workloads", rows.len());
        at_most(&what, mean(1), if with_models { MODELS_TARGET } else { MEAN_TARGET }, "x");
    }
    if !rows.is_empty() && tools.len() > 2 {
        let at_least =
            |what, value, target| print(what, value, "at least", target, "x", value >= target);
        let target = if with_models { MODELS_CACHEGRIND_TARGET } else { CACHEGRIND_TARGET };
        at_least("Speed against Cachegrind", mean(2) / mean(1), target);
        let leads = rows.iter().map(|row| row.slowdown(2) / row.slowdown(1));
        at_least("The same, on the worst workload", leads.fold(f64::INFINITY, f64::min), 1.0);
    }
    if let Some(column) = tools.iter().position(|&tool| tool == Tool::Estimate) {
        at_most("CPU time with the estimate", mean(column), ESTIMATE_TARGET, "x");
    }
    if with_models {
        return;
    }
    if !rows.is_empty() {
        let added = rows.iter().map(|row| row.costs[1].megabytes - row.costs[0].megabytes);
        at_most("Most memory added", added.fold(0.0, f64::max), MEMORY_TARGET, " MB");
    }
    rows.iter().for_each(print_own_target);
    if let Some(row) = start_up {
        at_most("CPU time added to /bin/true", row.slowdown(1) - 1.0, START_UP_TARGET, "x");
    }
}
