//! pprof's format: a protocol buffer, in gzip.
//!
//! A sample lists its *locations*, the innermost first, and each of those a function and the
//! functions inlined into it. Messages that follow each other are read as one, so the samples are
//! written one by one, and the tables that they refer to last.

use std::collections::HashMap;
use std::hash::Hash;
use std::io::{self, BufWriter, Write};

use flate2::Compression;
use flate2::write::GzEncoder;
use hwtally_report::profile::{FrameId, FunctionId, Thread};
use prost::Message;

use super::{Export, count};

/// The fields of `profile.proto` that are written. Text is an index into `Profile::strings`.
mod proto {
    use prost::Message;

    #[derive(Message)]
    pub struct Profile {
        #[prost(message, repeated, tag = "1")]
        pub sample_types: Vec<ValueType>,
        #[prost(message, repeated, tag = "2")]
        pub samples: Vec<Sample>,
        #[prost(message, repeated, tag = "3")]
        pub mappings: Vec<Mapping>,
        #[prost(message, repeated, tag = "4")]
        pub locations: Vec<Location>,
        #[prost(message, repeated, tag = "5")]
        pub functions: Vec<Function>,
        #[prost(string, repeated, tag = "6")]
        pub strings: Vec<String>,
        #[prost(uint64, repeated, tag = "13")]
        pub comments: Vec<u64>,
        #[prost(uint64, tag = "14")]
        pub default_sample_type: u64,
    }

    #[derive(Message)]
    pub struct ValueType {
        #[prost(uint64, tag = "1")]
        pub name: u64,
        #[prost(uint64, tag = "2")]
        pub unit: u64,
    }

    #[derive(Message)]
    pub struct Sample {
        #[prost(uint64, repeated, tag = "1")]
        pub locations: Vec<u64>,
        #[prost(int64, repeated, tag = "2")]
        pub values: Vec<i64>,
        #[prost(message, repeated, tag = "3")]
        pub labels: Vec<Label>,
    }

    #[derive(Message, Clone)]
    pub struct Label {
        #[prost(uint64, tag = "1")]
        pub key: u64,
        #[prost(uint64, tag = "2")]
        pub text: u64,
    }

    #[derive(Message)]
    pub struct Mapping {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "5")]
        pub file: u64,
        #[prost(bool, tag = "7")]
        pub has_functions: bool,
        #[prost(bool, tag = "8")]
        pub has_files: bool,
        #[prost(bool, tag = "9")]
        pub has_lines: bool,
        #[prost(bool, tag = "10")]
        pub has_inlined_frames: bool,
    }

    #[derive(Message)]
    pub struct Location {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub mapping: u64,
        #[prost(message, repeated, tag = "4")]
        pub lines: Vec<Line>,
    }

    #[derive(Message)]
    pub struct Line {
        #[prost(uint64, tag = "1")]
        pub function: u64,
        #[prost(uint64, tag = "2")]
        pub line: u64,
    }

    /// It has no mangled name, so pprof leaves its name whole.
    #[derive(Message)]
    pub struct Function {
        #[prost(uint64, tag = "1")]
        pub id: u64,
        #[prost(uint64, tag = "2")]
        pub name: u64,
        #[prost(uint64, tag = "4")]
        pub file: u64,
    }
}

/// Numbers things from 1, in order of first appearance.
struct Table<T>(HashMap<T, u64>);

impl<T: Eq + Hash> Table<T> {
    fn new() -> Self {
        Self(HashMap::new())
    }

    fn id(&mut self, item: T) -> u64 {
        let next = self.0.len() as u64 + 1;
        *self.0.entry(item).or_insert(next)
    }

    fn into_list(self) -> Vec<(T, u64)> {
        let mut list = Vec::from_iter(self.0);
        list.sort_unstable_by_key(|&(_, id)| id);
        list
    }
}

impl Export<'_> {
    /// Writes a sample for each thread and stack, with a value for each event.
    ///
    /// # Errors
    /// Those of `to`.
    pub fn write_pprof(&self, to: &mut dyn Write) -> io::Result<()> {
        let profile = self.profile;
        let mut to = BufWriter::new(GzEncoder::new(to, Compression::default()));
        let mut strings = Table::<String>::new();
        let mut text = |text: &str| if text.is_empty() { 0 } else { strings.id(text.into()) };

        // For each stack: its innermost location, and the stack that has called that.
        let mut locations = Table::<(FrameId, Option<u64>)>::new();
        let mut innermost = Vec::new();
        for stack in profile.stacks() {
            let (parent, frame) = (profile.parent(stack), profile.frame_id(stack));
            let holder = parent.filter(|_| profile.frame(stack).is_inlined);
            innermost.push(match holder.map(|holder| innermost[holder.index()]) {
                Some((outer, caller)) => (locations.id((frame, Some(outer))), caller),
                None => (locations.id((frame, None)), parent),
            });
        }
        let labels: Vec<_> = profile.threads().iter().map(|own| labels(own, &mut text)).collect();
        for row in profile.rows() {
            let cost = profile.cost(row);
            let value = |event| count(event, &cost).try_into().unwrap_or(i64::MAX);
            let values: Vec<_> = self.events.iter().map(value).collect();
            if values.iter().any(|&value| value != 0) {
                let callers =
                    std::iter::successors(Some(row.stack), |own| innermost[own.index()].1);
                let locations = callers.map(|stack| innermost[stack.index()].0).collect();
                let labels = labels[row.thread.index()].clone();
                let samples = vec![proto::Sample { locations, values, labels }];
                to.write_all(&proto::Profile { samples, ..Default::default() }.encode_to_vec())?;
            }
        }

        let mut tables = self.tables(locations, &mut text);
        let all = strings.into_list().into_iter().map(|(string, _)| string);
        tables.strings = [String::new()].into_iter().chain(all).collect();
        to.write_all(&tables.encode_to_vec())?;
        to.into_inner()?.finish().map(drop)
    }

    /// All but the samples and the strings. Each of the `locations` is a frame, and the location
    /// that it is inlined into.
    fn tables(
        &self,
        locations: Table<(FrameId, Option<u64>)>,
        text: &mut impl FnMut(&str) -> u64,
    ) -> proto::Profile {
        let (profile, locations) = (self.profile, locations.into_list());
        let mut tables = proto::Profile::default();
        let (mut objects, mut functions) = (Table::new(), Table::<(FunctionId, &str)>::new());
        // The first mapping is taken for the program's.
        let programs = profile.threads().iter().map(|thread| &*thread.program);
        programs.take(1).filter(|path| !path.is_empty()).for_each(|path| _ = objects.id(path));
        for &(location, id) in &locations {
            let outer = |&(_, outer): &(_, Option<u64>)| Some(locations[outer? as usize - 1].0);
            let frames = std::iter::successors(Some(location), outer);
            let lines = frames.map(|(frame, _)| {
                let frame = profile.frames()[frame.index()];
                let (file, line) = profile.line(frame).unwrap_or_default();
                proto::Line { function: functions.id((frame.function, file)), line: line.into() }
            });
            let mapping = objects.id(profile.object(profile.frames()[location.0.index()].function));
            tables.locations.push(proto::Location { id, mapping, lines: lines.collect() });
        }
        for ((function, file), id) in functions.into_list() {
            let (name, file) = (text(&self.name(function)), text(file));
            tables.functions.push(proto::Function { id, name, file });
        }
        for (object, id) in objects.into_list() {
            tables.mappings.push(proto::Mapping {
                id,
                file: text(object),
                has_functions: true,
                has_files: true,
                has_lines: true,
                has_inlined_frames: true,
            });
        }
        for event in &self.events {
            let (name, unit) = (text(event.name()), text("count"));
            tables.sample_types.push(proto::ValueType { name, unit });
        }
        tables.default_sample_type = tables.sample_types[0].name;
        let comments = [&[self.command.clone()][..], &self.labels(), &self.notes].concat();
        tables.comments = comments.iter().map(|comment| text(comment)).collect();
        tables
    }
}

/// What `-tags` lists, and `-tagfocus` chooses by.
fn labels(thread: &Thread, text: &mut impl FnMut(&str) -> u64) -> Vec<proto::Label> {
    let id = |id: u32| if id == 0 { String::new() } else { id.to_string() };
    let labels = [
        ("pid", id(thread.pid)),
        ("tid", id(thread.tid)),
        ("thread", thread.name.clone()),
        ("program", thread.program.clone()),
        ("part", thread.part.clone().unwrap_or_default()),
    ];
    let known = labels.into_iter().filter(|(_, value)| !value.is_empty());
    known.map(|(key, value)| proto::Label { key: text(key), text: text(&value) }).collect()
}
