//! `-x` has no field for a label, so it gives only values that need none.

use std::fs;

use crate::support::*;

crate::tests! {
    the_engine_spoils_no_other_value needs engine and no_pmu,
    the_engine_counts_where_it_spoils_nothing needs engine and no_pmu,
    regions_do_not_start_the_engine_either needs engine and no_pmu,
    a_named_source_gives_everything needs engine,
    a_perturbed_value_is_left_out needs engine,
}

/// The value and the name in each row, and the notes.
fn rows(flags: &str, source: &str) -> (Vec<(String, String)>, String) {
    let file = tempfile::NamedTempFile::new().unwrap();
    let mut command = stat_command(&format!("-x, -o {} {flags}", file.path().display()), ":");
    let notes = stderr(&command.env("HWTALLY_SOURCE", source).output().unwrap());
    let row = |line: &str| {
        let fields: Vec<_> = line.split(',').skip(flags.contains("-I").into()).collect();
        (fields[0].to_owned(), fields[2].to_owned())
    };
    (fs::read_to_string(file).unwrap().lines().map(row).collect(), notes)
}

/// The names of the rows that have a number.
fn counted(rows: &[(String, String)]) -> Vec<&str> {
    rows.iter().filter(|row| row.0.parse::<f64>().is_ok()).map(|row| &*row.1).collect()
}

fn the_engine_spoils_no_other_value() {
    for flags in ["", "-r 2", "-I 60000", "-M l1d_mpki", "--source auto"] {
        let (rows, notes) = rows(&format!("-e wall-time,cache-misses,instructions {flags}"), "");
        assert_eq!((counted(&rows), &*rows[1].0), (vec!["wall-time"], "<not supported>"));
        assert!(notes.contains("# cache-misses: it can only be modelled"), "{notes}");
        assert!(notes.contains("in wall-time") && notes.contains("--source emulated"), "{notes}");
        assert!(!notes.contains("perturbed"), "{notes}");
    }
    let (rows, notes) = rows("", "");
    assert!(counted(&rows).contains(&"task-clock") && !notes.contains("perturbed"), "{notes}");
    assert_eq!(rows[5], ("<not supported>".into(), "instructions".into()));
}

fn the_engine_counts_where_it_spoils_nothing() {
    let (rows, _) = rows("-e instructions,cycles,cache-misses,L1-dcache-loads,loads", "");
    assert_eq!(counted(&rows), ["instructions", "loads"]);
}

fn regions_do_not_start_the_engine_either() {
    let notes = |flags: &str| {
        let mut command = hwtally(&format!("stat -o /dev/null -e wall-time,instructions {flags}"));
        let program = crate::regions::program("nested", "");
        stderr(&command.arg(program.get_program()).args(program.get_args()).output().unwrap())
    };
    assert!(notes("-j").contains("perturbed"));
    let notes = notes("-x,");
    assert!(notes.contains("calls") && !notes.contains("perturbed"), "{notes}");
}

fn a_named_source_gives_everything() {
    for (flag, variable) in [("--source emulated", ""), ("", "emulated")] {
        let (rows, notes) = rows(&format!("-e page-faults,cache-misses {flag}"), variable);
        assert_eq!(counted(&rows), ["page-faults", "cache-misses"]);
        assert!(notes.contains("perturbed") && notes.contains("modelled"), "{notes}");
    }
}

fn a_perturbed_value_is_left_out() {
    let (rows, notes) = rows("-e wall-time,instructions --callgrind /dev/null", "");
    assert_eq!((counted(&rows), &*rows[0].0), (vec!["instructions"], "<not counted>"));
    assert!(notes.contains("# wall-time: its value is perturbed"), "{notes}");
}
