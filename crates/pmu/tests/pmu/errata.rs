//! Vendors' errata. The ids are those of Intel's and Ampere's lists, Linux's driver and AMD's guides.

use crate::*;

#[test]
fn the_warning_names_each_erratum() {
    let cases = [
        ("haswell", "MEM_LOAD_UOPS_RETIRED.L2_HIT", "errata HSD76, HSD29, HSM30"),
        ("broadwellx", "INST_RETIRED.ANY_P", "erratum BDM61"),
        ("skylake", "LONGEST_LAT_CACHE.MISS", "erratum SKL057"),
        ("sierraforest", "BR_INST_RETIRED.ALL_BRANCHES", "errata SRF6, SRF7"),
        ("meteorlake/cpu_atom", "BR_INST_RETIRED.COND", "erratum MTL013"),
        ("ivybridge", "MEM_UOPS_RETIRED.ALL_LOADS", "erratum BV98"),
        ("ampereone", "STALL_FRONTEND", "erratum AC03_CPU_29"),
        ("amdzen3", "ex_ret_brn", "erratum 1292"),
    ];
    for (model, name, ids) in cases {
        let event = event(model, name);
        assert!(event.warning().is_some_and(|warning| warning.ends_with(ids)), "{event:?}");
        assert_eq!(event.obstacle(), None);
    }
    for (model, name) in [
        ("meteorlake/cpu_core", "BR_INST_RETIRED.COND"),
        ("skylake", "L2_RQSTS.MISS"),
        ("amdzen4", "ex_ret_brn"),
    ] {
        assert_eq!(event(model, name).warning(), None, "{model} {name}");
    }
}

#[test]
fn other_names_numbers_and_joined_masks_have_it_too() {
    let texts =
        "LLC_MISSES skl::LONGEST_LAT_CACHE:MISS:c=1 0x2e:0x41 r412e LONGEST_LAT_CACHE:umask=0x43";
    for event in events("skylake", texts) {
        assert!(event.warning().is_some_and(|warning| warning.contains("SKL057")), "{event:?}");
    }
    assert!(event("haswell", "0xd1:0x03").warning().unwrap().contains("HSD29"));

    let list = r#"[{"EventName": "ls_dispatch.store_dispatch", "EventCode": "0x29", "UMask": "2", "Errata": "7"}]"#;
    let folder = vendor::folder(&[("amdzen4/memory.json", list)]);
    let cpu = hwtally_pmu::EventPath::new([folder.path()]).unwrap().named("amdzen4").unwrap();
    let is_flawed = |text| cpu.encode(text).unwrap().warning().is_some();
    assert!(is_flawed("ls_dispatch:ld_dispatch:store_dispatch"));
    assert!(is_flawed("LS_DISPATCH:STORE_DISPATCH:LD_DISPATCH"));
    assert!(!is_flawed("ls_dispatch:ld_dispatch:ld_st_dispatch"));
}
