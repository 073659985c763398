//! The format that KCachegrind and `callgrind_annotate` open.
//!
//! It has no stacks, only each function's own costs and those of its calls. Readers take the sum of
//! the calls to a function for its inclusive cost, which is right only if no stack has the function
//! twice. So each level of a recursion is a function of its own: `f`, `f'2`, `f'3`.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::{self, Write};

use hwtally_report::Profile;
use hwtally_report::profile::{Cost, FunctionId, RECURSION, StackId};
use hwtally_report::text::printable;

use super::{Export, count};

/// What the format calls an unknown source file or object.
const UNKNOWN: &str = "???";
/// The caller of a function that is outermost in some stacks, and is called in others.
const ROOT: &str = "(root)";

/// A source file and a line in it, if they are known.
type Line<'a> = Option<(&'a str, u32)>;
/// A function, and its level of recursion from 1. `None` is [`ROOT`].
type Level = Option<(FunctionId, usize)>;

/// What the file says of a function. Readers tell functions apart by `file` and `name` alone.
struct Heading<'a> {
    object: &'a str,
    file: &'a str,
    name: Cow<'a, str>,
    first_line: u32,
}

/// The cost of a line itself, or of its calls to one function.
#[derive(Default)]
struct Item {
    cost: Cost,
    calls: u64,
}

type Items<'a> = BTreeMap<Level, BTreeMap<(Line<'a>, Level), Item>>;

impl Export<'_> {
    /// Writes each function's own costs by line, and its calls with their inclusive costs. Inlined
    /// code belongs to the function that holds it, and to the line that it was written on.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_callgrind(&self, to: &mut dyn Write) -> io::Result<()> {
        let costs = |cost: &Cost| -> String {
            self.events.iter().map(|event| format!(" {}", count(event, cost))).collect()
        };
        let (totals, nothing) = (costs(&self.profile.total()), costs(&Cost::default()));
        self.write_header(to)?;
        writeln!(to, "summary:{totals}")?;

        let headings = self.headings();
        let heading = |level: Level| match level {
            Some((function, level)) => {
                let Heading { object, file, name, first_line } = &headings[function.index()];
                let name = if level > 1 { format!("{name}'{level}") } else { name.to_string() };
                (*object, *file, name, *first_line)
            }
            None => (UNKNOWN, UNKNOWN, ROOT.into(), 0),
        };
        let mut names = Names::default();
        for (function, items) in items(self.profile, &headings) {
            let (object, mut file, name, _) = heading(function);
            writeln!(to)?;
            names.write(to, "ob", Namespace::Objects, object)?;
            names.write(to, "fl", Namespace::Files, file)?;
            names.write(to, "fn", Namespace::Functions, &name)?;
            for ((line, callee), Item { cost, calls }) in items {
                let costs = costs(&cost);
                if calls == 0 && costs == nothing {
                    continue;
                }
                let (its_file, line) = line.unwrap_or((file, 0));
                if std::mem::replace(&mut file, its_file) != its_file {
                    names.write(to, "fi", Namespace::Files, file)?;
                }
                if callee.is_some() {
                    let (its_object, its_file, name, first_line) = heading(callee);
                    if its_object != object {
                        names.write(to, "cob", Namespace::Objects, its_object)?;
                    }
                    if its_file != file {
                        names.write(to, "cfi", Namespace::Files, its_file)?;
                    }
                    names.write(to, "cfn", Namespace::Functions, &name)?;
                    // One that began before the count did. With none, the cost would be the caller's.
                    writeln!(to, "calls={} {first_line}", calls.max(1))?;
                }
                writeln!(to, "{line}{costs}")?;
            }
        }
        writeln!(to, "\ntotals:{totals}")
    }

    fn write_header(&self, to: &mut dyn Write) -> io::Result<()> {
        let version = env!("CARGO_PKG_VERSION");
        writeln!(to, "# callgrind format\nversion: 1\ncreator: hwtally {version}")?;
        writeln!(to, "cmd: {}", printable(&self.command))?;
        let labels = self.labels();
        writeln!(to, "desc: Events: {}", labels.join(", "))?;
        self.notes.iter().try_for_each(|note| writeln!(to, "desc: Note: {}", printable(note)))?;
        writeln!(to, "positions: line")?;
        // An event's short name is one word of letters and digits.
        let word = |name: &str| name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        let words: Vec<_> = self.events.iter().map(|event| word(event.name())).collect();
        for (word, label) in words.iter().zip(labels) {
            writeln!(to, "event: {word} : {label}")?;
        }
        writeln!(to, "events: {}", words.join(" "))
    }

    fn headings(&self) -> Vec<Heading<'_>> {
        let profile = self.profile;
        let heading = |function| {
            let object = Some(profile.object(function)).filter(|object| !object.is_empty());
            let (object, name) = (object.unwrap_or(UNKNOWN), self.name(function));
            Heading { object, file: UNKNOWN, name, first_line: 0 }
        };
        let mut headings: Vec<_> = profile.functions().map(heading).collect();
        // A function's file is that of the first of its code that ran.
        for &frame in profile.frames() {
            let heading = &mut headings[frame.function.index()];
            match profile.line(frame) {
                Some(line) if heading.file == UNKNOWN => (heading.file, heading.first_line) = line,
                Some((file, line)) if file == heading.file => {
                    heading.first_line = heading.first_line.min(line);
                }
                _ => {}
            }
        }
        let called = profile.frames().iter().filter(|frame| !frame.is_inlined);
        let mut namesakes = HashMap::<_, HashSet<_>>::new();
        for &frame in called {
            let key = (headings[frame.function.index()].file, profile.name(frame.function));
            namesakes.entry(key).or_default().insert(frame.function);
        }
        for function in namesakes.into_values().filter(|all| all.len() > 1).flatten() {
            headings[function.index()].name = self.name_with_object(function).into();
        }
        headings
    }
}

/// For each stack: the function that holds its innermost frame, and whether that frame is a call.
///
/// [`RECURSION`] is no call. Nor is the frame after it that only says where, in a function further
/// out, the next call was made.
fn levels(profile: &Profile, headings: &[Heading]) -> Vec<(Level, bool)> {
    let mut callees = vec![Vec::new(); profile.stacks().len()];
    // Each entry is a stack, and whether the walk is on its way back from it.
    let mut pending = Vec::new();
    for stack in profile.stacks() {
        let list = profile.parent(stack).map_or(&mut pending, |outer| &mut callees[outer.index()]);
        list.push((stack, false));
    }
    let function = |stack| profile.frame(stack).function;
    let is_recursion =
        |stack| profile.is_marker(function(stack)) && profile.name(function(stack)) == RECURSION;
    let with_calls = profile.rows().filter(|&row| profile.cost(row).calls() > 0);
    let called: HashSet<_> =
        with_calls.map(|row| (profile.parent(row.stack), function(row.stack))).collect();

    let (mut levels, mut depths) = (vec![(None, false); callees.len()], HashMap::new());
    while let Some((stack, is_leaving)) = pending.pop() {
        let (frame, parent) = (profile.frame(stack), profile.parent(stack));
        let Heading { file, name, .. } = &headings[frame.function.index()];
        let depth: &mut usize = depths.entry((file, name)).or_default();
        if is_leaving {
            *depth -= 1;
            continue;
        }
        levels[stack.index()] = match parent {
            Some(outer) if frame.is_inlined || is_recursion(stack) => {
                (levels[outer.index()].0, false)
            }
            Some(outer)
                if is_recursion(outer)
                    && *depth > 0
                    && !called.contains(&(parent, frame.function)) =>
            {
                (Some((frame.function, *depth)), false)
            }
            _ => {
                *depth += 1;
                pending.push((stack, true));
                (Some((frame.function, *depth)), true)
            }
        };
        pending.append(&mut callees[stack.index()]);
    }
    levels
}

fn items<'a>(profile: &'a Profile, headings: &[Heading]) -> Items<'a> {
    let (levels, mut items) = (levels(profile, headings), Items::new());
    let level = |stack: StackId| levels[stack.index()].0;
    let line = |stack| profile.line(profile.frame(stack));
    for row in profile.rows() {
        let own = items.entry(level(row.stack)).or_default();
        profile.add_to(&mut own.entry((line(row.stack), None)).or_default().cost, row);
    }
    let calls = || profile.stacks().filter(|stack| levels[stack.index()].1);
    let callees: HashSet<_> =
        calls().filter(|&stack| profile.parent(stack).is_some()).map(level).collect();
    let inclusive = profile.inclusive_costs();
    for stack in calls() {
        let (callee, cost) = (level(stack), &inclusive[stack.index()]);
        let (caller, site) = match profile.parent(stack) {
            Some(outer) => (level(outer), line(outer)),
            None if callees.contains(&callee) => (None, None),
            None => continue,
        };
        let item = items.entry(caller).or_default().entry((site, callee)).or_default();
        item.cost += cost;
        item.calls = item.calls.saturating_add(cost.calls());
    }
    items
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Namespace {
    Objects,
    Files,
    Functions,
}

/// The number that stands for each name after its first use.
#[derive(Default)]
struct Names(HashMap<(Namespace, String), usize>);

impl Names {
    fn write(
        &mut self,
        to: &mut dyn Write,
        key: &str,
        of: Namespace,
        name: &str,
    ) -> io::Result<()> {
        let next = self.0.len() + 1;
        match *self.0.entry((of, name.into())).or_insert(next) {
            new if new == next => writeln!(to, "{key}=({new}) {}", printable(name)),
            known => writeln!(to, "{key}=({known})"),
        }
    }
}
