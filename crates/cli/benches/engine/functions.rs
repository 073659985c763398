//! What `--by function` adds to a run in the engine, the reading of symbols and the report included.

use crate::measure::{Result, Tool, compare};
use crate::workloads;

const ROUNDS: usize = 11;
const TARGET: f64 = 1.1;

pub fn benchmark() -> Result<()> {
    let folder = tempfile::tempdir()?;
    workloads::write_inputs(folder.path())?;
    println!(
        "| Workload | Totals | By function | Ratio | Target {TARGET} |\n|---|--:|--:|--:|---|"
    );
    for work in workloads::all()? {
        let costs =
            compare(&[Tool::Engine, Tool::ByFunction], &work.command, folder.path(), ROUNDS)?;
        let [totals, divided] = [costs[0], costs[1]].map(|cost| cost.seconds * 1e3);
        let (name, ratio) = (work.name, divided / totals);
        let verdict = if ratio <= TARGET { "met" } else { "**missed**" };
        println!("| {name} | {totals:.0} ms | {divided:.0} ms | {ratio:.3} | {verdict} |");
    }
    Ok(())
}
