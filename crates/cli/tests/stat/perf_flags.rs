//! The flags that scripts written for `perf stat` use.

use crate::programs::FLAG;
use crate::support::*;

crate::tests! {
    hooks_run_around_each_run_uncounted needs counters,
    a_failed_hook_keeps_the_runs_so_far,
    no_inherit_leaves_out_children needs counters,
    a_timeout_ends_the_command,
    intervals_are_counted_and_summed_up,
    each_cpu_has_rows_of_its_own needs whole_cpus,
    metrics_stand_alone_on_a_descriptor,
    a_filter_holds_in_children_for_the_tracepoints_before_it needs tracefs,
    rows_of_zeros_can_be_hidden needs counters,
    regions_keep_to_the_mode_of_all needs counters,
    a_vendors_threshold_is_told_beside_its_metric needs engine,
    what_has_no_meaning_is_refused_by_name,
}

/// Takes 2,000 page faults or more, in processes of its own.
const CHILDREN: &str = "i=0; while [ $i -lt 60 ]; do env true; i=$((i+1)); done";

fn hooks_run_around_each_run_uncounted() {
    let mut command = hwtally("stat --format json -r 2 -e page-faults --pre");
    command.args([&format!("echo a; {CHILDREN}"), "--post", "echo c", "echo", "b"]);
    let output = command.output().unwrap();
    assert_eq!(output.stdout, b"a\nb\nc\na\nb\nc\n");
    assert!(json(&output)["events"][0]["value"].as_f64().unwrap() < 1000.0);
}

fn a_failed_hook_keeps_the_runs_so_far() {
    let output = stat("-r 3 -e wall-time --post false", "echo ran");
    assert_eq!((output.status.code(), &*output.stdout), (Some(125), &b"ran\n"[..]));
    assert!(stderr(&output).contains("wall-time") && stderr(&output).contains("--post"));
}

fn no_inherit_leaves_out_children() {
    let [alone, all] =
        ["-i", ""].map(|flag| first(&report(&format!("{flag} -e faults"), CHILDREN)));
    assert!(alone > 20 && alone < all / 2, "{alone} of {all}");
    assert_eq!(hwtally("stat -i no-such-program").output().unwrap().status.code(), Some(127));
}

fn a_timeout_ends_the_command() {
    let report = report("-n --timeout 50", "exec sleep 100");
    assert_eq!((&report["exit"], &report["phase"]), (&0.into(), &"until the timeout".into()));
    assert!((50_000_000..90_000_000_000).contains(&first(&report)));
}

fn intervals_are_counted_and_summed_up() {
    let flags = format!(
        "stat -x, -e wall-time -I 20 --interval-count 2 --summary -p {}",
        std::process::id()
    );
    let text = stderr(&hwtally(&flags).output().unwrap());
    let rows: Vec<Vec<_>> = text.lines().map(|row| row.trim().split(',').collect()).collect();
    let value = |row: usize| rows[row][1].parse::<u64>().unwrap();
    assert_eq!((rows.len(), rows[2][0], value(2)), (3, "summary", value(0) + value(1)), "{text}");
}

fn each_cpu_has_rows_of_its_own() {
    let text = stderr(&stat("-x, -C 0 -A -e cpu-clock", "true"));
    assert!(text.starts_with("CPU0,") && text.lines().count() == 1, "{text}");
    assert_eq!(report("-C 0 -A -r 2 -e cpu-clock", "true")["events"][0]["cpus"], "CPU0");
}

fn metrics_stand_alone_on_a_descriptor() {
    let output = stat("-x, --metric-only --log-fd 1 -e wall-time -M six=2*3", "true");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "six,\n6.000,\n");
}

fn a_filter_holds_in_children_for_the_tracepoints_before_it() {
    const WRITES: &str = "-e syscalls:sys_enter_write";
    let flags = format!("{WRITES} --filter count==2 {WRITES} {WRITES} --filter no_field==1");
    let events = &report(&flags, "echo a; echo bc; env echo d")["events"];
    assert_eq!([0, 1].map(|index| events[index]["value"].as_u64()), [Some(2), Some(3)]);
    assert!(events[2]["reason"].as_str().unwrap().contains("filter"), "{events}");
}

fn rows_of_zeros_can_be_hidden() {
    let text = stderr(&stat("-x, --hide-zero -e dummy,wall-time", "true"));
    assert!(text.contains("wall-time") && !text.contains("dummy"), "{text}");
}

fn regions_keep_to_the_mode_of_all() {
    for flags in ["-e page-faults", "--source hardware"] {
        let mut command = hwtally(&format!("stat --format json --all-kernel {flags} --"));
        command.arg(std::env::current_exe().unwrap()).args([FLAG, "nested"]);
        let report = json(&command.output().unwrap());
        let mut events = report["regions"][0]["events"].as_array().unwrap().iter();
        assert_eq!(events.find(|own| own["name"] == "page-faults").unwrap()["scope"], "kernel");
    }
}

fn a_vendors_threshold_is_told_beside_its_metric() {
    let folder = tempfile::tempdir().unwrap();
    let entries = r#"[{"EventName": "ONE", "EventCode": "1", "Counter": "0"},
        {"MetricName": "high", "MetricGroup": "G", "MetricExpr": "duration_time", "MetricThreshold": "high > 0"},
        {"MetricName": "low", "MetricGroup": "G", "MetricExpr": "1", "MetricThreshold": "low > 0 & high < 0"}]"#;
    std::fs::create_dir(folder.path().join("madeup")).unwrap();
    std::fs::write(folder.path().join("madeup/all.json"), entries).unwrap();
    std::fs::write(folder.path().join("mapfile.csv"), ".+,v1,madeup,core").unwrap();
    let text = |flags| {
        stderr(
            &stat_command(flags, "true").env("HWTALLY_EVENT_PATH", folder.path()).output().unwrap(),
        )
    };
    let table = text("-M G");
    assert!(
        table.contains("threshold: high\n") && table.matches("threshold").count() == 1,
        "{table}"
    );
    let verdict =
        |row| serde_json::from_str::<serde_json::Value>(row).unwrap()["metric-threshold"].clone();
    assert_eq!(text("-j -M G").lines().map(verdict).collect::<Vec<_>>(), ["bad", "good"]);
    assert!(!text("-M G --metric-no-threshold").contains("threshold"));
}

fn what_has_no_meaning_is_refused_by_name() {
    for (flag, words) in [
        ("--smi-cost", "msr/smi/"),
        ("--filter x", "follows no event"),
        ("-e cs --filter x", "only a tracepoint"),
        ("--cputype huge", "no core type"),
        ("--record-tpebs", "mean latencies"),
        ("-A", "add -a"),
    ] {
        let output = stat(flag, "echo ran");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{flag}");
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
    }
}
