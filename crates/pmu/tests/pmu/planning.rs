//! The scheduler against known answers, libpfm and brute force.

use crate::*;
use hwtally_pmu::{Family, Plan, Planner};

fn passes(plan: &Plan) -> Vec<Vec<usize>> {
    plan.passes()
        .iter()
        .map(|pass| pass.placements().iter().map(|placed| placed.event()).collect())
        .collect()
}

fn fits(events: &[Event]) -> bool {
    Planner::new(events).conflict().is_none()
}

#[test]
fn conflicts_are_smallest_and_explained() {
    let offcore =
        "0xb7:1:offcore_rsp=1 0xb7:1:offcore_rsp=2 0xb7:1:offcore_rsp=1 0xb7:1:offcore_rsp=4";
    let cases: &[(&str, &str, &[usize], &str)] = &[
        ("pentium3", "INST_RETIRED MUL L2_LD DIV", &[1, 3], "both can only use counter 1"),
        ("p5mmx", "RETURNS FLOPS BTB_FALSE_ENTRIES", &[0, 2], "both can only use counter 0"),
        ("k7", "1 2 3 4 5", &[0, 1, 2, 3, 4], "all 5 can only use counters 0-3"),
        (
            "netburst",
            "BR_INS TOT_CYC BR_TKN BR_MIS",
            &[0, 2, 3],
            "an ESCR and a counter of its own",
        ),
        (
            "netburst",
            "replay_event:L1_LD_MISS replay_event:L2_LD_MISS",
            &[0, 1],
            "tagging registers",
        ),
        ("itanium2", "CPU_CYCLES L1D_READS_SET0 L1D_READS_SET1", &[1, 2], "different L1D sets"),
        ("itanium2", "DATA_EAR_TLB_ALL BRANCH_EVENT", &[0, 1], "sampling register"),
        ("skylake", offcore, &[0, 1, 3], "offcore response values"),
        (
            "skylake",
            "FRONTEND_RETIRED.DSB_MISS FRONTEND_RETIRED.L1I_MISS",
            &[0, 1],
            "front-end register",
        ),
        (
            "skylake",
            "CPU_CLK_UNHALTED.REF_TSC:u CPU_CLK_UNHALTED.REF_TSC:k",
            &[0, 1],
            "counter fixed 2",
        ),
        ("amdzen3", "3:1 3:2 3:4 ex_ret_instr", &[0, 1, 2, 3], "an even one and the next"),
    ];
    for (model, texts, culprits, words) in cases {
        let events = events(model, texts);
        let conflict = Planner::new(&events).conflict().unwrap_or_else(|| panic!("{texts}"));
        assert!(
            conflict.events() == *culprits && conflict.reason().contains(words),
            "{conflict:?}"
        );
    }
    let words = "MUL and DIV cannot be counted together on pentium3\n  both can only use counter 1\n  help: ";
    assert_refused(
        Planner::new(&events("pentium3", "MUL DIV")).single_pass(),
        ErrorKind::DoesNotFit,
        words,
    );
}

#[test]
fn limited_and_free_events_fit_in_any_order() {
    let (limited, free) = ("L2_RQSTS.MISS", "UOPS_ISSUED.ANY");
    assert_eq!(event("icelake", limited).counters().to_string(), "0-3");
    assert_eq!(
        Planner::new(&events("icelake", &[limited; 5].join(" "))).plan().unwrap().passes().len(),
        2
    );
    for order in (0..=u8::MAX).filter(|order| order.count_ones() == 4) {
        let texts: Vec<_> =
            (0..8).map(|place| if order >> place & 1 == 0 { free } else { limited }).collect();
        assert!(fits(&events("icelake", &texts.join(" "))));
    }
}

#[test]
fn a_reserved_counter_is_left_alone() {
    let cycles = events("skylake", "CPU_CLK_UNHALTED.THREAD");
    let counter = |planner: Planner| planner.single_pass().unwrap().placements()[0].counter();
    assert_eq!(
        (counter(Planner::new(&cycles)), counter(Planner::new(&cycles).reserve(33))),
        (33, 0)
    );
    assert_eq!(
        Planner::new(&events("amdzen4", "1 2 4 5 6 7")).reserve(0).plan().unwrap().passes().len(),
        2
    );
    assert_refused(
        Planner::new(&events("pentium3", "MUL")).reserve(1).plan(),
        ErrorKind::DoesNotFit,
        "reserved",
    );
}

#[test]
fn sets_stay_in_one_pass_when_they_fit() {
    let four = events("pentium3", "INST_RETIRED L2_LD CPU_CLK_UNHALTED L2_ST");
    let plan = |sets: &[&[usize]]| {
        passes(
            &sets
                .iter()
                .fold(Planner::new(&four), |planner, set| planner.together(set.iter().copied()))
                .plan()
                .unwrap(),
        )
    };
    assert_eq!(plan(&[&[0, 3]]), [vec![0, 3], vec![1, 2]]);
    assert_eq!(plan(&[&[0, 1, 2]]).len(), 2);
    // An input is counted again only where a pass has no room for both of its sets.
    assert_eq!(plan(&[&[0, 2], &[0, 3], &[2, 0]]), [vec![0, 2], vec![0, 3], vec![1]]);
    let five = events("k7", "1 2 3 4 5");
    let plan = Planner::new(&five).together([0, 4]).together([0, 3]).plan().unwrap();
    assert_eq!(passes(&plan).concat().len(), 5);
}

#[test]
fn events_of_different_processors_are_not_planned_together() {
    let both = cpu("alderlake").encode_all("INST_RETIRED.ANY").unwrap();
    assert_refused(Planner::new(&both).plan(), ErrorKind::OtherCpu, "alderlake/cpu_atom");
    assert!(Planner::new(&[]).plan().unwrap().passes().is_empty());
}

#[test]
fn itanium_2_sets_get_libpfms_verdict_in_every_order() {
    let mut total = 0;
    for line in table(include_str!("../data/itanium2-sets.tsv")) {
        let mut events = events("itanium2", line[1]);
        for turn in 0..2 * events.len() {
            assert_eq!(fits(&events), line[0] == "yes", "{}", line[1]);
            if turn == events.len() { events.reverse() } else { events.rotate_left(1) }
        }
        total += 1;
    }
    assert_eq!(total, 1000);
}

/// Where an event can go: its counters, and a register that it needs with the value it needs there.
type Place = (Vec<u8>, Option<(String, u64)>);

/// The hardware's rules, stated again without the planner's help.
fn places(index: usize, event: &Event) -> Vec<Place> {
    if event.cpu().family() == Family::NetBurst {
        let line = table(include_str!("../data/netburst-events.tsv"))
            .find(|line| Some(line[0]) == event.name())
            .unwrap();
        let escrs = line[1].split(';').map(|escr| escr.split_once(':').unwrap());
        let place = |escr: &str, counter: &str| {
            (vec![counter.parse().unwrap()], Some((escr.into(), index as u64)))
        };
        return escrs
            .flat_map(|(escr, counters)| {
                counters.split(',').map(move |counter| place(escr, counter))
            })
            .collect();
    }
    let registers = match event.registers().get(1) {
        Some(&("OFFCORE_RSP", value)) => vec![Some(("0".into(), value)), Some(("1".into(), value))],
        other => vec![other.map(|&(name, value)| (name.into(), value))],
    };
    let paired = event.cpu().family() == Family::Amd && event.code() == 3;
    let counters = event
        .counters()
        .iter()
        .map(|counter| if paired { vec![counter, counter + 1] } else { vec![counter] });
    counters
        .flat_map(|counters| {
            registers.iter().map(move |register| (counters.clone(), register.clone()))
        })
        .collect()
}

fn brute_force<'a>(options: &[&'a [Place]], taken: &mut Vec<&'a Place>) -> bool {
    let Some((first, rest)) = options.split_first() else { return true };
    first.iter().any(|place| {
        let clashes = |other: &&Place| {
            let registers_clash =
                matches!((&place.1, &other.1), (Some(a), Some(b)) if a.0 == b.0 && a.1 != b.1);
            registers_clash || place.0.iter().any(|counter| other.0.contains(counter))
        };
        !taken.iter().any(clashes) && {
            taken.push(place);
            let found = brute_force(rest, taken);
            taken.pop();
            found
        }
    })
}

#[test]
fn verdicts_passes_and_conflicts_agree_with_brute_force() {
    let mut random = fastrand::Rng::with_seed(4);
    for model in
        ["p5mmx", "pentium3", "netburst", "core2", "haswell", "skylake", "amdzen2", "cortex-a53"]
    {
        // One event for each sort of constraint, so that the rare sorts meet often.
        let mut pool: Vec<_> =
            cpu(model).events().map(|entry| event(model, entry.name())).collect();
        pool.retain(|event| model != "netburst" || !event.text().contains('.'));
        let sort = |event: &Event| match model {
            "netburst" => event.text().to_owned(),
            _ => format!(
                "{} {:?}",
                event.counters(),
                event.registers().get(1).map(|(name, value)| (name, value % 3))
            ),
        };
        pool.sort_by_cached_key(sort);
        pool.dedup_by_key(|event| sort(event));
        for _ in 0..40 {
            let chosen: Vec<_> =
                (0..random.usize(2..8)).map(|_| pool[random.usize(..pool.len())].clone()).collect();
            check_against_brute_force(&chosen);
        }
    }
    // First fit takes three passes for these.
    let pinned = "1:counter=0 1:counter=0 3:1 3:1 3:1 1:counter=3 1 1";
    check_against_brute_force(&events("amdzen2", pinned));
}

fn check_against_brute_force(events: &[Event]) {
    let texts: Vec<_> = events.iter().map(Event::text).collect();
    let options: Vec<_> =
        events.iter().enumerate().map(|(index, event)| places(index, event)).collect();
    let members = |set: usize| (0..events.len()).filter(move |index| set >> index & 1 != 0);
    let feasible = |set| {
        brute_force(
            &members(set).map(|index| &options[index][..]).collect::<Vec<_>>(),
            &mut Vec::new(),
        )
    };
    let feasible: Vec<_> = (0..1 << events.len()).map(feasible).collect();
    let mut fewest = vec![0; feasible.len()];
    for set in 1..feasible.len() {
        fewest[set] = (1..=set)
            .filter(|&part| part & set == part && feasible[part])
            .map(|part| 1 + fewest[set ^ part])
            .min()
            .unwrap();
    }

    let plan = Planner::new(events).plan().unwrap();
    assert_eq!(
        (plan.passes().len(), plan.is_minimal()),
        (fewest[feasible.len() - 1], true),
        "{texts:?}"
    );
    let mut all = passes(&plan).concat();
    all.sort_unstable();
    assert!(all.into_iter().eq(0..events.len()), "{texts:?}");
    for pass in plan.passes() {
        let on_its_counter = |placed: &hwtally_pmu::Placement| -> Vec<_> {
            options[placed.event()]
                .iter()
                .filter(|place| place.0[0] == placed.counter())
                .cloned()
                .collect()
        };
        let chosen: Vec<_> = pass.placements().iter().map(on_its_counter).collect();
        assert!(
            brute_force(&chosen.iter().map(Vec::as_slice).collect::<Vec<_>>(), &mut Vec::new()),
            "{texts:?}"
        );
    }
    let conflict = Planner::new(events)
        .conflict()
        .map(|conflict| conflict.events().iter().map(|index| 1 << index).sum::<usize>());
    let smallest = (0..feasible.len()).filter(|&set| !feasible[set]).map(usize::count_ones).min();
    assert!(
        conflict.map(usize::count_ones) == smallest && conflict.is_none_or(|set| !feasible[set]),
        "{texts:?}"
    );
}

#[test]
fn long_lists_take_as_many_passes_in_any_order() {
    let mut random = fastrand::Rng::with_seed(5);
    for model in ["netburst", "itanium2", "icelake", "novalake/cpu_core", "amdzen5"] {
        let all: Vec<_> = cpu(model).events().collect();
        for length in [Planner::EXACT_LIMIT, 60] {
            let mut events: Vec<_> =
                (0..length).map(|_| event(model, all[random.usize(..all.len())].name())).collect();
            let before = Planner::new(&events).plan().unwrap();
            assert_eq!(passes(&before).concat().len(), length);
            assert_eq!(Planner::new(&events).conflict().is_some(), before.passes().len() > 1);
            random.shuffle(&mut events);
            assert_eq!(Planner::new(&events).plan().unwrap().passes().len(), before.passes().len());
        }
    }
}
