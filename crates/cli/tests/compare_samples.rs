//! `hwtally compare` on sampled profiles, drawn here from programs whose true costs are known.

use std::process::Command;

use hwtally_report::profile::{Builder, Thread};
use hwtally_report::{Record, Report, Scope, Source};
use serde_json::Value;

const PERIOD: u64 = 1_000_000;
const FUNCTIONS: usize = 200;

/// Function `n` has one part in `n + 1`. That at `slowed`, if any, has half as much again.
fn sampled(random: &mut fastrand::Rng, slowed: Option<usize>) -> Report {
    let total = Record::blank("cycles", Source::Hardware, Scope::All).exact(0);
    let mut builder = Builder::new(std::slice::from_ref(&total));
    builder.set_period(0, PERIOD as f64);
    let (thread, mut all) = (builder.thread(Thread::default()), 0);
    for function in 0..FUNCTIONS {
        let chances = if slowed == Some(function) { 75_000 } else { 50_000 } / (function + 1);
        let samples = (0..chances).filter(|_| random.u8(..10) == 0).count() as u64;
        let names = ["main".into(), format!("group{}", function % 7), format!("f{function}")];
        let stack = names.iter().fold(None, |parent, name| {
            let frame = builder.frame(name, "app", None, false);
            Some(builder.stack(parent, frame))
        });
        builder.add_samples(thread, stack.unwrap(), 0, samples * PERIOD, samples);
        all += samples * PERIOD;
    }
    Report { events: vec![total.exact(all)], profile: Some(builder.finish()), ..Report::default() }
}

fn compare(reports: [Report; 2], format: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let files = ["base", "new"].map(|name| folder.path().join(name));
    reports.iter().zip(&files).for_each(|(report, file)| report.save(file).unwrap());
    let mut hwtally = Command::new(env!("CARGO_BIN_EXE_hwtally"));
    let output = hwtally.arg("compare").args(files).args(["--format", format]).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn chance_is_no_change() {
    let random = &mut fastrand::Rng::with_seed(21);
    for _ in 0..10 {
        let answer = compare([sampled(random, None), sampled(random, None)], "json");
        let answer: Value = serde_json::from_str(&answer).unwrap();
        assert!(
            answer["functions"] == Value::Array(Vec::new())
                && answer["paths"] == answer["functions"],
            "{answer}"
        );
        assert!(answer["warnings"].to_string().contains("error of sampling"));
    }
}

#[test]
fn a_true_change_stands_alone_with_its_error() {
    let random = &mut fastrand::Rng::with_seed(22);
    let reports = [sampled(random, None), sampled(random, Some(3))];
    let answer: Value = serde_json::from_str(&compare(reports.clone(), "json")).unwrap();
    let ([function], [path]) =
        (&answer["functions"].as_array().unwrap()[..], &answer["paths"].as_array().unwrap()[..])
    else {
        panic!("{answer}")
    };
    assert_eq!((&function["name"], &path["path"][2]), (&"f3".into(), &"f3".into()));
    let [difference, error] =
        [&function["difference"], &function["sampling"]["error"]].map(|own| own.as_f64().unwrap());
    assert!((difference - 625e6).abs() < error && error < 125e6, "{function}");

    assert!(compare(reports.clone(), "table").contains(" (sampled)"));
    let rows = compare(reports, "csv");
    assert!(
        rows.lines().any(|row| row.starts_with("function,") && row.contains(",sampled,sampled,")),
        "{rows}"
    );
}

#[test]
fn errors_add_in_quadrature_and_shrink_in_a_mean() {
    let report = sampled(&mut fastrand::Rng::with_seed(23), None);
    let sampling = |report: &Report| {
        let profile = report.profile.as_ref().unwrap();
        profile.measures()[0].sampling(&profile.total()).unwrap()
    };
    let mut merger = hwtally_report::Merger::default();
    (0..4).for_each(|rank| merger.add(report.clone(), &rank.to_string()));
    let mut folded = report.clone();
    folded.profile = folded.profile.map(|profile| profile.folded(50));
    let mean = hwtally_report::combine::mean(vec![report.clone(); 4]);
    let one = sampling(&report);
    for (all, times, error) in [(merger.finish(), 4, 2.0), (mean, 4, 0.5), (folded, 1, 1.0)] {
        let all = sampling(&serde_json::from_str(&all.to_json()).unwrap());
        assert!(
            all.samples == times * one.samples && (all.error / one.error - error).abs() < 0.02,
            "{all:?}"
        );
    }
}
