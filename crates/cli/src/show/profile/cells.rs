//! What the tables of a profile share: their numbers, and the choice of their rows.

use hwtally_report::profile::names::{file_name, shortened};
use hwtally_report::profile::{Cost, FunctionId, Measure};
use hwtally_report::text::{Align, Columns, grouped};
use hwtally_report::{Number, Profile};

use crate::show::sampling;

/// Without `--top`, a table has at most so many rows for the first event,
pub const ROWS: usize = 10;
/// and so many more for each other event,
const ROWS_OF_OTHERS: usize = 3;
/// each with so much of the whole.
const NOTABLE: f64 = 0.005;

/// A profile, and what its tables show of it.
#[derive(Clone)]
pub struct Cells<'a> {
    pub profile: &'a Profile,
    pub measures: Vec<Measure<'a>>,
    /// What percentages are of.
    pub total: Cost,
    pub top: Option<usize>,
}

impl<'a> Cells<'a> {
    /// `None` if the profile has no event.
    pub fn new(profile: &'a Profile, top: Option<usize>) -> Option<Self> {
        let measures = profile.measures();
        (!measures.is_empty()).then(|| Self { profile, measures, total: profile.total(), top })
    }

    /// What rows are ranked by: the first event that counted anything.
    pub fn ranking(&self) -> &Measure<'a> {
        let counted = self.measures.iter().find(|measure| measure.weight(&self.total) > 0.0);
        counted.unwrap_or(&self.measures[0])
    }

    /// An empty table: the columns of [`Cells::numbers`], then these of numbers, then of words.
    pub fn table(&self, numbers: &[&str], words: &[&str]) -> Columns {
        let right = [Align::Right].repeat(4 * self.measures.len() + numbers.len());
        let mut table = Columns::new(right.into_iter().chain(words.iter().map(|_| Align::Left)));
        let names = self.measures.iter().flat_map(|measure| {
            let [error, samples] = sampling::headings(measure.sampling(&self.total).is_some());
            [measure.name(), "", error, samples]
        });
        table.row(names.chain([numbers, words].concat()));
        table
    }

    /// The heading of [`Cells::calls`], unless there are none.
    pub fn calls_heading(&self) -> &'static str {
        if self.profile.has_calls() { "calls" } else { "" }
    }

    /// Each value of `cost`, with its percentage and any error and samples.
    pub fn numbers(&self, cost: &Cost) -> impl Iterator<Item = String> {
        self.measures.iter().flat_map(|measure| {
            let total = (!measure.is_metric()).then(|| measure.weight(&self.total));
            let sampled = sampling::cells(measure.sampling(cost), total);
            self.pair(measure, cost).into_iter().chain(sampled)
        })
    }

    pub fn pair(&self, measure: &Measure, cost: &Cost) -> [String; 2] {
        let Some(value) = measure.value(cost) else { return ["-".into(), String::new()] };
        let mark = |short| if cost.may_be_short() { short } else { "" };
        let number = match value {
            _ if measure.is_metric() => {
                let ratio = grouped(format!("{:.3}", value.as_f64()));
                return [format!("{}{ratio}", mark("~")), String::new()];
            }
            Number::Count(count) if !measure.is_time() => grouped(count),
            _ => sampling::amount(value.as_f64(), measure.is_time()),
        };
        let total = measure.weight(&self.total);
        let percent = (total > 0.0).then(|| format!("{:.1}%", 100.0 * value.as_f64() / total));
        [format!("{}{number}", mark("≥")), percent.unwrap_or_default()]
    }

    /// Nothing for none, as an inlined function has.
    pub fn calls(&self, cost: &Cost) -> String {
        match self.profile.calls(cost) {
            0 => String::new(),
            calls => format!("{}{}", if cost.may_be_short() { "≥" } else { "" }, grouped(calls)),
        }
    }

    /// The rows to show, the costliest first, and then a row for the rest if there are any.
    pub fn costliest<T>(
        &self,
        rows: Vec<T>,
        cost: impl Fn(&T) -> &Cost,
    ) -> (Vec<T>, Option<(usize, Cost)>) {
        let order = |measure: &Measure| {
            let mut order: Vec<_> =
                rows.iter().map(|row| measure.weight(cost(row))).zip(0..).collect();
            order.sort_by(|a: &(f64, usize), b| b.0.total_cmp(&a.0));
            order
        };
        let (ranked, mut is_shown) = (order(self.ranking()), vec![false; rows.len()]);
        if self.top.is_some() || rows.len() <= ROWS / 2 {
            ranked.iter().take(self.top.unwrap_or(ROWS)).for_each(|&(_, at)| is_shown[at] = true);
        } else {
            for measure in &self.measures {
                let most =
                    if measure.name() == self.ranking().name() { ROWS } else { ROWS_OF_OTHERS };
                let least = NOTABLE * measure.weight(&self.total);
                let notable = order(measure).into_iter().take(most).filter(|row| row.0 > least);
                notable.for_each(|(_, at)| is_shown[at] = true);
            }
            is_shown[ranked[0].1] = true;
        }
        let mut rest = (0, Cost::default());
        for (row, _) in rows.iter().zip(&is_shown).filter(|(_, is_shown)| !**is_shown) {
            rest.0 += 1;
            rest.1 += cost(row);
        }
        let mut rows: Vec<_> = rows.into_iter().map(Some).collect();
        let shown =
            ranked.iter().filter(|row| is_shown[row.1]).filter_map(|row| rows[row.1].take());
        (shown.collect(), (rest.0 > 0).then_some(rest))
    }

    /// Adds the row for the rest, which has nothing in so many columns after the values.
    pub fn add_rest(&self, table: &mut Columns, rest: Option<(usize, Cost)>, blanks: usize) {
        if let Some((rows, cost)) = rest {
            let words = vec![String::new(); blanks].into_iter();
            table
                .row(self.numbers(&cost).chain(words).chain([format!("({} more)", grouped(rows))]));
        }
    }

    pub fn name(&self, function: FunctionId) -> String {
        shortened(self.profile.name(function)).into()
    }

    /// The name of the file that holds a function.
    pub fn object(&self, function: FunctionId) -> &'a str {
        file_name(self.profile.object(function))
    }
}
