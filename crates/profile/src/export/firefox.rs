//! The processed format of the Firefox Profiler.
//!
//! It holds samples in time. Here each stack is one sample, with its count for a weight, so the
//! call tree and the flame graph are right and the timeline means nothing.

use std::collections::HashMap;
use std::io::{self, Write};
use std::iter;

use fxprof_processed_profile::{
    CategoryColor, CpuDelta, Frame, FrameFlags, FrameInfo, Profile, ReferenceTimestamp,
    SamplingInterval, ThreadHandle, Timestamp,
};
use hwtally_report::profile::Thread;
use hwtally_report::profile::names::file_name;

use super::{Export, count};

/// Each object has a category, and these colours in turn.
const COLORS: [CategoryColor; 7] = {
    use CategoryColor::*;
    [Blue, Orange, Green, Purple, Yellow, Brown, Magenta]
};
/// JavaScript counts no further one by one.
const MOST_COUNT: u64 = 1 << 53;

impl Export<'_> {
    /// Writes a track for each thread.
    ///
    /// # Errors
    /// Those of `to`, and if the total is too great for the format.
    pub fn write_firefox(&self, to: &mut dyn Write) -> io::Result<()> {
        let (profile, event) = (self.profile, &self.events[0]);
        if count(event, &profile.total()) > MOST_COUNT {
            return Err(io::Error::other("the Firefox Profiler cannot add up such large counts"));
        }
        let title = [&[self.command.clone()][..], &self.labels()[..1], &self.notes].concat();
        let epoch = ReferenceTimestamp::from_millis_since_unix_epoch(0.0);
        let mut firefox = Profile::new(&title.join("; "), epoch, SamplingInterval::from_millis(1));
        firefox.set_symbolicated(true);
        let threads = add_threads(&mut firefox, profile.threads());

        let mut categories = HashMap::new();
        let frame = |function| {
            let (object, color) =
                (profile.object(function), COLORS[categories.len() % COLORS.len()]);
            let category = (categories.entry(object))
                .or_insert_with(|| firefox.add_category(file_name(object), color));
            let frame = Frame::Label(firefox.intern_string(&self.name(function)));
            FrameInfo { frame, category_pair: (*category).into(), flags: FrameFlags::empty() }
        };
        let frames: Vec<_> = profile.functions().map(frame).collect();

        let (mut stacks, mut samples) = (HashMap::new(), vec![0; threads.len()]);
        for row in profile.rows() {
            let (thread, samples) = (threads[row.thread.index()], &mut samples[row.thread.index()]);
            let outwards = iter::successors(Some(row.stack), |&stack| profile.parent(stack));
            let new: Vec<_> =
                outwards.take_while(|&own| !stacks.contains_key(&(thread, own))).collect();
            for stack in new.into_iter().rev() {
                let frame = frames[profile.frame(stack).function.index()].clone();
                let frame = firefox.intern_frame(thread, frame);
                let parent = profile.parent(stack).map(|parent| stacks[&(thread, parent)]);
                stacks.insert((thread, stack), firefox.intern_stack(thread, parent, frame));
            }
            // A weight has 31 bits, so a greater count takes several samples.
            let mut left = count(event, &profile.cost(row));
            while let weight @ 1.. = left.try_into().unwrap_or(i32::MAX) {
                let time = Timestamp::from_millis_since_reference(f64::from(*samples));
                let stack = Some(stacks[&(thread, row.stack)]);
                firefox.add_sample(thread, time, stack, CpuDelta::from_millis(1.0), weight);
                (left, *samples) = (left - weight as u64, *samples + 1_u32);
            }
        }
        serde_json::to_writer(&mut *to, &firefox)?;
        writeln!(to)
    }
}

fn add_threads(firefox: &mut Profile, threads: &[Thread]) -> Vec<ThreadHandle> {
    let (start, mut processes) = (Timestamp::from_millis_since_reference(0.0), HashMap::new());
    let add = |Thread { pid, tid, name, program, part }| {
        let of_part = Option::map_or(part.clone(), String::new(), |part| format!(" ({part})"));
        let process = processes.entry((part, pid, program)).or_insert_with_key(|(.., program)| {
            firefox.add_process(&format!("{}{of_part}", file_name(program)), pid, start)
        });
        let thread = firefox.add_thread(*process, tid, start, pid == tid);
        firefox.set_thread_name(thread, &name);
        thread
    };
    threads.iter().cloned().map(add).collect()
}
