//! `--only`: counts inside some functions, and in what they call.

use std::collections::BTreeMap;
use std::ops::Range;

use hwtally::Reading;
use hwtally::command::records_of;
use hwtally_engine::{Boundary, Counts};
use hwtally_profile::Symbols;
use hwtally_report::profile::names::{NoMatch, is_named, word_of};
use hwtally_report::{Cause, Caveat, Record, Report, reason};

use super::contexts::{Contexts, Row};
use super::places::{Frame, Places};
use crate::failure::Failure;

/// The functions that the user has named. With none, everything is counted.
#[derive(Clone, Default)]
pub struct Only {
    typed: Vec<String>,
    /// For each, whether any file has such a function.
    is_found: Vec<bool>,
}

impl Only {
    pub fn new(typed: &[String]) -> Self {
        Self { typed: typed.to_vec(), is_found: vec![false; typed.len()] }
    }

    pub fn is_given(&self) -> bool {
        !self.typed.is_empty()
    }

    /// For each place, whether a wanted function is among its frames. Fails if a name matches no
    /// function, whether that was sampled or not.
    pub fn among(&self, places: &Places) -> Result<Vec<bool>, Failure> {
        let frames = (0..places.all().len()).map(|place| places.frames(place));
        let frames: Vec<_> = frames.collect();
        let has =
            |frames: &[Frame], typed: &str| frames.iter().any(|own| is_named(&own.name, typed));
        for typed in &self.typed {
            if !frames.iter().any(|frames| has(frames, typed))
                && !places.all_names().any(|name| is_named(&name, typed))
            {
                return Err(unknown(typed, places));
            }
        }
        Ok(frames.iter().map(|frames| self.typed.iter().any(|typed| has(frames, typed))).collect())
    }

    /// Where a file's functions start, and where the code of the wanted ones starts and ends.
    pub fn outline(&mut self, symbols: &Symbols) -> Vec<Boundary> {
        let mut wanted: Vec<Range<u64>> = Vec::new();
        for (typed, is_found) in self.typed.iter().zip(&mut self.is_found) {
            let code = symbols.code_of(word_of(typed), |name| is_named(name, typed));
            *is_found |= !code.is_empty();
            wanted.extend(code);
        }
        // Each change is an offset, whether a function starts there, and how many ranges do.
        let starts = symbols.function_starts().into_iter().map(|offset| (offset, true, 0));
        let edges = wanted.iter().flat_map(|code| [(code.start, false, 1), (code.end, false, -1)]);
        let mut changes: Vec<_> = starts.chain(edges).collect();
        changes.sort_by_key(|change| change.0);
        let mut open = 0;
        let boundary = |changes: &[(u64, bool, i32)]| {
            open += changes.iter().map(|change| change.2).sum::<i32>();
            Boundary::new(changes[0].0, changes.iter().any(|change| change.1), open > 0)
        };
        changes.chunk_by(|a, b| a.0 == b.0).map(boundary).collect()
    }
}

fn unknown(typed: &str, places: &Places) -> Failure {
    let error = NoMatch::new(typed, places.all_names());
    Failure::usage(format!("--only: {error}"), error.help())
}

/// The part of a run's contexts that lies in the wanted functions.
pub struct Selection {
    /// For each place, and each context, whether a wanted function is among its frames.
    places: Vec<bool>,
    contexts: Vec<bool>,
    /// For each context, whether it is on the way to one that has counts of those.
    leads_in: Vec<bool>,
    /// A wanted function is generated code, which the engine may have folded into an unwanted one.
    may_lack: bool,
}

impl Selection {
    /// Fails if a name matches no function, whether that has run or not.
    pub fn new(places: &Places, all: &Contexts) -> Result<Self, Failure> {
        let (Only { typed, is_found }, tree) = (places.only(), &all.contexts.all);
        let (mut is_found, mut is_generated) = (is_found.clone(), false);
        // Whether its own function is wanted, and whether that or an inlined one is.
        let mut look_at = |place| {
            let frames = if typed.is_empty() { return (true, true) } else { places.frames(place) };
            let mut is_wanted = |name: &str| {
                let matches =
                    typed.iter().zip(&mut is_found).filter(|(typed, _)| is_named(name, typed));
                matches.map(|(_, is_found)| *is_found = true).count() > 0
            };
            let wanted: Vec<_> = frames.iter().map(|frame| is_wanted(&frame.name)).collect();
            is_generated |= wanted[0] && places.is_generated(place);
            (wanted[0], wanted.contains(&true))
        };
        let (functions, in_places): (Vec<_>, Vec<_>) =
            (0..places.all().len()).map(&mut look_at).unzip();
        if let Some((typed, _)) = typed.iter().zip(is_found).find(|(_, is_found)| !is_found) {
            return Err(unknown(typed, places));
        }

        let mut contexts = vec![typed.is_empty(); tree.len()];
        for (context, &(parent, call)) in tree.iter().enumerate().skip(1) {
            let enters = call.is_some_and(|call| in_places[call.site] || functions[call.target]);
            contexts[context] = contexts[parent as usize] || enters;
        }
        let is_folded =
            |(&(_, call), &is_inside): (&(u32, Option<_>), &bool)| call.is_none() && !is_inside;
        let may_lack = is_generated && tree.iter().zip(&contexts).skip(1).any(is_folded);
        let mut selection = Self { places: in_places, contexts, leads_in: Vec::new(), may_lack };
        let mut leads_in = vec![false; tree.len()];
        all.rows()
            .iter()
            .filter(|row| selection.has(row))
            .for_each(|row| leads_in[row.context as usize] = true);
        for context in all.calls.keys().map(|row| row.context as usize) {
            leads_in[context] |= selection.has_context(context);
        }
        for (context, &(parent, _)) in tree.iter().enumerate().rev() {
            leads_in[parent as usize] |= leads_in[context];
        }
        selection.leads_in = leads_in;
        Ok(selection)
    }

    pub fn has(&self, row: &Row) -> bool {
        self.contexts[row.context as usize] || self.places[row.place as usize]
    }

    pub fn has_context(&self, context: usize) -> bool {
        self.contexts[context]
    }

    pub fn leads_in(&self, context: usize) -> bool {
        self.leads_in[context]
    }

    /// Makes the totals of a run's `report`, and those of its threads, the selection's.
    pub fn confine(&self, report: &mut Report, all: &Contexts, reading: &Reading) {
        let (mut total, mut threads) = (Counts::ZERO, BTreeMap::<u32, Counts>::new());
        for (index, row) in all.rows().iter().enumerate().filter(|(_, row)| self.has(row)) {
            all.add_to(&mut total, index);
            all.add_to(threads.entry(all.threads.all[row.thread as usize].tid).or_default(), index);
        }
        if total == Counts::ZERO && !self.leads_in[0] {
            report.problems.push("no function of --only has counted anything".into());
        }
        self.replace(&mut report.events, records_of(reading, &total));
        for thread in &mut report.threads {
            let own = threads.get(&thread.tid).unwrap_or(&Counts::ZERO);
            self.replace(&mut thread.events, records_of(reading, own));
        }
    }

    fn replace(&self, records: &mut [Record], parts: Vec<Record>) {
        for whole in records {
            if let Some(mut part) = parts.iter().find(|part| part.name == whole.name).cloned() {
                let lacking = self.may_lack.then_some(&Caveat::Partial);
                whole.caveats.iter().chain(lacking).for_each(|&caveat| part.caveat(caveat));
                *whole = part;
            }
        }
    }
}

/// Makes missing the values of `report` that are not `divisible` among functions.
pub fn drop_others(report: &mut Report, divisible: &[Record]) {
    let threads = report.threads.iter_mut().flat_map(|thread| &mut thread.events);
    for whole in report.events.iter_mut().chain(threads) {
        if !divisible.iter().any(|record| record.name == whole.name) {
            let what = "only the counting engine's events, or else sampled ones, can be kept to the functions of --only";
            let remedy = "mark that phase with --control, or with a region";
            let blank = Record::blank(&whole.name, whole.source, whole.scope);
            let blank = Record { unit: whole.unit.take(), is_metric: whole.is_metric, ..blank };
            *whole = blank.missing(reason(Cause::Unsupported, what, remedy));
        }
    }
}
