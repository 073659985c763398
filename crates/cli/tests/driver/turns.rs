//! Events that do not fit together take turns.

use crate::support::*;

crate::tests! {
    every_member_of_a_list_gets_a_turn needs x86_guest,
    events_that_need_one_counter_share_its_time needs x86_guest,
}

fn every_member_of_a_list_gets_a_turn() {
    let (events, random) = (countable(), &mut fastrand::Rng::with_seed(2));
    for _ in 0..12 {
        let list = names(&random_list(random, &events, 10));
        for value in with_step(1, || stat(&format!("-e cycles,{list},instructions"), 1500)) {
            // A count here is the number of readings.
            assert!(matches!(value["value"].as_u64(), Some(1..100_000)), "{list}: {value}");
        }
    }
}

/// The Pentium 4's driver would run both on the one counter, from their second turns on.
fn events_that_need_one_counter_share_its_time() {
    let pair = match cpu().name() {
        "prescott" => "replay_event.BOGUS,x87_assist.PREA",
        "core2" => "MUL,DIV",
        "haswell" => "L1D_PEND_MISS.PENDING,CYCLE_ACTIVITY.CYCLES_L1D_PENDING",
        "skylake" | "skylakex" => "INST_RETIRED.PREC_DIST,INST_RETIRED.TOTAL_CYCLES_PS",
        _ => "FRONTEND_RETIRED.DSB_MISS,FRONTEND_RETIRED.L2_MISS",
    };
    let values = with_step(1, || stat(&format!("-e {pair}"), 1500));
    let shares: Vec<_> = values.iter().map(|value| value["coverage"].as_f64().unwrap()).collect();
    assert!(shares[0].min(shares[1]) > 0.2 && shares[0] + shares[1] <= 1.001, "{values:?}");
}
