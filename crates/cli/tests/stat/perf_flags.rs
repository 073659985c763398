//! The flags that scripts written for `perf stat` use.

use crate::support::*;

crate::tests! {
    hooks_run_around_each_run_uncounted needs counters,
    a_failed_hook_keeps_the_runs_so_far,
    no_inherit_leaves_out_children needs counters,
    a_timeout_ends_the_command,
    intervals_are_counted_and_summed_up,
    each_cpu_has_rows_of_its_own needs whole_cpus,
    metrics_stand_alone_on_a_descriptor,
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

fn what_has_no_meaning_is_refused_by_name() {
    for (flag, words) in [("--smi-cost", "msr/smi/"), ("--filter x", "--filter"), ("-A", "add -a")]
    {
        let output = stat(flag, "echo ran");
        assert_eq!((output.status.code(), output.stdout.len()), (Some(2), 0), "{flag}");
        assert!(stderr(&output).contains(words), "{}", stderr(&output));
    }
}
