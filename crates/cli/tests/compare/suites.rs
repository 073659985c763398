//! Folders of benchmarks.

use std::fs;

use hwtally_report::{Profile, Suite};
use serde_json::{Value, json};

use super::{Answer, counting, hwtally, region, with};

fn named(name: &str, report: Value) -> Value {
    with(report, json!({"benchmark": name}))
}

fn counts(all: &[(&str, u64)]) -> Vec<Value> {
    all.iter().map(|&(name, count)| named(name, counting(count))).collect()
}

fn compare(base: &[Value], new: &[Value], flags: &str) -> Answer {
    let folder = tempfile::tempdir().unwrap();
    for (name, reports) in [("base", base), ("new", new)] {
        let reports = reports.iter().map(|report| serde_json::from_value(report.clone()).unwrap());
        Suite::new(reports).save(folder.path().join(name)).unwrap();
    }
    hwtally(&folder, &format!("compare base new {flags}"))
}

#[test]
fn benchmarks_are_paired_by_name_and_the_worst_comes_first() {
    let base = counts(&[("a", 1000), ("b", 1000), ("c", 1000), ("d", 1000)]);
    let new = counts(&[("young", 7), ("d", 1100), ("c", 900), ("b", 1020), ("a", 1005)]);
    let answer = compare(&base, &new, "-l instructions=1%");
    let expected = "\
base → new

  benchmark  value          base    new        %  limit  verdict
  d          instructions  1,000  1,100  +10.00%    +1%  exceeded
  b          instructions  1,000  1,020   +2.00%    +1%  exceeded
  a          instructions  1,000  1,005   +0.50%    +1%  passed
  c          instructions  1,000    900  -10.00%    +1%  passed
  young      instructions             7                  added

  instructions: exact, emulated, user mode only

Past the limit in 2 of 4 benchmarks: d (instructions +10.00%), b (instructions +2.00%).
";
    assert_eq!((answer.exit, &answer.out[..], &answer.err[..]), (1, expected, ""));

    let json = compare(&base, &new, "-l instructions=-5% --format json").json();
    let worst = &json["benchmarks"][0];
    assert_eq!([&json["verdict"], &worst["name"]], ["exceeded", "c"]);
    assert_eq!(worst["comparison"]["changes"][0]["difference"], -100);
    let csv = compare(&base, &new, "--format csv").out;
    let lines: Vec<_> = csv.lines().collect();
    assert!(lines[0].ends_with(",benchmark") && lines[1].ends_with(",d"), "{csv}");
    assert!(lines[5].starts_with("added,") && lines[5].ends_with(",young"), "{csv}");
}

#[test]
fn a_limit_may_name_benchmarks_and_their_regions() {
    let suite = |more: u64| {
        let regions = json!({"regions": [region("lex", 1, 100 + more, &[])]});
        let parse = named("parse", with(counting(1000), regions));
        [counts(&[("sort/10", 1000), ("sort/20", 1000 + 10 * more)]), vec![parse]].concat()
    };
    for (limit, exit) in [
        ("instructions=5%", 1),
        ("instructions@sort/10=5%", 0),
        ("instructions@sort/20=5%", 1),
        ("instructions@sort/*=5%", 1),
        ("instructions@parse=5%", 0),
        ("instructions@parse/lex=5%", 1),
        ("instructions@p*=5%", 1),
        ("instructions@*=10%", 0),
        ("instructions@sort=5%", 2),
        ("instructions@parse/other=5%", 2),
        ("loads=5%", 2),
        ("loads@*=5%", 2),
    ] {
        assert_eq!(compare(&suite(0), &suite(10), &format!("-l {limit}")).exit, exit, "{limit}");
    }
}

#[test]
fn a_benchmark_under_a_limit_must_not_vanish() {
    let (base, new) = (counts(&[("a", 10), ("b", 10), ("c", 10)]), counts(&[("a", 10)]));
    for limit in ["instructions=1%", "instructions@*=1%"] {
        compare(&base, &new, &format!("-l {limit}"))
            .expect(2, "error: b, c: a benchmark under a limit is gone");
        assert_eq!(compare(&base, &new, &format!("-l {limit} --allow-removed")).exit, 0);
    }
    for flags in ["", "-l instructions@a=1%"] {
        let answer = compare(&base, &new, flags);
        assert_eq!((answer.exit, answer.out.matches("removed").count()), (0, 2));
    }
    let others = counts(&[("z", 10)]);
    compare(&base, &others, "-l instructions=1% --allow-removed")
        .expect(2, "no benchmark is in both");
    compare(&base, &[], "--allow-removed").expect(2, "`new` is a folder with no report");
    let failed = [named("a", with(counting(10), json!({"exit": 1})))];
    compare(&new, &failed, "-l instructions=1%").expect(2, "a: the command of new failed");
}

#[test]
fn a_regression_has_its_call_path() {
    let suite = |seal: u64| {
        let profile = Profile::of_stacks(&[("digest;mix", 4000), ("digest;seal;std::hash", seal)]);
        [named("digest", with(counting(4000 + seal), json!({"profile": profile})))]
    };
    let answer = compare(&suite(1000), &suite(1100), "-l instructions=1%");
    assert!(answer.out.contains("exceeded  digest → seal → std::hash\n"), "{}", answer.out);
}

#[test]
fn markdown_fits_a_comment_and_keeps_names_as_text() {
    let name = |number: u64| format!("{number} <b>|`{}", "long ".repeat(200));
    let suite =
        |more: u64| Vec::from_iter((0..500).map(|n| named(&name(n), counting(1000 + more * n))));
    let answer = compare(&suite(0), &suite(1), "-l instructions=1% --format markdown");
    let page = &answer.out;
    assert!(page.chars().count() < 65_536 && page.contains(" more rows are left out."));
    assert!(page.starts_with(r"### Past the limit in 489 of 500 benchmarks: 499 \<b\>\|\`long"));
    assert!(
        page.contains("\n| `` 499 <b>\\|`long")
            && page.contains("<summary>5 with no change of note")
    );
}

#[test]
fn any_folder_of_reports_is_a_suite_of_its_files() {
    let folder = tempfile::tempdir().unwrap();
    let write = |file: &str, report: Value| {
        let file = folder.path().join(file);
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, report.to_string()).unwrap();
    };
    write("base/gzip.json", counting(100));
    write("new/gzip.json", counting(200));
    assert!(
        hwtally(&folder, "compare base/ new/ -l instructions=1%")
            .out
            .contains("gzip (instructions +100.00%)")
    );
    write("new/copy.json", named("gzip", counting(100)));
    hwtally(&folder, "compare base new")
        .expect(2, "has the benchmark `gzip`, as `new/copy.json` does");
}
