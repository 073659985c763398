//! Selects the part of a profile that a user asks for.

use std::collections::BTreeSet;
use std::fmt;

use super::measure::Value;
use super::names::{NoMatch, file_name, is_named};
use super::{FOLDED, FunctionId, Profile, Row, Thread};
use crate::value::Caveat;

/// Which counts to keep: those that suit one name of each list that is not empty.
///
/// ```
/// use hwtally_report::profile::{Filter, Profile};
///
/// let profile = Profile::of_stacks(&[("main", 5), ("main;parse", 10), ("main;parse;lex", 85)]);
/// let filter = Filter { functions: vec!["parse".into()], ..Filter::default() };
/// let part = profile.filtered(&filter)?;
/// assert_eq!(part.measures()[0].weight(&part.total()), 95.0);
/// # Ok::<(), hwtally_report::profile::FilterError>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Filter {
    /// Counts in these functions and in all that they call. See [`is_named`].
    pub functions: Vec<String>,
    /// Counts of the code of these programs and libraries: a path, a file's name, or that name up to
    /// a dot or a hyphen.
    pub objects: Vec<String>,
    /// Counts of the threads with these ids or names.
    pub threads: Vec<String>,
    /// Counts of the processes with these ids or programs, or of merged parts such as `rank 3`.
    pub processes: Vec<String>,
}

/// A name in a [`Filter`] that matches nothing.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct FilterError {
    /// What is wrong.
    pub message: String,
    /// What to type instead.
    pub help: String,
}

impl fmt::Display for FilterError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}\n  help: {}", self.message, self.help)
    }
}

impl std::error::Error for FilterError {}

impl From<NoMatch> for FilterError {
    fn from(error: NoMatch) -> Self {
        Self { message: error.to_string(), help: error.help() }
    }
}

impl fmt::Display for Filter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lists = [
            ("function", &self.functions),
            ("object", &self.objects),
            ("thread", &self.threads),
            ("process", &self.processes),
        ];
        let used = lists.iter().filter(|(_, names)| !names.is_empty());
        let words: Vec<_> =
            used.map(|(kind, all)| format!("{kind} {}", all.join(" or "))).collect();
        f.write_str(&words.join(", "))
    }
}

fn is_file(path: &str, typed: &str) -> bool {
    let rest = file_name(path).strip_prefix(typed);
    path == typed || rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '-']))
}

fn is_thread(thread: &Thread, typed: &str) -> bool {
    thread.name == typed || typed.parse() == Ok(thread.tid)
}

fn is_process(Thread { pid, program, part, .. }: &Thread, typed: &str) -> bool {
    let is_part = |part: &str| part == typed || part.split(" on ").next() == Some(typed);
    typed.parse() == Ok(*pid) || is_file(program, typed) || part.as_deref().is_some_and(is_part)
}

/// For each of `all`, whether one of the names matches it, or there are none.
fn chosen<T: Copy>(
    (kind, names): (&str, &[String]),
    all: impl Iterator<Item = T> + Clone,
    matches: impl Fn(T, &str) -> bool,
    label: impl Fn(T) -> String,
) -> Result<Vec<bool>, FilterError> {
    const MOST_NAMED: usize = 12;
    if let Some(typed) = names.iter().find(|typed| !all.clone().any(|one| matches(one, typed))) {
        let known: BTreeSet<_> = all.map(label).filter(|label| !label.is_empty()).collect();
        let more = (known.len() > MOST_NAMED).then(|| "...".into());
        let known: Vec<_> = known.into_iter().take(MOST_NAMED).chain(more).collect();
        let help = match known.is_empty() {
            true => "this result does not tell them apart; measure with hwtally profile".into(),
            false => format!("the profile has {}", known.join(", ")),
        };
        return Err(FilterError { message: format!("there is no {kind} `{typed}`"), help });
    }
    Ok(all.map(|one| names.is_empty() || names.iter().any(|typed| matches(one, typed))).collect())
}

impl Profile {
    /// The functions that a user may mean by `typed`, of which there is at least one.
    ///
    /// # Errors
    /// If there is none.
    pub fn find(&self, typed: &str) -> Result<Vec<FunctionId>, NoMatch> {
        let found: Vec<_> = self.functions().filter(|&f| is_named(self.name(f), typed)).collect();
        match found.is_empty() {
            true => Err(NoMatch::new(typed, self.functions().map(|f| self.name(f)))),
            false => Ok(found),
        }
    }

    /// The part that `filter` keeps. Its counts are partial if folds or cuts may have hidden some of it.
    ///
    /// # Errors
    /// If one of the names matches nothing.
    pub fn filtered(&self, filter: &Filter) -> Result<Self, FilterError> {
        let Filter { functions, objects, threads, processes } = filter;
        let mut is_wanted = vec![functions.is_empty(); self.functions.len()];
        for typed in functions {
            self.find(typed)?.iter().for_each(|function| is_wanted[function.index()] = true);
        }
        let passes = self.passing_through(|function| is_wanted[function.index()]);
        let paths = self.functions.iter().map(|&(_, object)| self.string(object));
        let in_object = chosen(("object", objects), paths, is_file, |path| file_name(path).into())?;
        let label =
            |id: u32, name: &str| if id == 0 { name.into() } else { format!("{id} ({name})") };
        let of_thread = chosen(("thread", threads), self.threads.iter(), is_thread, |thread| {
            label(thread.tid, &thread.name)
        })?;
        let of_process =
            chosen(("process", processes), self.threads.iter(), is_process, |thread| {
                thread.part.clone().unwrap_or_else(|| label(thread.pid, file_name(&thread.program)))
            })?;

        let is_kept = |&Row { thread, stack, .. }: &Row| {
            passes[stack.index()]
                && in_object[self.frame(stack).function.index()]
                && of_thread[thread.index()]
                && of_process[thread.index()]
        };
        let rows: Vec<_> = self.rows().filter(is_kept).collect();
        let mut part = self.with_rows(&rows, |thread| self.threads[thread.index()].clone());
        let earlier = self.selection.iter().cloned();
        part.selection = Some(earlier.chain([filter.to_string()]).collect::<Vec<_>>().join(", "));

        let is_folded = self.passing_through(|function| self.is_fold(function));
        let may_belong = |Row { thread, stack, .. }| {
            let (thread, stack) = (thread.index(), stack.index());
            is_folded[stack] && !passes[stack]
                || self.threads[thread].name == FOLDED && !(of_thread[thread] && of_process[thread])
        };
        if self.rows().any(may_belong) || !functions.is_empty() && self.is_notably_cut() {
            part.events.iter_mut().for_each(|event| event.caveat(Caveat::Partial));
        }
        Ok(part)
    }

    /// This profile with only these of its [measures](Profile::measures), in this order.
    ///
    /// # Errors
    /// If it lacks one.
    pub fn with_measures(mut self, names: &[String]) -> Result<Self, FilterError> {
        let find = |name: &String| {
            // An input of a formula will do too, such as a part of an estimate.
            let mut all =
                self.values.iter().cloned().chain((0..self.events.len()).map(Value::Event));
            all.find(|value| value.name(&self) == name).ok_or_else(|| {
                let known: Vec<_> = self.values.iter().map(|value| value.name(&self)).collect();
                let message = format!("`{name}` is not in the profile");
                FilterError { message, help: format!("it has {}", known.join(", ")) }
            })
        };
        self.values = names.iter().map(find).collect::<Result<_, _>>()?;
        Ok(self)
    }

    /// The part that one of [`Profile::threads`] counted.
    #[must_use]
    pub fn of_thread(&self, thread: &Thread) -> Self {
        let is_it: Vec<_> = self.threads.iter().map(|other| other == thread).collect();
        let rows: Vec<_> = self.rows().filter(|row| is_it[row.thread.index()]).collect();
        self.with_rows(&rows, |_| thread.clone())
    }

    /// For each stack, whether one of its functions is wanted.
    pub(super) fn passing_through(&self, is_wanted: impl Fn(FunctionId) -> bool) -> Vec<bool> {
        self.inherited(|outer, stack| outer == Some(true) || is_wanted(self.frame(stack).function))
    }
}
