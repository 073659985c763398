//! Turns the sums of a run's samples into a profile, and says what that lacks.

use hwtally::Reading;
use hwtally::sampling::{SampledEvent, Sampler};
use hwtally_report::profile::{Builder, CUT, StackId, Thread};
use hwtally_report::text::grouped;
use hwtally_report::{Caveat, Profile, Record, Report};

use super::super::only;
use super::super::places::Places;
use super::super::recorder::Recorder;
use super::account::Account;
use super::stacks::{Row, Stacks, Sum};
use crate::failure::Failure;

/// Stacks that are less than whole are a problem from so much of the samples on.
const NOTABLE: f64 = 0.01;

pub struct Summary<'a> {
    pub sampler: &'a Sampler,
    pub stacks: &'a Stacks,
    /// For each site.
    pub place_of: &'a [usize],
    pub places: &'a Places,
}

/// The first value called `name` among `records` and their inputs that has no formula.
fn event_among<'a>(records: &'a [Record], name: &str) -> Option<&'a Record> {
    records.iter().find_map(|record| match record.formula {
        None => (record.name == name).then_some(record),
        Some(_) => event_among(&record.inputs, name),
    })
}

fn mark_partial(records: &mut [Record], name: &str) {
    for record in records {
        mark_partial(&mut record.inputs, name);
        if record.name == name {
            record.caveat(Caveat::Partial);
        }
    }
}

/// Makes each of the `totals` that of `profile`, or missing if that lacks it.
fn confine(totals: &mut Report, profile: &Profile) {
    let total = profile.total();
    let parts: Vec<_> = profile.measures().iter().map(|own| own.record(&total)).collect();
    // Those of threads stay missing.
    only::drop_others(totals, &[]);
    for whole in &mut totals.events {
        if let Some(part) = parts.iter().find(|part| part.name == whole.name) {
            whole.clone_from(part);
        }
    }
}

impl Summary<'_> {
    /// The profile and its problems. With `--only`, the `totals` become those of the functions.
    pub fn report(
        &self,
        reading: &Reading,
        has_stacks: bool,
        totals: &mut Report,
    ) -> Result<Report, Failure> {
        let mut rows: Vec<_> = self.stacks.rows.iter().map(|(&row, &sum)| (row, sum)).collect();
        rows.sort_unstable_by_key(|&(row, _)| row);
        let accounts = self.accounts(&rows, &totals.events);
        let of_events = accounts.iter().flat_map(|account| account.problems.clone());
        let problems = of_events.chain(self.problems(&rows)).collect();

        let is_confined = self.places.only().is_given();
        let may_hide_callers =
            is_confined && self.share(self.stacks.too_deep + self.stacks.astray, &rows).is_some();
        let mut values = self.sampler.values().to_vec();
        for account in accounts.iter().filter(|account| account.is_partial || may_hide_callers) {
            mark_partial(&mut values, &account.name);
        }
        if is_confined {
            let is_inside = self.inside(&self.places.only().among(self.places)?);
            rows.retain(|(row, _)| is_inside[row.node as usize]);
        }

        // An event has no column if only a formula wanted it, and that lacks another.
        let (mut builder, mut columns) =
            (Builder::new(&values), vec![None; self.sampler.events().len()]);
        for account in &accounts {
            let Some(column) = builder.events().position(|name| name == account.name) else {
                continue;
            };
            columns[account.event] = Some(column);
            builder.set_period(column, account.period);
            for &(marker, count) in
                account.unseen.iter().filter(|(_, count)| *count > 0 && !is_confined)
            {
                let name = if has_stacks { marker.into() } else { String::new() };
                let (thread, frame) =
                    (builder.thread(Thread { name, ..Thread::default() }), builder.marker(marker));
                let stack = builder.stack(None, frame);
                builder.add_samples(thread, stack, column, count, 0);
            }
        }
        let builder = if has_stacks { builder } else { builder.without_call_stacks() };
        let mut recorder = Recorder::with(builder, self.places, reading);
        self.add_rows(&mut recorder, &rows, &columns, has_stacks);
        let profile = recorder.builder.finish();
        if is_confined {
            confine(totals, &profile);
        }
        Ok(Report { profile: Some(profile), problems, ..Report::default() })
    }

    /// One for each of the sampler's events that could be sampled.
    fn accounts(&self, rows: &[(Row, Sum)], totals: &[Record]) -> Vec<Account> {
        let account = |(index, event): (usize, &SampledEvent)| {
            let own = event_among(self.sampler.values(), &event.name)
                .filter(|own| own.value.is_some())?;
            let sums = rows.iter().filter(|(row, _)| row.event == index).map(|&(_, sum)| sum);
            Some(Account::new(
                index,
                event,
                sums.fold(Sum::default(), Sum::and),
                own,
                event_among(totals, &event.name),
            ))
        };
        self.sampler.events().iter().enumerate().filter_map(account).collect()
    }

    fn place(&self, node: u32) -> Option<usize> {
        self.stacks.nodes[node as usize].1.map(|site| self.place_of[site as usize])
    }

    /// For each node, whether it passes through one of the places that are wanted.
    fn inside(&self, is_wanted: &[bool]) -> Vec<bool> {
        let mut is_inside = Vec::new();
        for (node, &(parent, _)) in (0..).zip(&self.stacks.nodes) {
            let is_within = parent.is_some_and(|parent| is_inside[parent as usize]);
            is_inside.push(is_within || self.place(node).is_some_and(|place| is_wanted[place]));
        }
        is_inside
    }

    fn add_rows(
        &self,
        recorder: &mut Recorder,
        rows: &[(Row, Sum)],
        columns: &[Option<usize>],
        has_stacks: bool,
    ) {
        let Stacks { nodes, threads, .. } = self.stacks;
        let mut stacks: Vec<Option<StackId>> = vec![None; nodes.len()];
        for (Row { thread, node, event }, sum) in rows {
            let Some(column) = columns[*event] else { continue };
            let outwards = std::iter::successors(Some(*node), |&node| nodes[node as usize].0);
            let new: Vec<_> =
                outwards.take_while(|&node| stacks[node as usize].is_none()).collect();
            for &node in new.iter().rev() {
                let parent = nodes[node as usize].0.and_then(|parent| stacks[parent as usize]);
                stacks[node as usize] = Some(match self.place(node) {
                    Some(place) => recorder.stack(parent, place),
                    None => {
                        let marker = recorder.builder.marker(CUT);
                        recorder.builder.stack(None, marker)
                    }
                });
            }
            let thread =
                if has_stacks { threads[*thread as usize].clone() } else { Thread::default() };
            let (thread, stack) = (recorder.builder.thread(thread), stacks[*node as usize]);
            let stack = stack.expect("it was made for this row");
            recorder.builder.add_samples(thread, stack, column, sum.count, sum.samples);
        }
    }

    /// So many `samples` as a percentage of all, if that is notable.
    fn share(&self, samples: u64, rows: &[(Row, Sum)]) -> Option<f64> {
        let all: u64 = rows.iter().map(|(_, sum)| sum.samples).sum();
        Some(samples as f64 / all as f64)
            .filter(|&share| share > NOTABLE)
            .map(|share| 100.0 * share)
    }

    /// What the stacks and the names lack.
    fn problems(&self, rows: &[(Row, Sum)]) -> Vec<String> {
        let Stacks { too_deep, astray, guessed, .. } = *self.stacks;
        let copy = self.sampler.stack_copy() >> 10;
        let more = if copy < 60 { "sample less often or raise `ulimit -l`, or " } else { "" };
        let deep = format!(
            "go on beyond the {copy} KiB that a sample copies, and begin with {CUT}; {more}use the \
             counting engine, which follows any depth"
        );
        let leading_nowhere = format!(
            "switch to another stack or pass through code that cannot be unwound, and begin with {CUT}; \
             build with unwind tables or frame pointers, and run Java with -XX:+PreserveFramePointer"
        );
        let unsure = "pass through files with no unwind tables, and lack callers unless those keep \
                      frame pointers; build them with either";
        let of_stacks = [(too_deep, &*deep), (astray, &leading_nowhere), (guessed, unsure)];
        let of_stacks = of_stacks.into_iter().filter_map(|(samples, what)| {
            Some(format!("{:.1}% of the stacks {what}", self.share(samples, rows)?))
        });
        let lost = Some(self.sampler.lost_notices()).filter(|&lost| lost > 0).map(|lost| {
            format!(
                "{} records of mappings and tasks found no room, so some samples may have no names or wrong \
                 ones; sample less often with -F or -c",
                grouped(lost)
            )
        });
        let mut samples = vec![0; self.places.all().len()];
        for (row, sum) in rows {
            self.place(row.node).inspect(|&place| samples[place] += sum.samples);
        }
        of_stacks.chain(lost).chain(self.places.problems_of(samples, "samples")).collect()
    }
}
