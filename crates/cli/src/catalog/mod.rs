//! The sub-commands that answer from the catalogues, for any processor on any machine.

mod answers;
pub mod cpus;
pub mod decode;
pub mod encode;
pub mod list;
pub mod plan;

use std::collections::BTreeSet;
use std::path::PathBuf;

use hwtally::Machine;
use hwtally::catalog::{Catalog, Encoded, UncoreEvent};
use hwtally_pmu::{Cpu, ErrorKind, EventPath, listing};
use hwtally_report::text::{Align, Columns, printable};
use serde::Serialize;

use crate::failure::Failure;
use crate::output::{self, Format};

/// The flags that all but `cpus` share.
#[derive(clap::Args)]
pub struct Common {
    /// The processor, as `hwtally cpus` names it [default: this machine's]
    #[arg(long, value_name = "NAME")]
    cpu: Option<String>,
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

/// The flag of the sub-commands that take metrics.
#[derive(clap::Args)]
pub struct Files {
    /// Take metrics of your own from a TOML file, after those of HWTALLY_DEFINITIONS
    #[arg(long, value_name = "FILE")]
    pub definitions: Vec<PathBuf>,
}

impl Files {
    /// With the metrics of these files, and those that `lists` define.
    fn catalog(&self, lists: &[String]) -> Result<Catalog, Failure> {
        let mut catalog = Catalog::new(&self.definitions)?;
        lists.iter().try_for_each(|list| catalog.define(list))?;
        Ok(catalog)
    }
}

impl Common {
    /// The processor that `--cpu` names, or else the one in an event's prefix, or else this machine's.
    fn models(&self, events: &[String]) -> Result<Vec<Cpu>, Failure> {
        let prefixes = events
            .iter()
            .filter_map(|list| list.split_once("::")?.0.rsplit([',', '{', ' ']).next());
        let path = EventPath::from_env()?;
        if let Some(name) = &self.cpu {
            return Ok(vec![path.named(name)?]);
        }
        for prefix in prefixes {
            match path.named(prefix) {
                Err(error) if error.kind() == ErrorKind::UnknownCpu => {}
                // Other events may be for the other core types.
                named => {
                    return Ok(vec![
                        path.named(named?.name().split('/').next().unwrap_or(prefix))?,
                    ]);
                }
            }
        }
        let machine = Machine::new();
        let cores = machine.cores()?;
        if let Some(core) = cores.iter().find(|core| !core.is_known) {
            output::note(format_args!("note: {}", core.unknown_note()));
        }
        let mut models: Vec<_> = cores.iter().map(|core| core.model).collect();
        models.dedup();
        if models.is_empty() {
            let help = "name one with --cpu; `hwtally cpus` lists them";
            return Err(Failure::usage("this machine's processor is not in the catalogue", help));
        }
        Ok(models)
    }
}

/// Refuses the number of a counter that no core type of these models has.
fn check_counter(models: &[Cpu], counter: u8) -> Result<(), Failure> {
    let cores: Vec<_> = models.iter().flat_map(|model| model.core_types()).collect();
    if cores.iter().any(|core| core.counters().contains(counter)) {
        return Ok(());
    }
    let help = format!("its counters are {}", cores[0].counters());
    Err(Failure::usage(format!("{} has no counter {counter}", models[0]), help))
}

/// The names of those that the kernel, a clock or an uncore unit counts.
fn without_counter(encoded: &[Encoded]) -> Vec<String> {
    let idle = encoded.iter().filter(|member| member.events.is_empty());
    let mut names: Vec<_> = idle.filter_map(|member| member.name.clone()).collect();
    let of_metrics = encoded.iter().filter(|member| member.is_computed());
    names.extend(of_metrics.flat_map(|member| &member.uncore).map(|event| event.name.clone()));
    let mut seen = BTreeSet::new();
    names.retain(|name| seen.insert(name.clone()));
    names
}

/// A sentence about [`without_counter`]'s names, if there are any.
fn no_counter(names: &[String]) -> Option<String> {
    let verb = if names.len() == 1 { "takes" } else { "take" };
    let quoted = listing(names.iter().map(|name| format!("`{}`", printable(name))), "and");
    (!names.is_empty()).then(|| format!("{quoted} {verb} no counter"))
}

/// An uncore event in perf's terms, or why they are not known.
fn spelled_out(event: &UncoreEvent) -> Result<String, String> {
    event.terms.clone().map(|terms| format!("{}/{terms}/", event.pmu))
}

fn hex(value: impl Into<u64>) -> String {
    format!("{:#x}", value.into())
}

/// Prints `json`, or `rows` under `header`. A table leaves out the columns that are empty.
fn print<const N: usize>(
    format: Format,
    json: &impl Serialize,
    header: [&str; N],
    rows: Vec<[String; N]>,
) -> Result<(), Failure> {
    output::print(&match format {
        Format::Json => output::json(json),
        Format::Csv => output::csv([header.map(String::from)].into_iter().chain(rows)),
        Format::Table if rows.is_empty() => String::new(),
        Format::Table => {
            let mut table = Columns::new([Align::Left; N]);
            let is_used = |column: usize| rows.iter().any(|row| !row[column].is_empty());
            table.row((0..N).map(|column| if is_used(column) { header[column] } else { "" }));
            rows.iter().for_each(|row| table.row(row));
            table.to_string()
        }
    })
}
