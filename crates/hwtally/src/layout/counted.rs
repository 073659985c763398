//! The value of an event that kernel counters count.

use std::sync::Arc;

use hwtally_report::{Cause, Caveat, Number, Reason, Record, Status, reason};

use super::scale::{Sample, Total};
use super::turns::Turns;
use super::{Span, UNKNOWN, unread};
use crate::machine::evidence::Evidence;

/// An event spread over kernel counters.
#[derive(Clone, Debug)]
pub(crate) struct Counted {
    /// One for each PMU that counts it. Each is scaled on its own, since the rate of an event on
    /// one core type says nothing of its rate on another.
    pub parts: Vec<Part>,
    /// For tasks that move between core types.
    pub turns: Option<Arc<Turns>>,
    /// Some core types lack the event, so a task that stayed on those has no value.
    pub is_partial: bool,
    /// Where the PMU may be filtered, what a 0 needs in order to be believed.
    pub evidence: Option<Evidence>,
    /// Turns a count into the event's unit.
    pub scale: Option<f64>,
}

/// An event's counters on one PMU.
#[derive(Clone, Debug)]
pub(crate) struct Part {
    /// The PMU's `type`.
    pub pmu: u32,
    /// In order of site.
    pub slots: Vec<Slot>,
    /// The hidden entry that holds this part alone, if its sums are kept apart.
    #[cfg_attr(not(feature = "report"), expect(dead_code))]
    pub entry: Option<usize>,
}

/// Where one kernel counter stands in a snapshot.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Slot {
    /// Counters of one site take turns; those of different sites add up.
    pub site: Site,
    /// The group's time enabled. Its time running is the next word.
    pub times: usize,
    pub value: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Site {
    Thread(u32),
    Cpu(u32),
}

impl Counted {
    /// Its slot, if that is all there is to it.
    pub fn plain_slot(&self) -> Option<Slot> {
        let [Part { slots, .. }] = &self.parts[..] else { return None };
        let is_plain = self.turns.is_none() && self.evidence.is_none() && self.scale.is_none();
        (is_plain && slots.len() == 1).then(|| slots[0])
    }

    /// This event at one site alone.
    pub fn at(&self, site: Site) -> Self {
        let part = |part: &Part| {
            let from = &part.slots[part.slots.partition_point(|slot| slot.site < site)..];
            let slots = from.iter().take_while(|slot| slot.site == site).copied().collect();
            Part { slots, ..*part }
        };
        Self { parts: self.parts.iter().map(part).collect(), turns: self.turns.clone(), ..*self }
    }

    /// Gives `visit` what `part` did at each site, and for how long that site was at work with
    /// none of our groups on the PMU.
    #[inline]
    pub(super) fn samples(
        &self,
        part: &Part,
        span: Span,
        mut visit: impl FnMut(Sample, u64),
    ) -> Option<()> {
        for slots in part.slots.chunk_by(|a, b| a.site == b.site) {
            let mut samples = slots.iter().map(|slot| span.sample(slot));
            let first = samples.next()??;
            let sample = samples.try_fold(first, |sum, sample| Some(sum.or(sample?)))?;
            if let Some(evidence) = self.evidence
                && slots.iter().any(|slot| !matches!(span.end[slot.value], 0 | UNKNOWN))
            {
                evidence.note();
            }
            match &self.turns {
                Some(turns) => {
                    let stay = turns.stay(span, slots[0].site, part.pmu)?;
                    visit(Sample { enabled: stay.seen, ..sample }, stay.unseen);
                }
                None => visit(sample, 0),
            }
        }
        Some(())
    }

    fn total(&self, span: Span) -> Option<Total> {
        let mut total = Total::default();
        for part in &self.parts {
            let mut own = Total::default();
            self.samples(part, span, |sample, unseen| {
                own.add(sample);
                total.add_unseen(unseen);
            })?;
            total.join(own);
        }
        if !self.is_partial {
            total.share_of = self.whole_time(span);
        }
        Some(total)
    }

    /// The tasks' time on all the core types of a hybrid, or else 0.
    fn whole_time(&self, span: Span) -> u64 {
        let Some(turns) = &self.turns else { return 0 };
        let sites = self.parts[0].slots.chunk_by(|a, b| a.site == b.site);
        sites.map(|slots| turns.whole_time(span, slots[0].site)).fold(0, u64::saturating_add)
    }

    #[inline]
    pub(super) fn number(&self, span: Span) -> Option<(Number, Status)> {
        self.judge(&self.total(span)?).ok()
    }

    /// The value of a total, or the way to say why it has none.
    pub(super) fn judge(&self, total: &Total) -> Result<(Number, Status), fn() -> Reason> {
        if self.is_partial && total.enabled == 0 {
            return Err(stayed_elsewhere);
        }
        let count = total.estimate().ok_or(no_turn as fn() -> Reason)?;
        if total.raw == 0 && total.running > 0 && self.evidence.is_some_and(|own| !own.exists()) {
            return Err(Evidence::lack);
        }
        let status = if total.coverage().is_some() { Status::Scaled } else { Status::Exact };
        let scaled = self.scale.map(|scale| Number::Real(count as f64 * scale));
        Ok((scaled.unwrap_or(Number::Count(count)), status))
    }

    pub(super) fn record(&self, blank: Record, span: Span) -> Record {
        let Some(total) = self.total(span) else { return blank.missing(unread()) };
        let mut record = self.record_of(blank, &total);
        if self.is_partial && record.status == Status::Exact {
            let whole = self.whole_time(span);
            record.coverage = (total.running < whole).then(|| total.running as f64 / whole as f64);
        }
        record
    }

    pub(super) fn record_of(&self, blank: Record, total: &Total) -> Record {
        let (number, status) = match self.judge(total) {
            Ok(value) => value,
            Err(why) => return blank.missing(why()),
        };
        let mut record = Record {
            value: Some(number),
            status,
            coverage: total.coverage(),
            raw: (status == Status::Scaled).then_some(total.raw),
            running: Some(total.running),
            ..blank
        };
        if total.guesses_the_core_type() {
            record.caveat(Caveat::Approximate);
        }
        record
    }
}

fn no_turn() -> Reason {
    let what = "it never got a turn on a counter of the cores that did the work";
    reason(Cause::NotCounted, what, "count fewer events at once, or for longer")
}

fn stayed_elsewhere() -> Reason {
    let what = "nothing ran on the core type that has this event";
    reason(Cause::NotCounted, what, "pin the work to such a core with taskset")
}
