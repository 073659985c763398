//! The rows of the benchmark: pairs of ways to do one job, and stock programs.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::inputs;
use crate::measure::{Result, output};

/// Where the programs run. It keeps them and their inputs between runs.
const FOLDER: &str = concat!(env!("CARGO_TARGET_TMPDIR"), "/estimate");

/// The environment that `--repeatable` gives a command.
const ENVIRONMENT: [(&str, &str); 5] = [
    ("PATH", "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"),
    ("LANG", "C.UTF-8"),
    ("TZ", "UTC"),
    ("PYTHONHASHSEED", "0"),
    ("PERL_HASH_SEED", "0"),
];

macro_rules! files {
    ($($name:literal),*) => { [$(($name, include_str!(concat!("pairs/", $name)))),*] };
}

const SHARED: [(&str, &str); 2] = files!("pairs.h", "main.c");
const KINDS: [(&str, &str); 6] =
    files!("memory.c", "chains.c", "instructions.c", "control.c", "library.c", "equal.c");

const PERL: &str = r#"$n{lc $_}++ for /\w+/g; END { print "$_ $n{$_}\n" for sort keys %n }"#;
const PYTHON: &str = "
import collections, heapq
follows = collections.defaultdict(collections.Counter)
for line in open('text-500k'):
    words = line.split()
    for word, after in zip(words, words[1:]):
        follows[word][after] += 1
print(heapq.nlargest(20, ((n, a, b) for a in follows for b, n in follows[a].items())))";
const SQL: &str = "
create table sale(id integer primary key, shop, amount);
with recursive n(i) as (select 1 union all select i + 1 from n where i < 50000)
insert into sale select i, 'shop ' || (i * 7919 % 1009), i * 104729 % 9973 from n;
create index by_shop on sale(shop);
select shop, sum(amount) as total from sale group by shop order by total desc, shop limit 5;";
const AWK: &str =
    "{ for (i = 1; i <= NF; i++) n[$i] += i } END { for (w in n) s += n[w]; print s }";
const SEMIPRIME: &str = "100000000000034700000000001147";
const JQ: &str = "group_by(.shop) | map({shop: .[0].shop, total: map(.amount) | add}) | max";

/// Name, Debian package, and the command in `/usr/bin`. The rows go to the two halves in turn.
const STOCK: [(&str, &str, &[&str]); 24] = [
    ("gzip", "gzip", &["gzip", "-nc", "text-2000k"]),
    ("bzip2", "bzip2", &["bzip2", "-c", "text-1000k"]),
    ("xz", "xz-utils", &["xz", "-T1", "-2", "-c", "text-500k"]),
    ("zstd", "zstd", &["zstd", "--single-thread", "--no-asyncio", "-5", "-c", "text-4000k"]),
    ("gunzip", "gzip", &["gzip", "-t", "text.gz"]),
    ("bunzip2", "bzip2", &["bzip2", "-t", "text.bz2"]),
    ("unxz", "xz-utils", &["xz", "-T1", "-t", "text.xz"]),
    ("sort", "coreutils", &["sort", "--parallel=1", "-k2", "text-4000k"]),
    ("mawk", "mawk", &["mawk", AWK, "text-4000k"]),
    ("sed", "sed", &["sed", "-E", r"s/([a-z]+) ([0-9]+)/\2 \1/g", "text-2000k"]),
    ("grep", "grep", &["grep", "-cE", "[a-h][a-z]+ [a-z]{2,5} [0-9]+,", "text-4000k"]),
    ("diff3", "diffutils", &["diff3", "mine", "old", "yours"]),
    ("perl", "perl-base", &["perl", "-ne", PERL, "text-1000k"]),
    ("python3", "python3", &["python3", "-S", "-c", PYTHON]),
    ("sqlite3", "sqlite3", &["sqlite3", ":memory:", SQL]),
    ("jq", "jq", &["jq", "-c", JQ, "sales.json"]),
    ("cc1", "gcc", &["gcc", "-O2", "-S", "-o", "-", "unit.c"]),
    ("as", "binutils", &["as", "-o", "/dev/null", "unit.s"]),
    ("bc", "bc", &["bc", "-lq", "pi.bc"]),
    ("factor", "coreutils", &["factor", SEMIPRIME]),
    ("sha256sum", "coreutils", &["sha256sum", "text-16000k"]),
    ("b2sum", "coreutils", &["b2sum", "text-16000k", "text-16000k", "text-16000k"]),
    ("git", "git", &["git", "hash-object", "--no-filters", "text-16000k", "text-16000k"]),
    ("wc", "coreutils", &["wc", "text-16000k"]),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Half {
    Tuning,
    HeldOut,
}

impl Half {
    pub const BOTH: [Self; 2] = [Self::Tuning, Self::HeldOut];

    pub fn name(self) -> &'static str {
        match self {
            Self::Tuning => "tuning",
            Self::HeldOut => "held-out",
        }
    }
}

pub struct Row {
    pub name: String,
    pub kind: String,
    pub half: Half,
    /// One for a stock program, and two for a pair.
    pub commands: Vec<Vec<String>>,
    /// Changes with the row's source or input, so that an outdated time is not used.
    pub version: u64,
    package: Option<&'static str>,
}

impl Row {
    pub fn is_stock(&self) -> bool {
        self.package.is_some()
    }

    pub fn sets_scale(&self) -> bool {
        self.is_stock() && self.half == Half::Tuning
    }
}

pub fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

/// Builds the pairs, and lists them and the stock programs.
pub fn all() -> Result<Vec<Row>> {
    let folder = Path::new(FOLDER);
    fs::create_dir_all(folder)?;
    // A change to one pair moves the code of others, and with it their times.
    let version = digest((SHARED, KINDS));
    unless_current("pairs.version", version, || {
        let mut command = vec!["cc", "-O2", "-o", "pairs"];
        for (name, text) in SHARED.into_iter().chain(KINDS) {
            fs::write(folder.join(name), text)?;
            command.extend(name.ends_with(".c").then_some(name));
        }
        command.push("-lm");
        output(folder, &command).map_err(|error| format!("{error} (Debian's package gcc)"))?;
        Ok(())
    })?;

    let mut rows = Vec::new();
    let list = output(folder, &[&format!("{FOLDER}/pairs")])?;
    for (file, _) in KINDS {
        let kind = file.trim_end_matches(".c");
        let names = list.lines().filter_map(|line| line.strip_prefix(kind)?.strip_prefix(' '));
        for (name, half) in names.zip(Half::BOTH.into_iter().cycle()) {
            let command = |variant| ["./pairs", name, variant].map(String::from).to_vec();
            rows.push(Row {
                name: name.into(),
                kind: kind.into(),
                half,
                commands: vec![command("first"), command("second")],
                version,
                package: None,
            });
        }
    }
    for ((name, package, words), half) in STOCK.into_iter().zip(Half::BOTH.into_iter().cycle()) {
        let mut command: Vec<String> = words.iter().map(|&word| word.into()).collect();
        command[0].insert_str(0, "/usr/bin/");
        rows.push(Row {
            name: name.into(),
            kind: "stock".into(),
            half,
            commands: vec![command],
            version: digest((inputs::SOURCE, words)),
            package: Some(package),
        });
    }
    Ok(rows)
}

/// Checks that the stock programs are installed, and writes their inputs.
pub fn prepare(rows: &[Row]) -> Result<()> {
    if !rows.iter().any(Row::is_stock) {
        return Ok(());
    }
    for (_, package, words) in STOCK {
        if !Path::new("/usr/bin").join(words[0]).exists() {
            let program = words[0];
            return Err(format!("/usr/bin/{program} is missing; install Debian's {package}").into());
        }
    }
    unless_current("inputs.version", digest(inputs::SOURCE), || inputs::write(Path::new(FOLDER)))
}

fn unless_current(stamp: &str, version: u64, make: impl FnOnce() -> Result<()>) -> Result<()> {
    let (stamp, version) = (Path::new(FOLDER).join(stamp), version.to_string());
    if !fs::read_to_string(&stamp).is_ok_and(|found| found == version) {
        fs::write(&stamp, "")?;
        make()?;
        fs::write(&stamp, version)?;
    }
    Ok(())
}

pub struct Run {
    /// Seconds.
    pub user: f64,
    pub system: f64,
    /// A digest of what it printed.
    pub output: u64,
}

pub fn run(words: &[String]) -> Result<Run> {
    let scratch = tempfile::tempdir()?;
    let (stdout, stderr) = (scratch.path().join("stdout"), scratch.path().join("stderr"));
    let pid = Command::new(&words[0])
        .args(&words[1..])
        .current_dir(FOLDER)
        .env_clear()
        .envs(ENVIRONMENT)
        .stdin(Stdio::null())
        .stdout(File::create(&stdout)?)
        .stderr(File::create(&stderr)?)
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
        let errors = fs::read_to_string(stderr)?;
        return Err(format!("{words:?} ended with wait status {status:#x}\n{errors}").into());
    }
    let [user, system] =
        [usage.ru_utime, usage.ru_stime].map(|time| time.tv_sec as f64 + time.tv_usec as f64 / 1e6);
    Ok(Run { user, system, output: digest(fs::read(stdout)?) })
}
