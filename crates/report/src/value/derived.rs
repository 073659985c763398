//! Values that are computed from others, and the pedigree that they inherit.

use hwtally_pmu::formula::Formula;

use super::{Cause, Number, Reason, Record, Sampling, Scope, Source, Status, reason};

/// The value of `formula` and the weakest status of its inputs. Allocates nothing.
#[inline]
pub fn evaluate(
    formula: &Formula,
    mut input: impl FnMut(usize) -> Option<(Number, Status)>,
) -> Option<(Number, Status)> {
    let (mut weakest, mut is_whole) = (Status::Exact, true);
    let value = formula.evaluate(|index| {
        let (number, status) = input(index).unwrap_or((Number::Count(0), Status::Missing));
        weakest = weakest.max(status);
        is_whole &= number.count().is_some();
        number.as_f64()
    })?;
    let is_count = formula.is_count() && is_whole && value < u64::MAX as f64;
    let number = if is_count { Number::Count(value as u64) } else { Number::Real(value) };
    (weakest != Status::Missing).then_some((number, weakest))
}

impl Record {
    /// Computes a derived value afresh from its `inputs`, as after they have been summed. Any
    /// other record stays as it is.
    pub fn recompute(&mut self) {
        let Some(text) = &self.formula else { return };
        match Formula::parse(text) {
            Ok(formula) if formula.inputs().len() == self.inputs.len() => self.compute(&formula),
            // Its inputs were never counted, and its reason says why.
            _ if self.inputs.is_empty() && self.reason.is_some() => {}
            _ => {
                let what = "its saved formula cannot be computed from its saved inputs";
                self.withdraw(reason(Cause::Undefined, what, "measure again"));
            }
        }
    }

    /// Takes the value and the pedigree from `inputs`, which are those of `formula`.
    pub fn compute(&mut self, formula: &Formula) {
        let inputs = &self.inputs;
        self.source = common(inputs.iter().map(|input| input.source)).unwrap_or(Source::Mixed);
        self.scope = common(inputs.iter().map(|input| input.scope)).unwrap_or(Scope::Mixed);
        let Some((number, status)) =
            evaluate(formula, |index| Some((inputs[index].value?, inputs[index].status)))
        else {
            return self.withdraw(why_not(formula, inputs));
        };
        (self.value, self.status, self.reason) = (Some(number), status, None);
        self.coverage = inputs.iter().filter_map(|input| input.coverage).reduce(f64::min);
        self.sampling = sampling(formula, inputs, number.as_f64());
        let caveats: Vec<_> = inputs.iter().flat_map(|input| &input.caveats).copied().collect();
        caveats.into_iter().for_each(|caveat| self.caveat(caveat));
    }

    /// Unlike [`Record::missing`], keeps what a later [`Record::recompute`] needs.
    fn withdraw(&mut self, reason: Reason) {
        (self.value, self.status, self.reason) = (None, Status::Missing, Some(reason));
        (self.coverage, self.stddev, self.sampling) = (None, None, None);
    }
}

/// What the errors of sampled `inputs` do to the `value` of `formula`, each on its own.
fn sampling(formula: &Formula, inputs: &[Record], value: f64) -> Option<Sampling> {
    let of_input = |(moved, input): (usize, &Record)| {
        let Sampling { samples, error } = input.sampling?;
        let effect = |shift: f64| {
            let shifted = formula.evaluate(|index| {
                let own = inputs[index].value.map_or(0.0, Number::as_f64);
                if index == moved { own + shift } else { own }
            });
            shifted.map_or(0.0, |shifted| (shifted - value).abs())
        };
        // A count that may be 0 is halved, so that a ratio to it keeps a finite error.
        let fall = error.min(input.value?.as_f64() / 2.0);
        Some(Sampling { samples, error: effect(error).max(effect(-fall)) })
    };
    inputs.iter().enumerate().filter_map(of_input).reduce(Sampling::and)
}

/// The one value that all have.
fn common<T: PartialEq>(mut all: impl Iterator<Item = T>) -> Option<T> {
    let first = all.next()?;
    all.all(|other| other == first).then_some(first)
}

fn why_not(formula: &Formula, inputs: &[Record]) -> Reason {
    if let Some((name, why)) = inputs.iter().find_map(|i| Some((&i.name, i.reason.as_ref()?))) {
        return why.of_input(name);
    }
    let value = |index: usize| inputs[index].value.map_or(f64::NAN, Number::as_f64);
    match formula.zero_divisor(value) {
        Some(divisor) => {
            let what = format!("division by zero: {divisor} is 0");
            reason(Cause::Undefined, what, "measure work in which it is not")
        }
        None => reason(Cause::Undefined, "its formula gives no finite number", "scale it down"),
    }
}
