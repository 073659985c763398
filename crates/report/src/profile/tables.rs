//! The tables of a profile, which have the same shape in memory and in a file.

use serde::{Deserialize, Serialize};

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident,)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(u32);

        impl $name {
            pub(super) fn new(index: usize) -> Self {
                Self(index as u32)
            }

            /// Its number. Those of a profile run from 0, with no gap.
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A name or a path in a profile.
    StringId,
    /// A name in one program or library. Inlined copies of a function are that function.
    FunctionId,
    /// A [`Frame`] of a profile.
    FrameId,
    /// A chain of frames in a profile.
    StackId,
    /// A [`Thread`] of a profile.
    ThreadId,
}

/// A name and an object.
pub(super) type FunctionNames = (StringId, StringId);

/// A place in a function.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(from = "SavedFrame", into = "SavedFrame")]
pub struct Frame {
    /// The function.
    pub function: FunctionId,
    /// The source file and line: of the call in an outer frame, and of the cost in the innermost.
    pub line: Option<(StringId, u32)>,
    /// Whether the function was inlined into that of the parent frame, and not called.
    pub is_inlined: bool,
}

type SavedFrame = (FunctionId, Option<StringId>, Option<u32>, bool);

impl From<SavedFrame> for Frame {
    fn from((function, file, line, is_inlined): SavedFrame) -> Self {
        Self { function, line: file.zip(line), is_inlined }
    }
}

impl From<Frame> for SavedFrame {
    fn from(Frame { function, line, is_inlined }: Frame) -> Self {
        let (file, line) = line.unzip();
        (function, file, line, is_inlined)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Stacks {
    pub parent: Vec<Option<StackId>>,
    pub frame: Vec<FrameId>,
}

/// A thread, for as long as its process ran one program. The default stands for all threads, where
/// they were not told apart.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Thread {
    /// Its process's id.
    pub pid: u32,
    /// Its own id.
    pub tid: u32,
    /// The kernel's name for it.
    pub name: String,
    /// The path of its process's program.
    pub program: String,
    /// In a merged profile, whose report it came from, such as `rank 3 on node7`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub part: Option<String>,
}

impl Thread {
    /// Stands for threads that were too many to keep apart.
    pub(super) fn folded() -> Self {
        Self { name: super::FOLDED.into(), ..Self::default() }
    }
}

/// A thread and a stack, whose own cost [`Profile::cost`](super::Profile::cost) gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Row {
    /// The thread.
    pub thread: ThreadId,
    /// The stack.
    pub stack: StackId,
    pub(super) index: usize,
}

/// All that a row has but its counts, which are with their events.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Rows {
    pub thread: Vec<ThreadId>,
    pub stack: Vec<StackId>,
    pub calls: Vec<u64>,
    /// A bit for each of the profile's flaws. The list ends with the last row that has one.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flaws: Vec<u64>,
}
