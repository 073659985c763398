//! The source text that goes into a page: only that of the user's own hot functions.
//!
//! It is not packed, so that whoever passes a page on can search it for what it gives away.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::fs;
use std::time::SystemTime;

use hwtally_report::Profile;
use hwtally_report::profile::{FunctionId, OwnLine, Part, SourceLine};
use hwtally_report::text::{decode, in_words};
use maud::{Markup, html};

/// A function is hot if it has so many percent of any event, with all that it calls.
const HOT_PERCENT: f64 = 0.1;
/// The text of a page, in bytes. The hottest functions get theirs first.
const ROOM: usize = 1 << 20;
/// A larger file is no source that a person wrote, and a longer line is cut.
const LARGEST_FILE: u64 = 16 << 20;
const LONGEST_LINE: usize = 400;
/// More lines than these in a row that never ran are left out. They may be of other functions.
const LONGEST_GAP: usize = 30;
/// How many lines a function's head or its closing brackets may have.
const MARGIN: usize = 4;

#[derive(Clone, Copy)]
pub struct SourceText {
    pub is_wanted: bool,
    /// When the profile was saved, if not just now.
    pub saved_at: Option<SystemTime>,
}

/// A source file, and the indices of the lines of it that are taken.
struct File {
    lines: Result<Vec<String>, String>,
    taken: BTreeSet<usize>,
    is_newer: bool,
}

/// The text in templates, and a note on what they hold.
pub fn excerpts(
    profile: &Profile,
    parts: &[Part<FunctionId>],
    lines: &[Part<SourceLine>],
    own_lines: &[OwnLine],
    source: SourceText,
) -> Markup {
    if lines.is_empty() {
        return html! { p.note {
            "There are no counts by line. Build with " code { "-g" } ", and measure with "
            code { "hwtally profile" } " or " code { "hwtally stat --by line" } "."
        } };
    }
    if !source.is_wanted {
        return html! { p.note #embedded { "This page holds no source text: it was made with " code { "--no-source" } "." } };
    }
    let own_files: HashSet<_> = own_lines.iter().filter_map(|line| line.file).collect();
    let mut places: HashMap<_, BTreeMap<_, Vec<_>>> = HashMap::new();
    for &Part { key: (function, file, line), .. } in lines {
        if let (Some(&path), 1..) = (own_files.get(profile.string(file)), line) {
            places.entry(function).or_default().entry(path).or_default().push(line as usize - 1);
        }
    }
    let (mut files, mut bytes) = (BTreeMap::new(), 0);
    for function in hot_functions(profile, parts) {
        for (path, ran) in places.remove(&function).into_iter().flatten() {
            let file = files.entry(path).or_insert_with(|| {
                let built_at = modified(profile.object(function));
                File::read(path, built_at.into_iter().chain(source.saved_at).min())
            });
            bytes += file.take(&ran, ROOM.saturating_sub(bytes));
        }
    }
    let embedded = files.iter().filter(|(_, file)| !file.taken.is_empty());
    let embedded: Vec<_> = embedded.map(|(path, _)| *path).collect();
    html! {
        details.note #embedded {
            summary {
                "This page holds source text only for the hot functions of your own files ("
                (embedded.len()) @if embedded.len() == 1 { " file). " } @else { " files). " }
                code { "--no-source" } " leaves it out."
            }
            p { "A function is hot if it has " (HOT_PERCENT) "% of any event, with all that it calls." }
            @if bytes >= ROOM { p { "There was room only for the hottest." } }
            ul { @for path in embedded { li { (path) } } }
        }
        @for (path, file) in &files { (file.templates(path)) }
    }
}

/// The hottest first.
fn hot_functions(profile: &Profile, parts: &[Part<FunctionId>]) -> Vec<FunctionId> {
    let (measures, total) = (profile.additive_measures(), profile.total());
    let percent = |part: &Part<_>| {
        let shares = measures.iter().map(|it| it.weight(&part.inclusive) / it.weight(&total));
        100.0 * shares.fold(0.0, f64::max)
    };
    let mut hot: Vec<_> = parts.iter().map(|part| (percent(part), part.key)).collect();
    hot.retain(|&(percent, _)| percent >= HOT_PERCENT);
    hot.sort_by(|a, b| b.0.total_cmp(&a.0));
    hot.into_iter().map(|(_, function)| function).collect()
}

fn modified(path: &str) -> Option<SystemTime> {
    fs::metadata(path).ok()?.modified().ok()
}

/// The lines of a file, or why it has none to show.
fn read_lines(path: &str) -> Result<Vec<String>, String> {
    let about = fs::metadata(path).map_err(|error| in_words(&error))?;
    if !about.is_file() || about.len() > LARGEST_FILE {
        return Err("it is no file of text".into());
    }
    let bytes = fs::read(path).map_err(|error| in_words(&error))?;
    let text = decode(&bytes).unwrap_or_else(|_| String::from_utf8_lossy(&bytes));
    let cut = |line: &str| match line.char_indices().nth(LONGEST_LINE) {
        Some((end, _)) => format!("{}…", &line[..end]),
        None => line.into(),
    };
    Ok(text.lines().map(cut).collect())
}

impl File {
    /// The text may not be what ran if the file was changed after `ran_as_of`.
    fn read(path: &str, ran_as_of: Option<SystemTime>) -> Self {
        let is_newer = ran_as_of.is_some_and(|time| modified(path) > Some(time));
        Self { lines: read_lines(path), taken: BTreeSet::new(), is_newer }
    }

    /// Takes the text of a function, of which the lines `ran` did, until `room` bytes are filled.
    /// Gives the number of bytes.
    fn take(&mut self, ran: &[usize], room: usize) -> usize {
        let Ok(lines) = &self.lines else { return 0 };
        let text = |index: usize| lines.get(index).map_or("", |line| line.trim());
        let is_closing = |index| text(index).starts_with(['}', ')', ']']);
        let is_head = |&index: &usize| !text(index).is_empty() && !text(index).ends_with('}');
        let mut bytes = 0;
        for run in ran.chunk_by(|a, b| b - a <= LONGEST_GAP) {
            let (first, last) = (run[0], run[run.len() - 1]);
            let head = (0..first).rev().take(MARGIN).take_while(is_head).count();
            let tail = (last + 1..).take(MARGIN).take_while(|&index| is_closing(index)).count();
            for (index, line) in lines.iter().enumerate().take(last + tail + 1).skip(first - head) {
                if bytes < room && self.taken.insert(index) {
                    bytes += line.len() + 1;
                }
            }
        }
        bytes
    }

    /// One for each run of lines, and one for any problem. `script/source.js` reads them.
    fn templates(&self, path: &str) -> Markup {
        let taken: Vec<_> = self.taken.iter().copied().collect();
        html! {
            @match &self.lines {
                Err(why) => template data-file=(path) data-problem={ "Its text could not be read: " (why) "." } {},
                Ok(lines) => {
                    @if self.is_newer {
                        template data-file=(path)
                            data-problem="It was changed after the program was built, so its text may not match the counts." {}
                    }
                    @for run in taken.chunk_by(|a, b| a + 1 == *b) {
                        template data-file=(path) data-first=(run[0] + 1) {
                            (lines[run[0]..][..run.len()].join("\n"))
                        }
                    }
                }
            }
        }
    }
}
