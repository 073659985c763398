//! From the names that PAPI programs use to hwtally's. Only the kernel's events differ.

/// The kernel's names for the events whose everyday names are not made from them by rule.
const IRREGULAR: [(&str, &str); 3] = [
    ("page-faults-min", "minor-faults"),
    ("page-faults-maj", "major-faults"),
    ("ref-cpu-cycles", "ref-cycles"),
];

const CACHES: [(&str, &str); 7] = [
    ("l1d", "l1d"),
    ("l1i", "l1i"),
    ("ll", "LLC"),
    ("dtlb", "dTLB"),
    ("itlb", "iTLB"),
    ("bpu", "bpu"),
    ("node", "node"),
];

pub fn translate(name: &str) -> String {
    let name = ["perf_event:::", "perf_raw::"]
        .iter()
        .fold(name, |name, prefix| strip(name, prefix).unwrap_or(name));
    let bare = strip(name, "perf::");
    if bare.is_none() && strip(name, "PERF_COUNT_").is_none() {
        return name.to_owned();
    }
    let lower = bare.unwrap_or(name).to_ascii_lowercase();
    let mut parts = lower.split(':');
    let head = parts.next().unwrap_or_default();
    let constant = head.strip_prefix("perf_count_hw_").or(head.strip_prefix("perf_count_sw_"));
    let head = constant.map_or(head.to_owned(), |rest| rest.replace('_', "-"));
    let cache = CACHES.iter().find(|(name, _)| head.strip_prefix("cache-") == Some(name));
    let known = cache.or(IRREGULAR.iter().find(|(name, _)| *name == head));
    let mut ours = known.map_or(&*head, |(_, ours)| ours).to_owned();

    // A cache's masks come in any order. Naming one level switches the other off.
    let parts: Vec<_> = parts.collect();
    let masks = ["read", "write", "prefetch", "access", "miss"];
    for mask in masks.iter().filter(|mask| cache.is_some() && parts.contains(mask)) {
        ours = format!("{ours}-{mask}");
    }
    for part in parts.iter().filter(|part| cache.is_none() || !masks.contains(part)) {
        match *part {
            "u=1" | "k=0" => ours += ":u",
            "k=1" | "u=0" => ours += ":k",
            "h=0" => {}
            other => ours = format!("{ours}:{other}"),
        }
    }
    ours
}

fn strip<'a>(name: &'a str, prefix: &str) -> Option<&'a str> {
    let (head, tail) = name.split_at_checked(prefix.len())?;
    head.eq_ignore_ascii_case(prefix).then_some(tail)
}
