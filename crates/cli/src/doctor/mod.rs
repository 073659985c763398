//! `hwtally doctor`: what can be counted here, proven by known answers.

mod machine;
mod proofs;
mod work;

use hwtally_report::text::{Align, Columns, printable};
use serde::Serialize;

use crate::failure::Outcome;
use crate::output::{self, Format};
use machine::Description;
use proofs::{Proof, Verdict};

#[derive(clap::Args)]
pub struct Args {
    /// The form of the output
    #[arg(long, value_enum, default_value_t)]
    format: Format,
}

#[derive(Serialize)]
struct Diagnosis {
    format: u32,
    #[serde(flatten)]
    machine: Description,
    proofs: Vec<Proof>,
}

/// Exits with 1 if a counter gives a wrong answer. One that is absent is no failure.
pub fn run(args: &Args) -> Outcome {
    let diagnosis =
        Diagnosis { format: 1, machine: Description::examine(), proofs: proofs::run_all() };
    output::print(&match args.format {
        Format::Table => diagnosis.table(),
        Format::Json => output::json(&diagnosis),
        Format::Csv => diagnosis.csv(),
    })?;
    Ok(diagnosis.proofs.iter().any(|proof| proof.verdict == Verdict::Wrong).into())
}

impl Diagnosis {
    fn table(&self) -> String {
        let Description { cpu, catalogue, kernel, pmus, permissions } = &self.machine;
        let mut machine = Columns::new([Align::Left; 2]);
        machine.row(["CPU", cpu]);
        machine.row(["catalogue", catalogue]);
        machine.row(["kernel", kernel]);
        machine.row(["PMUs", &machine::list(pmus)]);
        let mut settings = Columns::new([Align::Left; 3]);
        permissions.iter().for_each(|s| settings.row([s.name, &s.value, &s.effect]));
        let mut proofs = Columns::new([Align::Left; 3]);
        self.proofs.iter().for_each(|p| proofs.row([p.verdict.word(), p.name, &p.detail]));
        format!("Machine\n{machine}\nPermissions\n{settings}\nProofs\n{proofs}{}", self.advice())
    }

    /// Each cause and its remedy once, with what that would mend.
    fn advice(&self) -> String {
        let settings = self.machine.permissions.iter().map(|s| (s.name, &s.effect, &s.remedy));
        let proofs = self.proofs.iter().map(|p| (p.name, &p.detail, &p.remedy));
        let mut faults: Vec<([&String; 2], Vec<&str>)> = Vec::new();
        for (name, cause, remedy) in proofs.chain(settings) {
            let Some(remedy) = remedy else { continue };
            match faults.iter_mut().find(|(known, _)| *known == [cause, remedy]) {
                Some((_, names)) => names.push(name),
                None => faults.push(([cause, remedy], vec![name])),
            }
        }
        let lines = |(words, names): &([&String; 2], Vec<&str>)| {
            let [cause, remedy] = words.map(|text| printable(text));
            format!("  {}\n      {cause}; {remedy}\n", names.join(", "))
        };
        let lines: String = faults.iter().map(lines).collect();
        if lines.is_empty() { lines } else { format!("\nTo mend\n{lines}") }
    }

    fn csv(&self) -> String {
        let Description { cpu, catalogue, kernel, pmus, permissions } = &self.machine;
        let mut rows = vec![
            ["section", "name", "value", "detail", "remedy"],
            ["machine", "cpu", cpu, "", ""],
            ["machine", "catalogue", catalogue, "", ""],
            ["machine", "kernel", kernel, "", ""],
        ];
        rows.extend(pmus.iter().map(|pmu| ["pmu", &pmu.name, pmu.kind, &pmu.cpus, ""]));
        rows.extend(permissions.iter().map(|s| {
            ["permission", s.name, &s.value, &s.effect, s.remedy.as_deref().unwrap_or_default()]
        }));
        rows.extend(self.proofs.iter().map(|p| {
            ["proof", p.name, p.verdict.word(), &p.detail, p.remedy.as_deref().unwrap_or_default()]
        }));
        output::csv(rows)
    }
}
