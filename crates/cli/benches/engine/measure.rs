//! Runs a command under one tool, and takes its cost from the kernel.

use std::error::Error;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

pub type Result<T> = std::result::Result<T, Box<dyn Error>>;

const RELEASE: &str = "6e6a1cd";
const RELEASE_PROGRAM: &str =
    concat!(env!("CARGO_TARGET_TMPDIR"), "/release/target/release/hwtally");

/// Builds [`Tool::Release`] from the repository's history, unless that has been done.
pub fn build_release() -> Result<()> {
    if !Path::new(RELEASE_PROGRAM).exists() {
        let folder = concat!(env!("CARGO_TARGET_TMPDIR"), "/release");
        let script = r#"mkdir -p "$1" && git archive "$2" | tar -xC "$1" && cd "$1" &&
            cargo build --release --locked --target-dir target -p hwtally-cli"#;
        let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
        output(&root, &["sh", "-c", script, "sh", folder, RELEASE])?;
    }
    Ok(())
}

/// Runs a command in `folder`, and returns what it prints.
pub fn output(folder: &Path, command: &[&str]) -> Result<String> {
    let run = Command::new(command[0]).args(&command[1..]).current_dir(folder).output();
    let run = run.map_err(|error| format!("cannot start {}: {error}", command[0]))?;
    match run.status.success() {
        true => Ok(String::from_utf8_lossy(&run.stdout).trim().into()),
        false => Err(format!("{command:?}: {}", String::from_utf8_lossy(&run.stderr)).into()),
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Tool {
    Native,
    /// `hwtally stat` with no engine: what the waiting parent process costs.
    Launcher,
    ByFunction,
    Engine,
    /// The same in the first release.
    Release,
    Cachegrind,
    /// The two, with all their models.
    Models,
    CachegrindModels,
    /// The models with the core.
    Estimate,
    /// The two, with call stacks.
    Profile,
    Callgrind,
}

#[derive(Clone, Copy)]
pub struct Cost {
    /// User and system time of all the processes.
    pub seconds: f64,
    /// Peak resident memory of the largest process.
    pub megabytes: f64,
}

impl Tool {
    pub fn has_launcher(self) -> bool {
        matches!(self, Tool::Engine | Tool::Models | Tool::Estimate | Tool::Release)
    }

    fn words(self) -> Vec<&'static str> {
        let (program, arguments) = match self {
            Tool::Native => return Vec::new(),
            Tool::Launcher => {
                (env!("CARGO_BIN_EXE_hwtally"), "stat -o report.json -e task-clock --")
            }
            Tool::ByFunction => (
                env!("CARGO_BIN_EXE_hwtally"),
                "stat --by function --format json -o report.json -e instructions,branches,loads,stores --",
            ),
            Tool::Engine | Tool::Release => (
                if self == Tool::Engine { env!("CARGO_BIN_EXE_hwtally") } else { RELEASE_PROGRAM },
                "stat --source emulated --format json -o report.json -e instructions,branches,loads,stores --",
            ),
            Tool::Cachegrind => (
                "valgrind",
                "--tool=cachegrind --cache-sim=no --branch-sim=no --max-threads=2100 --trace-children=yes --cachegrind-out-file=cachegrind.out",
            ),
            Tool::Models => (
                env!("CARGO_BIN_EXE_hwtally"),
                "stat --source emulated --format json -o report.json -e instructions,branch-misses -dd --",
            ),
            Tool::Estimate => (
                env!("CARGO_BIN_EXE_hwtally"),
                "stat --source emulated --format json -o report.json -e instructions,estimated-cycles --",
            ),
            Tool::Profile => {
                (env!("CARGO_BIN_EXE_hwtally"), "profile --source emulated -o report.json --")
            }
            Tool::Callgrind => (
                "valgrind",
                "--tool=callgrind --trace-children=yes --callgrind-out-file=callgrind.out.%p",
            ),
            Tool::CachegrindModels => (
                "valgrind",
                "--tool=cachegrind --cache-sim=yes --branch-sim=yes --trace-children=yes --cachegrind-out-file=cachegrind.out",
            ),
        };
        [program].into_iter().chain(arguments.split(' ')).collect()
    }
}

/// The least cost under each tool, since a busy machine only ever adds; the runs are interleaved.
/// A run is valid only if its output equals the first one's and the engine's counts are exact.
/// Where Cachegrind fails, its cost is infinite.
pub fn compare(
    tools: &[Tool],
    command: &[String],
    folder: &Path,
    rounds: usize,
) -> Result<Vec<Cost>> {
    let mut costs = vec![Vec::new(); tools.len()];
    let mut expected = None;
    for round in 0..rounds {
        for (&tool, costs) in tools.iter().zip(&mut costs) {
            // These are too slow for every round.
            if round >= 1
                && matches!(
                    tool,
                    Tool::Cachegrind
                        | Tool::Models
                        | Tool::Estimate
                        | Tool::CachegrindModels
                        | Tool::Callgrind
                )
                || round >= 3 && tool == Tool::Release
            {
                continue;
            }
            match run(tool, command, folder) {
                Err(error) if tool == Tool::Cachegrind => {
                    eprintln!("{error}");
                    continue;
                }
                cost => costs.push(cost?),
            }
            let output = digest(&folder.join("stdout"))?;
            if output != *expected.get_or_insert(output) {
                return Err(format!("{command:?} prints something else under {tool:?}").into());
            }
            if matches!(tool, Tool::Engine | Tool::Models | Tool::Estimate | Tool::Profile) {
                require_exact(&folder.join("report.json"))?;
            }
        }
    }
    let best = |costs: &Vec<Cost>| Cost {
        seconds: least(costs.iter().map(|cost| cost.seconds)),
        megabytes: least(costs.iter().map(|cost| cost.megabytes)),
    };
    Ok(costs.iter().map(best).collect())
}

fn run(tool: Tool, command: &[String], folder: &Path) -> Result<Cost> {
    let mut words = tool.words();
    words.extend(command.iter().map(String::as_str));
    let pid = Command::new(words[0])
        .args(&words[1..])
        .current_dir(folder)
        .envs([("LC_ALL", "C"), ("PYTHONHASHSEED", "0")])
        // Cargo sets this, and searching it would pad the native start-up time.
        .env_remove("LD_LIBRARY_PATH")
        .stdin(Stdio::null())
        .stdout(File::create(folder.join("stdout"))?)
        .stderr(File::create(folder.join("stderr"))?)
        .spawn()
        .map_err(|error| format!("cannot start {}: {error}", words[0]))?
        .id();
    let mut status = -1;
    // SAFETY: `rusage` is plain data, and both pointers are valid for writing.
    let usage = unsafe {
        let mut usage: libc::rusage = std::mem::zeroed();
        libc::wait4(pid as libc::pid_t, &mut status, 0, &mut usage);
        usage
    };
    if status != 0 {
        let errors = fs::read_to_string(folder.join("stderr"))?;
        return Err(format!("{words:?} ended with wait status {status:#x}\n{errors}").into());
    }
    let seconds = |time: libc::timeval| time.tv_sec as f64 + time.tv_usec as f64 / 1e6;
    Ok(Cost {
        seconds: seconds(usage.ru_utime) + seconds(usage.ru_stime),
        megabytes: usage.ru_maxrss as f64 * 1024.0 / 1e6,
    })
}

fn require_exact(report: &Path) -> Result<()> {
    let report: serde_json::Value = serde_json::from_slice(&fs::read(report)?)?;
    match &report["events"][0] {
        event if event["status"] == "exact" => Ok(()),
        event => Err(format!("the engine did not count: {event}").into()),
    }
}

fn digest(file: &Path) -> io::Result<u64> {
    let mut hasher = DefaultHasher::new();
    let mut reader = BufReader::new(File::open(file)?);
    while let piece @ [_, ..] = reader.fill_buf()? {
        hasher.write(piece);
        let length = piece.len();
        reader.consume(length);
    }
    Ok(hasher.finish())
}

fn least(values: impl Iterator<Item = f64>) -> f64 {
    values.fold(f64::INFINITY, f64::min)
}
