//! Why some code has no function or no line, and what to do about it.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use hwtally_engine::{Count, Counts};
use hwtally_profile::Detail;

use super::{Code, GONE, Names, Place, Places, runtimes};

/// The most files that one problem names.
const MOST_NAMED: usize = 3;
/// Less than this percentage is not worth a problem, unless it is in a file that the user may have built.
const TRIFLE: f64 = 0.1;

#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Gap<'a> {
    /// Generated code, and the advice for the JITs that ran.
    Unnamed(&'a str),
    Unread(&'a str),
    Stripped,
    HiddenKernel,
    NoLines,
}

impl Gap<'_> {
    fn explain(&self, files: &str, percent: f64, unit: &str) -> String {
        let (cause, lacks, remedy) = match *self {
            Self::Unnamed("") => {
                ("named by no perf map or jitdump file", "function", "have the JIT write one")
            }
            Self::Unnamed(advice) => ("not named by its JIT", "function", advice),
            Self::Unread(cause) => (cause, "function", "keep such a file as it is until the end"),
            Self::Stripped => {
                ("stripped", "function", "keep the symbols, or install debug symbols")
            }
            Self::HiddenKernel => (
                "/proc/kallsyms hides its addresses",
                "function",
                "run as root, or with kernel.kptr_restrict=0 and kernel.perf_event_paranoid=1",
            ),
            Self::NoLines => {
                ("no readable debug information", "line", "build with -g, or install debug symbols")
            }
        };
        let share =
            if percent < TRIFLE { format!("under {TRIFLE}") } else { format!("{percent:.1}") };
        format!("{files}: {cause}, so {share}% of the {unit} have no {lacks}; {remedy}")
    }
}

/// The instructions, or the samples, of one object.
#[derive(Clone, Copy, Default)]
struct Sums {
    all: u64,
    without_function: u64,
    without_line: u64,
}

impl Places {
    /// Why some of the engine's `counts` of the places have no function or no line, and what to do.
    pub fn problems(&self, counts: &[Counts]) -> Vec<String> {
        self.problems_of(counts.iter().map(|counts| counts[Count::Instructions]), "instructions")
    }

    /// The same for `counts` in any `unit`.
    pub fn problems_of(&self, counts: impl IntoIterator<Item = u64>, unit: &str) -> Vec<String> {
        let (mut objects, mut has_python) = (vec![Sums::default(); self.objects.len()], false);
        for (Place { object, code }, count) in self.places.iter().zip(counts) {
            let (has_function, has_line) = match (code, &self.objects[*object].1) {
                (Code::InFile { symbol, line, .. }, _) => {
                    (symbol.is_some_and(|symbol| symbol.is_named()), line.is_some())
                }
                (&Code::Generated { address, moment }, Names::Jit(lineage)) => {
                    let function = self.jits.find(lineage, address, moment);
                    let script = function.as_ref().and_then(|function| function.script.as_ref());
                    has_python |= script.is_some_and(|script| script.ends_with(".py"));
                    (function.is_some(), true)
                }
                (Code::InKernel(_), _) => (true, false),
                _ => (false, false),
            };
            let sums = &mut objects[*object];
            sums.all += count;
            sums.without_function += count * u64::from(!has_function);
            sums.without_line += count * u64::from(!has_line);
        }
        let python = self.python(&objects).filter(|_| !has_python);
        python.into_iter().chain(self.gaps(&objects, unit)).chain(self.faults()).collect()
    }

    /// The paths of the objects that ran.
    fn ran<'a>(&'a self, objects: &[Sums]) -> impl Iterator<Item = &'a str> {
        self.objects.iter().zip(objects).filter(|(_, sums)| sums.all > 0).map(|(it, _)| &*it.0)
    }

    /// Python's functions have next to no code of their own, so they matter only in stacks.
    fn python(&self, objects: &[Sums]) -> Option<String> {
        let advice = self.ran(objects).find_map(runtimes::for_python)?;
        let problem = format!("the interpreter has not named Python's own functions; {advice}");
        (self.detail == Detail::Inlined).then_some(problem)
    }

    fn gaps(&self, objects: &[Sums], unit: &str) -> Vec<String> {
        let all: u64 = objects.iter().map(|sums| sums.all).sum();
        let advice: BTreeSet<_> = self.ran(objects).filter_map(runtimes::for_jit).collect();
        let advice = Vec::from_iter(advice).join(", and ");

        // The counts that each gap concerns, by path.
        let mut gaps = BTreeMap::<Gap, BTreeMap<&str, u64>>::new();
        for ((path, names), sums) in self.objects.iter().zip(objects) {
            let (gap, count) = match names {
                Names::Unread(cause) => (Gap::Unread(cause), sums.without_function),
                Names::Jit(lineage) if sums.all > 0 && !self.jits.has_names(lineage) => {
                    let gap = if is_file(path) { Gap::Unread(GONE) } else { Gap::Unnamed(&advice) };
                    (gap, sums.without_function)
                }
                Names::Kernel(symbols) if symbols.is_empty() => (Gap::HiddenKernel, sums.all),
                // Nothing can be done about the vDSO.
                Names::Symbols(_) if !path.starts_with('/') => continue,
                Names::Symbols(symbols) if symbols.is_stripped() && sums.without_function > 0 => {
                    (Gap::Stripped, sums.without_function)
                }
                Names::Symbols(symbols) if self.detail >= Detail::Lines && !symbols.has_lines() => {
                    (Gap::NoLines, sums.without_line)
                }
                _ => continue,
            };
            if sums.all > 0 {
                *gaps.entry(gap).or_default().entry(path).or_default() += count;
            }
        }
        let problem = |(gap, paths): (Gap, BTreeMap<_, _>)| {
            let percent = 100.0 * paths.values().sum::<u64>() as f64 / all as f64;
            let mut paths = Vec::from_iter(paths);
            paths.sort_by_key(|&(_, count)| Reverse(count));
            let named = paths.iter().take(MOST_NAMED).map(|(path, _)| format!("`{path}`"));
            let more = paths.len().checked_sub(MOST_NAMED + 1).map(|n| format!("{} more", n + 1));
            let is_of_system =
                |path: &str| path.starts_with("/usr/lib") || path.starts_with("/lib");
            let is_trifle = percent < TRIFLE
                && match gap {
                    // Many programs generate a few trampolines.
                    Gap::Unnamed(advice) => advice.is_empty(),
                    Gap::Stripped | Gap::NoLines => paths.iter().all(|it| is_of_system(it.0)),
                    _ => false,
                };
            (!is_trifle)
                .then(|| gap.explain(&Vec::from_iter(named.chain(more)).join(", "), percent, unit))
        };
        gaps.into_iter().filter_map(problem).collect()
    }

    fn faults(&self) -> BTreeSet<String> {
        let in_files = (0..self.objects.len()).filter_map(|object| {
            let faults =
                Some(self.symbols(object)?.faults()).filter(|faults| !faults.is_empty())?;
            Some(format!(
                "`{}`: {}, so names or lines may be missing; build or install it again",
                self.objects[object].0,
                faults.join(", and ")
            ))
        });
        let in_logs = self.jits.faults().map(|fault| {
            format!(
                "{fault}, so some generated code may have no function; have the JIT write it anew"
            )
        });
        in_files.chain(in_logs).collect()
    }
}

/// The kernel lists shared memory as deleted files.
pub fn is_file(path: &str) -> bool {
    let memory = ["/memfd:", "/SYSV", "/dev/zero", "/anon_hugepage"];
    path.starts_with('/') && !memory.iter().any(|start| path.starts_with(start))
}
