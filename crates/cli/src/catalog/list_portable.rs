//! The presets and metrics in `hwtally list`.

use hwtally::catalog::Vocabulary;
use hwtally::internal::{Meaning, meaning_here};
use hwtally::{Builder, Counter};
use hwtally_pmu::Cpu;
use hwtally_pmu::{Metric, Preset};

use super::Files;
use super::list::{Kind, Listed, try_out};
use crate::failure::Failure;

/// Those that `is_sought` accepts, each as every core type defines it. `here` adds what this
/// machine makes of them, which without a PMU is the engine's definition.
pub fn entries(
    files: &Files,
    cores: &[Cpu],
    here: bool,
    is_sought: impl Fn(&Listed) -> bool,
) -> Result<Vec<Listed>, Failure> {
    let vocabulary = Vocabulary::new(&files.definitions, &[])?;
    let builder = files.definitions.iter().fold(Counter::builder(), Builder::definitions);
    let mut all = Vec::new();
    for blank in blanks(&vocabulary).into_iter().filter(is_sought) {
        let name = blank.name.as_str();
        let trial = || here.then(|| try_out(builder.clone(), name));
        let defined = |cpu: &'static str, meaning: Meaning| Listed {
            cpu,
            definition: Some(meaning.formula.to_string()),
            approximate: Some(meaning.is_approximate),
            ..blank.clone()
        };
        let on_cores = cores.iter().map(|&core| vocabulary.write_out(name, core));
        let mut rows: Vec<_> = match on_cores.collect::<Result<Vec<_>, _>>() {
            Ok(each) => {
                each.into_iter().flatten().map(|w| defined(w.cpu.name(), w.meaning)).collect()
            }
            Err(fault) => {
                let error = fault.to_string().lines().next().map(String::from);
                all.push(Listed { error, available: here.then_some(false), ..blank });
                continue;
            }
        };
        if here && hwtally::Counter::builder().chooses_engine()? {
            let in_engine = meaning_here(name, &builder).ok().flatten();
            rows = in_engine.map_or(rows, |meaning| vec![defined("engine", meaning)]);
        }
        // The user must see each of their own, whether or not this processor has its events.
        if rows.is_empty() && vocabulary.0.get(name).is_some() {
            rows.push(blank.clone());
        }
        let trial = rows.first().and_then(|_| trial());
        all.extend(rows.into_iter().map(|row| row.after(trial.clone())));
    }
    Ok(all)
}

/// What is known of each before a processor is chosen.
fn blanks(vocabulary: &Vocabulary) -> Vec<Listed> {
    let text = |text: &str| Some(text.to_owned()).filter(|text| !text.is_empty());
    let presets = Preset::all().map(|preset| Listed {
        other_names: preset.names().skip(1).collect(),
        ..Listed::new(preset.name, Kind::Preset, preset.description)
    });
    let metrics = Metric::all().map(|metric| Listed {
        formula: text(metric.formula),
        unit: text(metric.unit),
        group: text(metric.group),
        ..Listed::new(metric.name, Kind::Metric, metric.description)
    });
    let own = vocabulary.0.iter().map(|own| Listed {
        formula: text(&own.formula),
        unit: own.unit.clone(),
        ..Listed::new(&own.name, Kind::Metric, own.description.as_deref().unwrap_or_default())
    });
    let built_in = presets.chain(metrics).filter(|blank| vocabulary.0.get(&blank.name).is_none());
    built_in.chain(own).collect()
}
