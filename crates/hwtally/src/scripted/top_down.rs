//! Intel's top-down metrics, which count only in a group that `slots` leads.

use super::native::{boot_intel, opened};
use super::*;
use crate::sys::script::boot;
use crate::{Scope, Status};

const ICE_LAKE: u32 = 0x706e5;

fn with_metrics(kernel: &mut Kernel) {
    x86(kernel);
    kernel.is_intel = true;
    let events = [
        ("events/slots", "event=0x00,umask=0x4"),
        ("events/topdown-retiring", "event=0x00,umask=0x80"),
        ("events/topdown-bad-spec", "event=0x00,umask=0x81"),
    ];
    kernel.pmu("cpu", 4, &events);
}

#[test]
fn slots_leads_wherever_it_is_written_and_if_it_is_not() {
    let lists = [
        ("cycles,slots,topdown-retiring", vec![0x400, 0x8000, 0]),
        ("topdown-retiring,cycles,slots", vec![0x400, 0x8000, 0]),
        ("{cycles,topdown-retiring,slots}", vec![0x400, 0x8000, 0]),
        ("topdown-retiring", vec![0x400, 0x8000]),
        ("{cycles,topdown-retiring},topdown-bad-spec", vec![0x400, 0x8000, 0, 0x8100]),
        (r#"x = "topdown-retiring" / slots,cycles"#, vec![0x400, 0x8000, 0]),
    ];
    for (list, configs) in lists {
        boot(with_metrics);
        let mut counter = Counter::new([list]).unwrap();
        assert_eq!(opened().iter().map(|own| own.1).collect::<Vec<_>>(), configs, "{list}");
        assert_eq!(kernel(|k| k.group_sizes().len()), 1, "{list}");
        let tally = after_work(&mut counter, &[(4, 5000)]);
        assert!(tally.iter().all(|value| value.status() == Status::Exact), "{tally}");
    }
}

#[test]
fn a_metric_of_other_modes_gets_a_leader_of_its_own() {
    boot(with_metrics);
    let mut counter = Counter::new(["slots,topdown-retiring:u"]).unwrap();
    let user_only = |k: &mut Kernel| -> Vec<_> {
        k.open_counters().iter().map(|own| (own.attr.config, own.attr.exclude_kernel())).collect()
    };
    assert_eq!(kernel(user_only), [(0x400, 0), (0x400, 1), (0x8000, 1)]);
    let value = &after_work(&mut counter, &[(4, 6000)])["topdown-retiring:u"];
    assert_eq!((value.count(), value.scope()), (Some(6000), Scope::User));
}

#[test]
fn a_metric_that_the_driver_does_not_offer_is_missing() {
    boot_intel(ICE_LAKE, x86);
    let tally = interval(&mut Counter::new(["icl::r8000"]).unwrap(), &[]);
    assert_missing(&tally["icl::r8000"], Cause::Unsupported, "does not offer");
}
