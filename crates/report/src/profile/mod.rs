//! Where a program's counts fell: by thread and call stack, down to lines and inlined functions.
//!
//! A compiler runs a million calling contexts, which share nearly all their frames, and frames
//! share their names. So each string, function, frame and stack is kept once and known by its
//! number, and a stack is its parent and one frame. Only own counts are kept, as whole numbers that
//! add up. Inclusive counts and metrics are worked out when they are asked for, and a [`Measure`]
//! gives any sum its pedigree.
//!
//! ```
//! use hwtally_report::profile::{Builder, Thread};
//! use hwtally_report::{Number, Record, Scope, Source};
//!
//! let instructions = Record::blank("instructions", Source::Emulated, Scope::User).exact(0);
//! let mut builder = Builder::new(&[instructions]);
//! let thread = builder.thread(Thread::default());
//! let main = builder.frame("main", "/bin/app", Some(("app.c", 9)), false);
//! let parse = builder.frame("parse", "/bin/app", Some(("app.c", 3)), false);
//! let in_main = builder.stack(None, main);
//! let in_parse = builder.stack(Some(in_main), parse);
//! builder.add(thread, in_main, &[10]);
//! builder.add(thread, in_parse, &[90]);
//! builder.add_calls(thread, in_parse, 3);
//! let profile = builder.finish();
//!
//! let instructions = profile.measure("instructions").expect("it was counted");
//! assert_eq!(instructions.value(&profile.total()), Some(Number::Count(100)));
//! let names = profile.frames_of(in_parse).map(|frame| profile.name(frame.function));
//! assert_eq!(names.collect::<Vec<_>>(), ["parse", "main"]);
//! ```
//!
//! | To | See |
//! |---|---|
//! | find the costliest functions, lines or threads | [`Profile::by_function`], [`Profile::by_line`], [`Profile::by_own_line`], [`Profile::by_thread`] |
//! | follow calls | [`Profile::tree`], [`Profile::hot_path`], [`Profile::neighbours`] |
//! | keep a part, or make it smaller | [`Profile::filtered`], [`Profile::folded`] |
//! | add up ranks | [`Merger`](crate::Merger) |

mod builder;
mod check;
mod copy;
mod cost;
mod filter;
mod fold;
mod hot_path;
mod listing;
mod measure;
pub mod names;
mod own_code;
mod parts;
mod samples;
mod tables;
#[cfg(test)]
mod tests;
mod tree;

use std::iter;

use serde::{Deserialize, Serialize};

pub use builder::Builder;
pub use cost::Cost;
pub use filter::{Filter, FilterError};
pub use fold::MOST_STACKS;
use fold::Spared;
pub use hot_path::Step;
pub use listing::{Function, Line};
pub use measure::Measure;
use measure::{Event, Flaw, Value};
pub use own_code::OwnLine;
pub use parts::{Neighbours, Part, SourceLine};
pub use samples::{CUT, KERNEL, LOST, THROTTLED};
pub use tables::{Frame, FrameId, FunctionId, Row, StackId, StringId, Thread, ThreadId};
use tables::{FunctionNames, Rows, Stacks};
pub use tree::{Node, Tree};

use crate::value::{Record, Scope, Source};

/// The name of a frame that stands for frames which are on the stack already. Inclusive counts
/// lose nothing by it.
pub const RECURSION: &str = "[recursion]";
/// The name of a frame that stands for contexts which were folded into its parent. Only their
/// innermost functions follow it.
pub const FOLDED: &str = "[folded]";

/// The counts of a program by thread and stack. A [`Builder`] makes one.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Profile {
    call_stacks: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    folding: Option<Folding>,
    #[serde(skip_serializing_if = "Option::is_none")]
    selection: Option<String>,
    /// Each count is the sum of so many runs, and is shown as their mean.
    runs: u32,
    values: Vec<Value>,
    threads: Vec<Thread>,
    strings: Vec<String>,
    functions: Vec<FunctionNames>,
    frames: Vec<Frame>,
    stacks: Stacks,
    rows: Rows,
    events: Vec<Event>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    flaws: Vec<Flaw>,
    #[serde(skip_serializing_if = "Option::is_none")]
    spared: Option<Spared>,
}

/// What was folded.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Folding {
    /// All of a call path or none, so that a path which is left has all its counts.
    WholePaths,
    Anywhere,
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            call_stacks: true,
            folding: None,
            selection: None,
            runs: 1,
            values: Vec::new(),
            threads: Vec::new(),
            strings: Vec::new(),
            functions: Vec::new(),
            frames: Vec::new(),
            stacks: Stacks::default(),
            rows: Rows::default(),
            events: Vec::new(),
            flaws: Vec::new(),
            spared: None,
        }
    }
}

impl Profile {
    /// A profile of `instructions`, from stacks that are written `outermost;...;innermost` and their
    /// own counts. It is for trying things out.
    pub fn of_stacks(stacks: &[(&str, u64)]) -> Self {
        let event = Record::blank("instructions", Source::Emulated, Scope::User).exact(0);
        let mut builder = Builder::new(&[event]);
        let thread = builder.thread(Thread::default());
        for &(names, count) in stacks {
            let stack = names.split(';').fold(None, |parent, name| {
                let frame = builder.frame(name, "program", None, false);
                Some(builder.stack(parent, frame))
            });
            stack.inspect(|&stack| builder.add(thread, stack, &[count]));
        }
        builder.finish()
    }

    /// Whether stacks have callers. Otherwise each is one function and those inlined into
    /// it, as `hwtally stat --by` gives them.
    pub fn has_call_stacks(&self) -> bool {
        self.call_stacks
    }

    /// Whether some stacks have lost their lines, or callers to [`FOLDED`].
    pub fn is_folded(&self) -> bool {
        self.folding.is_some()
    }

    /// The [`Filter`] in words, if this is only a part of what was counted.
    pub fn selection(&self) -> Option<&str> {
        self.selection.as_deref()
    }

    /// A name or a path.
    pub fn string(&self, string: StringId) -> &str {
        &self.strings[string.index()]
    }

    /// Every function.
    pub fn functions(&self) -> impl ExactSizeIterator<Item = FunctionId> + use<> {
        (0..self.functions.len()).map(FunctionId::new)
    }

    /// A function's whole, demangled name.
    pub fn name(&self, function: FunctionId) -> &str {
        self.string(self.functions[function.index()].0)
    }

    /// The path of the program or library that holds a function. It is empty for a marker.
    pub fn object(&self, function: FunctionId) -> &str {
        self.string(self.functions[function.index()].1)
    }

    /// Whether it is [`RECURSION`], [`FOLDED`], [`CUT`], [`LOST`] or [`THROTTLED`], and no function
    /// of the program.
    pub fn is_marker(&self, function: FunctionId) -> bool {
        let markers = [RECURSION, FOLDED, CUT, LOST, THROTTLED];
        self.object(function).is_empty() && markers.contains(&self.name(function))
    }

    /// Whether it is [`FOLDED`].
    pub fn is_fold(&self, function: FunctionId) -> bool {
        self.name(function) == FOLDED
    }

    /// Every frame, in the order of [`FrameId::index`].
    pub fn frames(&self) -> &[Frame] {
        &self.frames
    }

    /// The source file and the line of a frame, if they are known.
    pub fn line(&self, frame: Frame) -> Option<(&str, u32)> {
        frame.line.map(|(file, line)| (self.string(file), line))
    }

    /// Every stack, each after its parent.
    pub fn stacks(&self) -> impl DoubleEndedIterator<Item = StackId> + ExactSizeIterator + use<> {
        (0..self.stacks.frame.len()).map(StackId::new)
    }

    /// A stack without its innermost frame, unless that is its only one.
    pub fn parent(&self, stack: StackId) -> Option<StackId> {
        self.stacks.parent[stack.index()]
    }

    /// The number of a stack's innermost frame.
    pub fn frame_id(&self, stack: StackId) -> FrameId {
        self.stacks.frame[stack.index()]
    }

    /// A stack's innermost frame.
    pub fn frame(&self, stack: StackId) -> Frame {
        self.frames[self.frame_id(stack).index()]
    }

    /// A stack's frames, the innermost first.
    pub fn frames_of(&self, stack: StackId) -> impl Iterator<Item = Frame> {
        iter::successors(Some(stack), |&stack| self.parent(stack)).map(|stack| self.frame(stack))
    }

    /// Something for each stack, made from that of its parent. No stack is too deep for it.
    fn inherited<T: Copy>(&self, mut make: impl FnMut(Option<T>, StackId) -> T) -> Vec<T> {
        let mut all = Vec::with_capacity(self.stacks().len());
        for stack in self.stacks() {
            all.push(make(self.parent(stack).map(|parent| all[parent.index()]), stack));
        }
        all
    }

    /// Every thread, in the order of [`ThreadId::index`].
    pub fn threads(&self) -> &[Thread] {
        &self.threads
    }

    /// Every pair of a thread and a stack that has a count or a call of its own.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = Row> {
        let pairs = self.rows.thread.iter().zip(&self.rows.stack).enumerate();
        pairs.map(|(index, (&thread, &stack))| Row { thread, stack, index })
    }
}
