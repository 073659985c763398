//! Judges the estimate, and prints the results as Markdown.

use crate::model::{Cost, Outcome};
use crate::native::Times;
use crate::programs::{Half, Row};

/// Times this far apart are a slowdown, and times this close are equal.
const SLOWDOWN: f64 = 1.5;
const EQUAL: f64 = 1.05;
/// The least ratio that counts as showing a difference.
const SHOWN: f64 = 1.2;

/// In percent.
const NOTICED_TARGET: f64 = 92.0;
const SIZED_TARGET: f64 = 75.0;
const FALSE_ALARM_TARGET: f64 = 10.0;
const ERROR_TARGET: f64 = 20.0;

type Quantity = fn(&Cost) -> f64;
const TIME: Quantity = |cost| cost.milliseconds;
const ESTIMATE: Quantity = |cost| cost.cycles;
const INSTRUCTIONS: Quantity = |cost| cost.instructions;

impl Outcome<'_> {
    /// A pair's second variant over its first.
    fn ratio(&self, quantity: Quantity) -> f64 {
        quantity(&self.costs[1]) / quantity(&self.costs[0])
    }

    fn is_slowdown(&self) -> bool {
        !self.row.is_stock() && apart(self.ratio(TIME)) >= SLOWDOWN
    }

    fn is_equal(&self) -> bool {
        !self.row.is_stock() && apart(self.ratio(TIME)) <= EQUAL
    }

    /// Whether the variant that is slower natively is shown as the slower.
    fn is_noticed(&self, quantity: Quantity) -> bool {
        let ratio = self.ratio(quantity);
        (if self.ratio(TIME) > 1.0 { ratio } else { ratio.recip() }) >= SHOWN
    }

    /// Whether the ratio is within a factor of two of the native one.
    fn is_sized(&self, quantity: Quantity) -> bool {
        apart(self.ratio(quantity) / self.ratio(TIME)) <= 2.0
    }

    fn is_false_alarm(&self, quantity: Quantity) -> bool {
        apart(self.ratio(quantity)) >= SHOWN
    }

    fn verdict(&self) -> &'static str {
        match (self.is_slowdown(), self.is_equal()) {
            (true, _) if !self.is_noticed(ESTIMATE) => "**unnoticed**",
            (true, _) if !self.is_sized(ESTIMATE) => "**missized**",
            (true, _) => "slowdown",
            (_, true) if self.is_false_alarm(ESTIMATE) => "**false alarm**",
            (_, true) => "equal",
            _ => "not judged",
        }
    }
}

/// A quantity, and how much of it makes a millisecond: the median of the tuning half's programs.
struct Scale {
    quantity: Quantity,
    factor: Option<f64>,
}

impl Scale {
    fn fit(outcomes: &[Outcome], quantity: Quantity) -> Self {
        let costs = outcomes.iter().filter(|it| it.row.sets_scale()).map(|it| &it.costs[0]);
        Self { quantity, factor: median(costs.map(|cost| quantity(cost) / cost.milliseconds)) }
    }

    /// In percent of the native time.
    fn error(&self, program: &Outcome) -> f64 {
        let cost = &program.costs[0];
        let factor = self.factor.expect("the tuning half's programs run whenever any does");
        100.0 * ((self.quantity)(cost) / factor / cost.milliseconds - 1.0)
    }
}

/// The larger over the smaller.
fn apart(ratio: f64) -> f64 {
    ratio.max(ratio.recip())
}

fn median(values: impl Iterator<Item = f64>) -> Option<f64> {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    let last = values.len().checked_sub(1)?;
    Some(values[last / 2].midpoint(values[values.len() / 2]))
}

pub fn print_times(rows: &[Row], times: &[Times]) {
    println!(
        "| Name | Kind | Half | Native ms | Second variant | Ratio |\n|---|---|---|--:|--:|--:|"
    );
    for (row, times) in rows.iter().zip(times) {
        print!(
            "| {} | {} | {} | {:.1} |",
            row.name,
            row.kind,
            row.half.name(),
            times.milliseconds[0]
        );
        match times.milliseconds[..] {
            [first, second] => println!(" {second:.1} | {:.2} |", second / first),
            _ => println!(" | |"),
        }
    }
}

pub fn print(outcomes: &[Outcome], shown: impl Fn(&Row) -> bool) {
    let scales = [ESTIMATE, INSTRUCTIONS].map(|quantity| Scale::fit(outcomes, quantity));
    println!("Parts are percentages: execution / chains / speculation / fetch / memory.");
    println!("MPKI is branch misses in a thousand instructions.");
    if let [Some(cycles), Some(instructions)] = scales.each_ref().map(|scale| scale.factor) {
        let [cycles, instructions] = [cycles / 1e6, instructions / 1e6];
        println!(
            "A nanosecond is {cycles:.2} estimated cycles, or {instructions:.2} instructions."
        );
    }
    for half in Half::BOTH {
        let (programs, pairs): (Vec<_>, Vec<_>) = outcomes
            .iter()
            .filter(|it| it.row.half == half && shown(it.row))
            .partition(|it| it.row.is_stock());
        if pairs.is_empty() && programs.is_empty() {
            continue;
        }
        println!("\n## The {} half", half.name());
        if !pairs.is_empty() {
            print_pairs(&pairs);
        }
        if !programs.is_empty() {
            print_programs(&programs, &scales);
        }
        print_measures(&pairs, &programs, &scales);
    }
}

const COST_HEADING: &str = "ms | Mcycles | Parts | MPKI";

fn cost_cells(cost: &Cost) -> String {
    let parts = cost.parts.map(|part| format!("{:.0}", 100.0 * part / cost.cycles)).join("/");
    let misses = 1e3 * cost.branch_misses / cost.instructions;
    format!("{:.1} | {:.1} | {parts} | {misses:.1}", cost.milliseconds, cost.cycles / 1e6)
}

fn print_pairs(pairs: &[&Outcome]) {
    print!("\n| Pair | Verdict | Native | Estimate | Instructions |");
    println!(" First: {COST_HEADING} | Second: {COST_HEADING} |\n|---|---|{}", "--:|".repeat(11));
    for pair in pairs {
        print!("| {} | {} |", pair.row.name, pair.verdict());
        for quantity in [TIME, ESTIMATE, INSTRUCTIONS] {
            print!(" {:.2}x |", pair.ratio(quantity));
        }
        println!(" {} | {} |", cost_cells(&pair.costs[0]), cost_cells(&pair.costs[1]));
    }
}

fn print_programs(programs: &[&Outcome], scales: &[Scale; 2]) {
    println!("\n| Program | Estimate's error | Instructions' error | {COST_HEADING} |");
    println!("|---|{}", "--:|".repeat(6));
    for program in programs {
        let [estimate, instructions] = scales.each_ref().map(|scale| scale.error(program));
        let (name, cells) = (&program.row.name, cost_cells(&program.costs[0]));
        println!("| {name} | {estimate:+.0}% | {instructions:+.0}% | {cells} |");
    }
}

fn print_measures(pairs: &[&Outcome], programs: &[&Outcome], scales: &[Scale; 2]) {
    println!("\n| Measure | Estimate | Instructions | Target | |\n|---|--:|--:|---|---|");
    let slowdowns: Vec<_> = pairs.iter().copied().filter(|pair| pair.is_slowdown()).collect();
    let equals: Vec<_> = pairs.iter().copied().filter(|pair| pair.is_equal()).collect();
    let share = |pairs: &[&Outcome], test: fn(&Outcome, Quantity) -> bool| {
        scales.each_ref().map(|scale| {
            let (count, all) =
                (pairs.iter().filter(|it| test(it, scale.quantity)).count(), pairs.len());
            (all > 0).then(|| (100.0 * count as f64 / all as f64, format!(" ({count} of {all})")))
        })
    };
    let errors = scales.each_ref().map(|scale| {
        let error = median(programs.iter().map(|program| scale.error(program).abs()))?;
        Some((error, format!(" (of {})", programs.len())))
    });
    type Bound = (&'static str, fn(&f64, &f64) -> bool);
    let [at_least, under, at_most]: [Bound; 3] =
        [("at least", f64::ge), ("under", f64::lt), ("at most", f64::le)];
    for (what, values, (bound, meets), target) in [
        (
            "Slowdowns of 1.5x or more shown as 20% or more",
            share(&slowdowns, |pair, quantity| pair.is_noticed(quantity)),
            at_least,
            NOTICED_TARGET,
        ),
        (
            "Slowdowns shown, and sized within a factor of two",
            share(&slowdowns, |pair, quantity| {
                pair.is_noticed(quantity) && pair.is_sized(quantity)
            }),
            at_least,
            SIZED_TARGET,
        ),
        (
            "Pairs within 5% in time shown 20% apart",
            share(&equals, |pair, quantity| pair.is_false_alarm(quantity)),
            under,
            FALSE_ALARM_TARGET,
        ),
        ("Median error on stock programs", errors, at_most, ERROR_TARGET),
    ] {
        if let [Some((estimate, of)), Some((plain, plain_of))] = values {
            let verdict = if meets(&estimate, &target) { "met" } else { "**missed**" };
            print!("| {what} | {estimate:.0}%{of} | {plain:.0}%{plain_of} |");
            println!(" {bound} {target}% | {verdict} |");
        }
    }
}
