//! The format that KCachegrind and `callgrind_annotate` open.

use std::collections::HashMap;
use std::fmt::Write;

use hwtally_report::text::printable;

/// What the format calls an unknown source file.
const NO_FILE: &str = "???";

/// A column of costs.
#[derive(Clone, Debug)]
pub struct Event {
    /// Its name, such as `branch-misses`.
    pub name: String,
    /// How it was obtained, such as `modelled`. Viewers show it after the name.
    pub pedigree: String,
    /// Its count in the whole profile.
    pub total: u64,
}

/// Writes a flat profile, function by function.
///
/// ```
/// use hwtally_profile::callgrind::{Event, Writer};
///
/// let event = Event { name: "instructions".into(), pedigree: "exact".into(), total: 7 };
/// let mut writer = Writer::new("./walk", &[event]);
/// writer.function("./walk", Some("walk.c"), "main");
/// writer.costs(Some(("walk.c", 12)), &[7]);
/// assert!(writer.finish().contains("main\n12 7\n"));
/// ```
#[derive(Debug)]
pub struct Writer {
    text: String,
    totals: String,
    /// The number that stands for each name after its first use.
    numbers: HashMap<(Namespace, String), usize>,
    /// The source file that lines are in, until another is named.
    file: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Namespace {
    Objects,
    Files,
    Functions,
}

impl Writer {
    /// Starts the profile of `command`.
    pub fn new(command: &str, events: &[Event]) -> Self {
        let version = env!("CARGO_PKG_VERSION");
        let mut text = format!("# callgrind format\nversion: 1\ncreator: hwtally {version}\n");
        let _ = writeln!(text, "cmd: {}\npositions: line", printable(command));
        // An event's short name is one word of letters and digits.
        let word = |event: &Event| event.name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
        for event in events {
            let (name, pedigree) = (printable(&event.name), printable(&event.pedigree));
            let _ = writeln!(text, "event: {} : {name} ({pedigree})", word(event));
        }
        let words: Vec<_> = events.iter().map(word).collect();
        let totals: String = events.iter().map(|event| format!(" {}", event.total)).collect();
        let _ = writeln!(text, "events: {}\nsummary:{totals}", words.join(" "));
        Self { text, totals, numbers: HashMap::new(), file: NO_FILE.into() }
    }

    /// Starts a function of the program or library `object`. Readers tell functions apart by
    /// `file` and `name` alone.
    pub fn function(&mut self, object: &str, file: Option<&str>, name: &str) {
        let file = file.unwrap_or(NO_FILE);
        self.text.push('\n');
        self.name("ob", Namespace::Objects, object);
        self.name("fl", Namespace::Files, file);
        self.name("fn", Namespace::Functions, name);
        self.file = file.into();
    }

    /// Gives the latest function a cost for each event, at a source file and line if those are known.
    pub fn costs(&mut self, line: Option<(&str, u32)>, costs: &[u64]) {
        if let Some((file, _)) = line
            && file != self.file
        {
            self.name("fi", Namespace::Files, file);
            self.file = file.into();
        }
        let _ = write!(self.text, "{}", line.map_or(0, |(_, number)| number));
        for cost in costs {
            let _ = write!(self.text, " {cost}");
        }
        self.text.push('\n');
    }

    /// The text of the file.
    pub fn finish(self) -> String {
        self.text + &format!("\ntotals:{}\n", self.totals)
    }

    fn name(&mut self, key: &str, namespace: Namespace, name: &str) {
        let next = self.numbers.len() + 1;
        let _ = match *self.numbers.entry((namespace, name.into())).or_insert(next) {
            new if new == next => writeln!(self.text, "{key}=({new}) {}", printable(name)),
            known => writeln!(self.text, "{key}=({known})"),
        };
    }
}
