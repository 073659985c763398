//! Builds guest programs, and runs them natively, under `hwtally stat` and under the stepper.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;
use std::{io, thread};

use serde_json::Value;
use tempfile::TempDir;

use super::stepper::{self, Steps};
use super::{Counts, Skip, known};

const PATIENCE: Duration = Duration::from_secs(180);
const FREESTANDING: &str =
    "-nostdlib -static -ffreestanding -fno-pie -no-pie -fno-stack-protector -fcf-protection=none";

pub fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/engine/guests").join(name)
}

fn scratch() -> TempDir {
    TempDir::new_in(env!("CARGO_TARGET_TMPDIR")).expect("a temporary folder")
}

/// Where there is no compiler, as in `scripts/x86-guest`, the programs of an earlier run serve.
/// Both runs name a folder for them in `HWTALLY_TEST_PROGRAMS`.
fn compile(source: &Path, flags: &str, program: &Path) -> Result<(), String> {
    let Some(folder) = std::env::var_os("HWTALLY_TEST_PROGRAMS") else {
        return cc(source, flags, program);
    };
    let kept = Path::new(&folder).join(hash((fs::read(source).unwrap(), flags)));
    if !kept.exists() {
        cc(source, flags, &kept)?;
    }
    fs::hard_link(kept, program).map_err(|error| error.to_string())
}

fn hash(content: impl Hash) -> String {
    format!("{:016x}", BuildHasherDefault::<DefaultHasher>::default().hash_one(content))
}

fn cc(source: &Path, flags: &str, program: &Path) -> Result<(), String> {
    let mut cc = Command::new("cc");
    cc.arg("-O1").arg(source).args(flags.split_whitespace()).arg("-o").arg(program);
    let output = cc.output().expect("cc runs");
    let complaint = || String::from_utf8_lossy(&output.stderr).into_owned();
    output.status.success().then_some(()).ok_or_else(complaint)
}

/// The program built from `guests/{name}.c`, once for all its cases.
pub fn freestanding(name: &str) -> PathBuf {
    static BUILT: Mutex<BTreeMap<String, Arc<OnceLock<PathBuf>>>> = Mutex::new(BTreeMap::new());
    let slot = BUILT.lock().unwrap().entry(name.into()).or_default().clone();
    let build = || {
        // Named for its content and never replaced, as another test process may be running it.
        let folder = scratch();
        let fresh = folder.path().join(name);
        compile(&source(&format!("{name}.c")), FREESTANDING, &fresh)
            .unwrap_or_else(|e| panic!("{e}"));
        let hash = hash(fs::read(&fresh).unwrap());
        let program = folder.path().with_file_name(format!("{name}-{hash}"));
        if let Err(error) = fs::hard_link(&fresh, &program) {
            assert_eq!(error.kind(), io::ErrorKind::AlreadyExists);
        }
        program
    };
    slot.get_or_init(build).clone()
}

/// A command, with a working folder of its own and a fixed environment.
pub struct Guest {
    folder: TempDir,
    command: Vec<OsString>,
    /// A command that runs the rest, `hwtally` included. It is neither counted nor stepped.
    launcher: Vec<OsString>,
    environment: Vec<(&'static str, &'static str)>,
    aslr: bool,
}

/// How a run looked from outside.
#[derive(Debug)]
pub struct Outcome {
    pub status: i32,
    pub output: String,
    /// Instructions that the guest says depended on timing or on its arguments.
    pub variable: u64,
    errors: String,
}

/// A run under `hwtally stat`.
pub struct Counted {
    pub outcome: Outcome,
    pub report: Value,
}

impl Guest {
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Guest {
            folder: scratch(),
            command: vec![program.as_ref().into()],
            launcher: Vec::new(),
            // glibc takes another path where the kernel accepts rseq than where the engine refuses it.
            environment: vec![("GLIBC_TUNABLES", "glibc.pthread.rseq=0")],
            aslr: true,
        }
    }

    pub fn case(file: &str, case: &str) -> Self {
        Guest::new(freestanding(file)).arg(case)
    }

    /// `./program`, built from a file.
    pub fn build(source: &Path, flags: &str) -> Result<Self, String> {
        let guest = Guest::new("./program");
        compile(source, flags, &guest.path("program"))?;
        Ok(guest)
    }

    /// `./program`, built from assembly.
    pub fn assemble(text: &str, flags: &str) -> Self {
        let folder = scratch();
        let source = folder.path().join("program.s");
        fs::write(&source, text).unwrap();
        Guest::build(&source, &format!("-nostdlib {flags}")).unwrap_or_else(|e| panic!("{e}"))
    }

    pub fn arg(mut self, argument: impl AsRef<OsStr>) -> Self {
        self.command.push(argument.as_ref().into());
        self
    }

    pub fn env(mut self, name: &'static str, value: &'static str) -> Self {
        self.environment.push((name, value));
        self
    }

    /// For the C library, whose count changes when a string happens to lie at the end of a page.
    pub fn without_aslr(mut self) -> Self {
        self.aslr = false;
        self
    }

    /// Makes the command the arguments of a case, which is counted with it.
    pub fn started_by(mut self, file: &str, case: &str) -> Self {
        self.command.splice(..0, [freestanding(file).into(), case.into()]);
        self
    }

    /// Lets a case of `state.c` restrict the process before anything else starts.
    pub fn restricted(self, case: &str) -> Self {
        self.restricted_by("state", case)
    }

    pub fn restricted_by(self, file: &str, case: &str) -> Self {
        self.restricted_with(file, &[case])
    }

    /// The `words` are a case and its own arguments.
    pub fn restricted_with(mut self, file: &str, words: &[impl AsRef<OsStr>]) -> Self {
        self.launcher = vec![freestanding(file).into()];
        self.launcher.extend(words.iter().map(|word| word.as_ref().into()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn native(&self) -> Outcome {
        self.try_native().expect("the guest starts")
    }

    pub fn try_native(&self) -> io::Result<Outcome> {
        Ok(self.outcome(run(self.prepare(&self.launcher, &[]))?))
    }

    pub fn counted(&self, options: &[&str]) -> Counted {
        let events = known::EVENTS.join(",");
        let mut words = vec![env!("CARGO_BIN_EXE_hwtally"), "stat", "--source", "emulated"];
        words.extend(["--format", "json", "-o", "report.json", "-e", &events]);
        words.extend(options.iter().chain(&["--"]));
        let outcome =
            self.outcome(run(self.prepare(&self.launcher, &words)).expect("hwtally starts"));
        let text = fs::read_to_string(self.path("report.json")).unwrap_or_default();
        let report: Value =
            serde_json::from_str(&text).unwrap_or_else(|e| panic!("no report ({e}): {outcome:?}"));
        assert_eq!(report["exit"], outcome.status, "the status in the report");
        Counted { outcome, report }
    }

    pub fn stepped(&self) -> Result<(Outcome, Steps), Skip> {
        match stepper::step(&mut self.prepare(&[], &[])) {
            Ok(steps) => Ok((self.outcome(steps.status), steps)),
            Err(e) if e.kind() == io::ErrorKind::PermissionDenied => {
                Err(Skip(format!("ptrace is denied: {e}")))
            }
            Err(e) => panic!("the stepper cannot start the guest: {e}"),
        }
    }

    fn prepare(&self, launcher: &[OsString], tool: &[&str]) -> Command {
        let launcher = launcher.iter().map(OsString::as_os_str);
        let command = self.command.iter().map(OsString::as_os_str);
        let mut words = launcher.chain(tool.iter().map(OsStr::new)).chain(command);
        let mut command = Command::new(words.next().unwrap());
        command
            .args(words)
            .current_dir(&self.folder)
            .env_clear()
            .envs(self.environment.iter().copied())
            .process_group(0)
            .stdin(Stdio::null())
            .stdout(File::create(self.path("stdout")).unwrap())
            .stderr(File::create(self.path("stderr")).unwrap());
        // Always set, which makes every run start by fork: glibc's posix_spawn would leave its two
        // private signals ignored.
        let persona = if self.aslr { 0 } else { libc::ADDR_NO_RANDOMIZE };
        // SAFETY: the closure makes plain system calls and allocates nothing.
        unsafe {
            command.pre_exec(move || {
                libc::personality(persona as _);
                // A shell has its background jobs ignore these.
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                libc::signal(libc::SIGQUIT, libc::SIG_DFL);
                Ok(())
            })
        };
        command
    }

    fn outcome(&self, status: i32) -> Outcome {
        let read = |name| fs::read(self.path(name)).unwrap().escape_ascii().to_string();
        let all = read("stdout");
        let (output, variable) = all.split_once("variable ").unwrap_or((&all, "0"));
        Outcome {
            status,
            output: output.into(),
            variable: u64::from_str_radix(variable.trim_end_matches("\\n"), 16).unwrap(),
            errors: read("stderr"),
        }
    }
}

/// Runs a command, and ends its process group if it hangs.
fn run(mut command: Command) -> io::Result<i32> {
    let mut child = command.spawn()?;
    let group = child.id() as libc::pid_t;
    let (finished, watch) = mpsc::channel::<()>();
    let watchdog = thread::spawn(move || {
        // SAFETY: `kill` takes no pointers, and the group is the one that was started above.
        watch.recv_timeout(PATIENCE) == Err(RecvTimeoutError::Timeout)
            && unsafe { libc::kill(-group, libc::SIGKILL) } == 0
    });
    let status = child.wait()?;
    drop(finished);
    assert!(!watchdog.join().unwrap(), "{command:?} hung");
    Ok(status.code().or(status.signal().map(|signal| 128 + signal)).unwrap())
}

impl Outcome {
    pub fn assert_same_as(&self, other: &Outcome) {
        assert_eq!(
            (self.status, &self.output),
            (other.status, &other.output),
            "status and output differ; on standard error: {:?} and {:?}",
            self.errors,
            other.errors
        );
    }
}

impl Counted {
    pub fn count(&self, name: &str) -> u64 {
        exact(&self.report, name)
    }

    pub fn counts(&self, names: &[&'static str]) -> Counts {
        names.iter().map(|&name| (name, self.count(name))).collect()
    }

    /// Whether the engine gave up. If so, it must have said why and kept no number.
    pub fn gave_up(&self) -> bool {
        let gave_up = event(&self.report, "instructions")["status"] == "missing";
        for name in known::EVENTS.iter().filter(|_| gave_up) {
            let event = event(&self.report, name);
            let explained = event["reason"].as_str().is_some_and(|reason| !reason.is_empty());
            assert!(
                explained && event["status"] == "missing" && event["value"].is_null(),
                "{event}"
            );
        }
        gave_up
    }
}

pub fn event<'a>(holder: &'a Value, name: &str) -> &'a Value {
    let mut events = holder["events"].as_array().into_iter().flatten();
    let found = events.find(|event| event["name"] == name);
    found.unwrap_or_else(|| panic!("{name} is not in {holder}"))
}

/// An event of a report, a thread or an interval, which must be the engine's exact count.
pub fn exact(holder: &Value, name: &str) -> u64 {
    with_caveats(holder, name, &[])
}

pub fn with_caveats(holder: &Value, name: &str, caveats: &[&str]) -> u64 {
    let event = event(holder, name);
    let pedigree = [&event["status"], &event["source"], &event["scope"]];
    assert_eq!(pedigree, ["exact", "emulated", "user"], "{event}");
    assert_eq!(event["caveats"], Value::from(caveats), "{event}");
    event["value"].as_u64().expect("a count")
}
