//! `hwtally doctor`.

use serde_json::Value;

use crate::harness;
use crate::support::*;

crate::tests! {
    its_verdicts_match_the_machine,
    every_format_has_every_proof,
}

fn diagnosis(format: &str) -> String {
    let output = hwtally("doctor --format").arg(format).output().unwrap();
    let text = String::from_utf8(output.stdout).unwrap();
    assert!(output.status.success(), "{text}");
    text
}

fn its_verdicts_match_the_machine() {
    let diagnosis: Value = serde_json::from_str(&diagnosis("json")).unwrap();
    let always: harness::Need = || Ok(());
    let expectations = [
        ("wall-time", always),
        ("page-faults", always),
        ("breakpoints", harness::counters),
        ("tracepoints", harness::tracefs),
        ("whole CPUs", harness::whole_cpus),
        ("cycles", harness::pmu),
        ("multiplexing", harness::pmu),
    ];
    for (name, need) in expectations {
        let proof =
            diagnosis["proofs"].as_array().unwrap().iter().find(|p| p["name"] == name).unwrap();
        assert_eq!(proof["verdict"], if need().is_ok() { "ok" } else { "unavailable" }, "{proof}");
        assert_eq!(proof["remedy"].is_string(), need().is_err(), "{proof}");
    }
}

fn every_format_has_every_proof() {
    let (table, csv) = (diagnosis("table"), diagnosis("csv"));
    let proofs: Vec<_> =
        csv.lines().filter_map(|line| line.strip_prefix("proof,")?.split(',').next()).collect();
    assert!(proofs.len() > 10 && proofs.iter().all(|name| table.contains(name)), "{table}");
    assert!(table.contains("perf_event_paranoid") && table.contains("CPU"));
}
