//! A profile's costs as columns of numbers that add up, and the measures that read them.
//!
//! The script sums rows in ways that cannot be listed beforehand, as for an inverted flame graph.
//! So what is wrong with a row is a column too, of 0 or 1, and every sum of rows keeps its pedigree.

use hwtally_pmu::formula::Formula;
use hwtally_report::profile::{Cost, Measure};
use hwtally_report::table::pedigree;
use hwtally_report::text::printable;
use hwtally_report::{Caveat, Number, Profile, Record};
use serde::Serialize;

enum Column<'a> {
    Calls,
    /// Whether folding may have hidden some of the cost.
    Short,
    Count(Measure<'a>),
    Samples(Measure<'a>),
    Missing(Measure<'a>),
    /// Whether the value has this caveat, which not all rows have.
    Caveat(Measure<'a>, Caveat),
}

/// `Recipe` in `script/measure.js`.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Recipe {
    pub name: String,
    unit: Option<String>,
    is_metric: bool,
    #[serde(flatten)]
    kind: Kind,
}

#[derive(Clone, Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Kind {
    Event {
        column: usize,
        /// The pedigree of a row that has nothing wrong with it.
        pedigree: String,
        caveats: Vec<(usize, Caveat)>,
        loss: Option<Loss>,
        sampling: Option<Samples>,
    },
    Derived {
        definition: String,
        /// The same with `x0`, `x1` and so on for the inputs.
        formula: String,
        inputs: Vec<Recipe>,
    },
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Samples {
    column: usize,
    /// The error of a count of 0, from which that of any other follows.
    least_error: f64,
}

/// Why some rows have no count.
#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Loss {
    column: usize,
    reason: String,
    /// Whether any sum with such a row is missing. Otherwise only one of 0 is.
    spoils_sums: bool,
}

pub struct Columns<'a> {
    profile: &'a Profile,
    columns: Vec<Column<'a>>,
    /// What was asked for, and then the other inputs of formulas.
    pub recipes: Vec<Recipe>,
}

impl<'a> Columns<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let columns = vec![Column::Calls, Column::Short];
        let mut this = Self { profile, columns, recipes: Vec::new() };
        let (total, costs) = (profile.total(), profile.own_costs());
        let additive = profile.additive_measures();
        let mut events = Vec::new();
        for measure in &additive {
            let whole = measure.record(&total);
            if whole.formula.is_none() {
                events.push(this.event(measure, &whole, &costs));
            }
        }
        for measure in profile.measures().iter().chain(&additive) {
            let recipe = recipe(&measure.record(&total), &events)
                // A preset hides an input that has its own name.
                .unwrap_or_else(|| this.event(measure, &measure.record(&total), &costs));
            if this.recipes.iter().all(|known| known.name != recipe.name) {
                this.recipes.push(recipe);
            }
        }
        this
    }

    fn add(&mut self, column: Column<'a>) -> usize {
        self.columns.push(column);
        self.columns.len() - 1
    }

    fn event(&mut self, measure: &Measure<'a>, whole: &Record, costs: &[Cost]) -> Recipe {
        let sound = measure.record(&Cost::default());
        let lost = costs.iter().find(|cost| measure.value(cost).is_none());
        let loss = lost.and_then(|cost| measure.record(cost).reason).map(|reason| Loss {
            column: self.add(Column::Missing(measure.clone())),
            reason: reason.to_string(),
            spoils_sums: whole.value.is_none(),
        });
        // A missing total has no caveats, so its rows must tell theirs.
        let mut caveats = whole.caveats.clone();
        if whole.value.is_none() {
            caveats.extend(costs.iter().flat_map(|cost| measure.record(cost).caveats));
            caveats.sort();
            caveats.dedup();
        }
        caveats.retain(|caveat| !sound.caveats.contains(caveat));
        let column = |caveat| (self.add(Column::Caveat(measure.clone(), caveat)), caveat);
        let caveats = caveats.into_iter().map(column).collect();
        let column = self.add(Column::Count(measure.clone()));
        let sampling = sound.sampling.map(|none| Samples {
            column: self.add(Column::Samples(measure.clone())),
            least_error: none.error,
        });
        let pedigree = pedigree(&sound);
        Recipe::new(whole, Kind::Event { column, pedigree, caveats, loss, sampling })
    }

    /// A list of numbers for each column.
    pub fn of<'c>(&self, costs: impl Iterator<Item = &'c Cost> + Clone) -> Vec<Vec<Number>> {
        let flag = |holds: bool| Number::Count(holds.into());
        let cell = |column: &Column, cost: &Cost| match column {
            Column::Calls => Number::Count(self.profile.calls(cost)),
            Column::Short => flag(cost.may_be_short()),
            Column::Count(measure) => {
                measure.value(cost).unwrap_or_else(|| Number::Real(measure.weight(cost)))
            }
            Column::Samples(measure) => {
                Number::Count(measure.sampling(cost).map_or(0, |sampling| sampling.samples))
            }
            Column::Missing(measure) => flag(measure.value(cost).is_none()),
            Column::Caveat(measure, caveat) => {
                let record = measure.record(cost);
                flag(record.value.is_none() || record.caveats.contains(caveat))
            }
        };
        let cells = |column| costs.clone().map(|cost| cell(column, cost)).collect();
        self.columns.iter().map(cells).collect()
    }
}

impl Recipe {
    fn new(Record { name, unit, is_metric, .. }: &Record, kind: Kind) -> Self {
        Self { name: printable(name).into(), unit: unit.clone(), is_metric: *is_metric, kind }
    }
}

/// How to work out values like `record` from the `events`, if they have all its inputs.
fn recipe(record: &Record, events: &[Recipe]) -> Option<Recipe> {
    let Some(definition) = record.formula.clone() else {
        return events.iter().find(|event| event.name == printable(&record.name)).cloned();
    };
    let inputs = record.inputs.iter().map(|input| recipe(input, events));
    let inputs: Vec<_> = inputs.collect::<Option<_>>()?;
    let names: Vec<_> = (0..inputs.len()).map(|index| Formula::name(format!("x{index}"))).collect();
    let formula = Formula::parse(&definition).ok()?.substitute(&names).ok()?.to_string();
    Some(Recipe::new(record, Kind::Derived { definition, formula, inputs }))
}
