//! Turns calling contexts into stacks of frames.
//!
//! A context's frames are those of each call's site, and then those of the place that counted. The
//! stubs between a caller and its callee are left out.

use hwtally_engine::{Call, Counts, Way};
use hwtally_report::Profile;
use hwtally_report::profile::names::file_name;
use hwtally_report::profile::{FOLDED, RECURSION, StackId, Thread};

use super::contexts::{self, Contexts};
use super::only::Selection;
use super::recorder::Recorder;

/// What the code that runs in one context has above it.
#[derive(Clone, Copy, Default)]
struct Above {
    stack: Option<StackId>,
    /// The place that was called, if that is known.
    entry: Option<usize>,
    /// It is a stub, or the loader binding one, and only passes the call on.
    is_passage: bool,
    /// It has come from its own function, by a jump that looked like a tail call or from its start
    /// to its split-off rest.
    is_no_call: bool,
}

impl Recorder<'_> {
    /// The profile of the part of `contexts` that `selection` has.
    pub fn with_call_stacks(mut self, contexts: &Contexts, selection: &Selection) -> Profile {
        let thread = |contexts::Thread { pid, tid, name, program }: &contexts::Thread| Thread {
            pid: *pid,
            tid: *tid,
            name: name.clone(),
            program: program
                .map(|place| self.places.frames(place)[0].object.to_string())
                .unwrap_or_default(),
            part: None,
        };
        let mut threads: Vec<_> =
            contexts.threads.all.iter().map(thread).map(|it| (it, None)).collect();
        let mut thread = |recorder: &mut Self, number: u32| {
            let (thread, id) = &mut threads[number as usize];
            *id.get_or_insert_with(|| recorder.builder.thread(thread.clone()))
        };

        // What `--only` wants may be cheap, and under a fold.
        let is_dropped =
            if selection.has_context(0) { contexts.not_worth_a_stack() } else { Vec::new() };
        let mut above = vec![Above::default(); contexts.contexts.all.len()];
        for (context, &(parent, call)) in contexts.contexts.all.iter().enumerate().skip(1) {
            let (outer, parent) = (above[parent as usize], parent as usize);
            if is_dropped.get(context) == Some(&true) {
                let is_in_fold = is_dropped[parent] || contexts.contexts.all[parent].1.is_none();
                let stack = if is_in_fold { outer.stack } else { Some(self.marked(outer, FOLDED)) };
                let is_no_call = call.is_some_and(|call| self.is_no_call(call));
                above[context] = Above { stack, is_no_call, ..Above::default() };
            } else if selection.leads_in(context) {
                above[context] = self.above(outer, parent == 0, call);
            }
        }
        for (index, row) in contexts.rows().iter().enumerate().filter(|(_, row)| selection.has(row))
        {
            let mut counts = Counts::ZERO;
            contexts.add_to(&mut counts, index);
            let stack = self.stack_in(above[row.context as usize], row.place as usize);
            let thread = thread(&mut self, row.thread);
            self.add(thread, stack, &counts);
        }
        for (row, &calls) in &contexts.calls {
            let Above { stack, is_no_call, .. } = above[row.context as usize];
            if selection.has_context(row.context as usize) && !is_no_call {
                let frame = self.frames(row.place as usize).chain[0];
                let (stack, thread) =
                    (self.builder.stack(stack, frame), thread(&mut self, row.thread));
                self.builder.add_calls(thread, stack, calls);
            }
        }
        self.builder.finish()
    }

    fn above(&mut self, parent: Above, is_from_root: bool, call: Option<Call>) -> Above {
        let Some(call @ Call { way, site, target, is_recursive }) = call else {
            return Above { stack: Some(self.marked(parent, FOLDED)), ..Above::default() };
        };
        let is_no_call = self.is_no_call(call);
        let is_bound =
            |it: &Self, place| file_name(&it.places.frames(place)[0].object).starts_with("ld-");
        let is_from_stub = way.is_tail() && self.places.is_stub(site);
        let passes_on = is_from_stub
            || way.is_tail() && parent.is_passage && !self.are_in_one_object(site, target);
        let stack = match is_recursive {
            true => {
                let marked = self.marked(parent, RECURSION);
                Some(if passes_on || is_no_call { marked } else { self.stack(Some(marked), site) })
            }
            // The loader starts a program by a jump.
            false if passes_on || is_no_call || is_from_root && way.is_tail() => parent.stack,
            false => Some(self.stack_in(parent, site)),
        };
        let is_passage = self.places.is_stub(target) || is_from_stub && is_bound(self, target);
        Above { stack, entry: Some(target), is_passage, is_no_call }
    }

    fn is_no_call(&mut self, Call { way, site, target, .. }: Call) -> bool {
        way != Way::Signal
            && self.are_in_one_function(site, target)
            && (way == Way::Jump || self.places.is_rest(target) && !self.places.is_rest(site))
    }

    fn are_in_one_function(&mut self, place: usize, other: usize) -> bool {
        let function = self.frames(place).function;
        function == self.frames(other).function
    }

    fn are_in_one_object(&self, place: usize, other: usize) -> bool {
        self.places.object_of(place) == self.places.object_of(other)
    }

    /// The stack of the function that was called, at no particular line.
    fn callee(&mut self, above: Above) -> Option<StackId> {
        let entry = above.entry.filter(|&entry| !self.places.is_stub(entry));
        let frame = entry.map(|entry| self.frames(entry).function);
        frame.map(|frame| self.builder.stack(above.stack, frame)).or(above.stack)
    }

    fn marked(&mut self, above: Above, marker: &str) -> StackId {
        let (parent, marker) = (self.callee(above), self.builder.marker(marker));
        self.builder.stack(parent, marker)
    }

    /// The stack of `place`. If that is not in the function that was called, it has been reached by a
    /// jump that the engine could not tell for a tail call. But a JIT may just have renamed its code.
    fn stack_in(&mut self, above: Above, place: usize) -> StackId {
        let is_elsewhere = above.entry.is_some_and(|entry| {
            let are_generated = self.places.is_generated(entry) && self.places.is_generated(place);
            !are_generated && !self.are_in_one_function(entry, place)
        });
        let parent = if is_elsewhere { self.callee(above) } else { above.stack };
        self.stack(parent, place)
    }
}
