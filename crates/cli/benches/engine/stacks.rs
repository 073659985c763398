//! The cost of `hwtally profile`, the reading of symbols and the saving included, beside Callgrind's.

use std::fs;
use std::time::Instant;

use crate::measure::{Result, Tool, compare, output};
use crate::{at_most, print, workloads};

const ROUNDS: usize = 5;
const MEAN_TARGET: f64 = 3.0;
const CALLGRIND_TARGET: f64 = 12.0;
const MEGABYTES_TARGET: f64 = 20.0;
const SECONDS_TARGET: f64 = 2.0;

pub fn benchmark() -> Result<()> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    workloads::write_inputs(folder)?;
    println!(
        "| Workload | Native | Profile | Callgrind | Saved | Shown in |\n|---|--:|--:|--:|--:|--:|"
    );
    let (all, mut logarithms, mut most) = (workloads::all()?, [0.0; 2], [0.0_f64; 2]);
    for work in &all {
        let tools = [Tool::Native, Tool::Profile, Tool::Callgrind];
        let costs = compare(&tools, &work.command, folder, ROUNDS)?;
        let [ours, theirs] = [1, 2].map(|tool| costs[tool].seconds / costs[0].seconds);
        let megabytes = fs::metadata(folder.join("report.json"))?.len() as f64 / 1e6;
        let start = Instant::now();
        output(folder, &[env!("CARGO_BIN_EXE_hwtally"), "report", "report.json"])?;
        let (seconds, native) = (start.elapsed().as_secs_f64(), costs[0].seconds * 1e3);
        println!(
            "| {} | {native:.0} ms | {ours:.2}x | {theirs:.1}x | {megabytes:.1} MB | {seconds:.2} s |",
            work.name
        );
        logarithms = [logarithms[0] + ours.ln(), logarithms[1] + theirs.ln()];
        most = [most[0].max(megabytes), most[1].max(seconds)];
    }
    let [ours, theirs] = logarithms.map(|sum| (sum / all.len() as f64).exp());
    println!("\n| Figure | Measured | Target | |\n|---|--:|---|---|");
    at_most("CPU time, geometric mean", ours, MEAN_TARGET, "x");
    let lead = theirs / ours;
    print(
        "Speed against Callgrind",
        lead,
        "at least",
        CALLGRIND_TARGET,
        "x",
        lead >= CALLGRIND_TARGET,
    );
    at_most("The largest saved profile", most[0], MEGABYTES_TARGET, " MB");
    at_most("The longest wait for `report`", most[1], SECONDS_TARGET, " s");
    Ok(())
}
