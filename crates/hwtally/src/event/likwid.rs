//! LIKWID's spelling of the events of other units than cores: `EVENT:COUNTER[:OPTION]...`.

use hwtally_pmu::UncoreEvent;
use hwtally_report::{Cause, Source, reason};

use super::parse::{self, Term};
use super::{Kind, Perf, terms, uncore};
use crate::machine::Machine;

/// How the names of counters start, and what Linux calls their units on one model or another.
#[rustfmt::skip]
const UNITS: [(&str, &[&str]); 23] = [
    ("PWR", &[]), ("TMP", &[]), ("PPERF", &[]), ("MDEV", &[]), ("UPMC", &[]),
    ("MBOX", &["uncore_imc"]),
    ("HBM", &["uncore_mchbm", "uncore_hbm"]),
    ("CBOX", &["uncore_cha", "uncore_cbox"]),
    ("BBOX", &["uncore_ha", "uncore_m2m"]),
    ("M2M", &["uncore_m2m"]),
    ("UPI", &["uncore_upi"]),
    ("QBOX", &["uncore_upi", "uncore_qpi"]),
    ("SBOX", &["uncore_sbox", "uncore_upi", "uncore_qpi"]),
    ("RBOX", &["uncore_r3qpi", "uncore_m3upi"]),
    ("PBOX", &["uncore_r2pcie", "uncore_m2pcie"]),
    ("IBOX", &["uncore_irp", "uncore_iio"]),
    ("UBOX", &["uncore_ubox", "uncore_arb"]),
    ("WBOX", &["uncore_pcu"]),
    ("EDBOX", &["uncore_edc_eclk"]),
    ("EUBOX", &["uncore_edc_uclk"]),
    ("CPMC", &["amd_l3"]),
    ("DFC", &["amd_df"]),
    ("UMC", &["amd_umc"]),
];

/// The events that Linux knows, by counter and name, and where it may have them. `#` is the unit's number.
#[rustfmt::skip]
const OF_LINUX: [(&str, &str, &[&str]); 14] = [
    ("PWR", "PWR_PKG_ENERGY", &["power/energy-pkg"]),
    ("PWR", "PWR_PP0_ENERGY", &["power/energy-cores"]),
    ("PWR", "PWR_PP1_ENERGY", &["power/energy-gpu"]),
    ("PWR", "PWR_DRAM_ENERGY", &["power/energy-ram"]),
    ("PWR", "PWR_PLATFORM_ENERGY", &["power/energy-psys"]),
    ("PWR", "RAPL_PKG_ENERGY", &["power/energy-pkg"]),
    ("PWR", "RAPL_CORE_ENERGY", &["power_core/energy-core"]),
    ("PPERF", "PPERF", &["msr/pperf"]),
    ("MBOX", "CAS_COUNT_RD", &["uncore_imc_#/cas_count_read"]),
    ("MBOX", "CAS_COUNT_WR", &["uncore_imc_#/cas_count_write"]),
    ("MBOX", "DRAM_READS", &["uncore_imc_free_running_#/data_read", "uncore_imc/data_reads"]),
    ("MBOX", "DRAM_WRITES", &["uncore_imc_free_running_#/data_write", "uncore_imc/data_writes"]),
    ("UBOX", "UNCORE_CLOCK", CLOCK),
    ("UBOX", "UNCORE_CLOCKTICKS", CLOCK),
];

const CLOCK: &[&str] =
    &["uncore_clock/clockticks", "uncore_cbox_0/clockticks", "uncore_ubox/event=0xff"];

/// How LIKWID's names start, and how AMD's do for the same events.
#[rustfmt::skip]
const RENAMED: [(&str, &str); 10] = [
    ("DRAM_CHANNEL_", "dram_channel_data_controller_"),
    ("L3_ACCESS", "l3_request_g1.caching_l3_cache_accesses"),
    ("L3_ACCESS_ALL_TYPES", "l3_lookup_state.all_coherent_accesses_to_l3"),
    ("L3_ACCESS_", "l3_lookup_state.l3_"),
    ("L3_LOOKUP_STATE_ALL_TYPES", "l3_lookup_state.all_coherent_accesses_to_l3"),
    ("L3_LOOKUP_STATE_", "l3_lookup_state.l3_"),
    ("L3_CACHE_REQ", "l3_lookup_state.all_l3_req_typs"),
    ("L3_CACHE_REQ_MISS", "l3_misses"),
    ("L3_MISS", "l3_comb_clstr_state.request_miss"),
    ("L3_MISS_REQ", "xi_ccx_sdp_req1"),
];

#[rustfmt::skip]
const OPTIONS: [(&str, &str); 5] = [
    ("EDGEDETECT", "edge"), ("INVERT", "inv"), ("THRESHOLD", "thresh"), ("STATE", "filter_state"), ("OPCODE", "filter_opc"),
];

/// An event on a counter such as `PWR0`, `UBOXFIX` or `MBOX3C1`.
pub(crate) struct UnitEvent<'a> {
    name: &'a str,
    kind: &'static str,
    families: &'static [&'static str],
    /// Which of like units, unless it is all of them.
    pub number: Option<u32>,
    options: Vec<&'a str>,
}

impl<'a> UnitEvent<'a> {
    pub fn parse(text: &'a str) -> Option<Self> {
        let mut words = text.split(':');
        let (name, counter) = (words.next()?, words.next()?);
        let (kind, families) = UNITS.into_iter().find(|unit| counter.starts_with(unit.0))?;
        let number = match &counter[kind.len()..] {
            "" | "FIX" => None,
            rest if rest.trim_start_matches('C').parse::<u32>().is_ok() => None,
            rest => {
                let on_counter = || rest.split_once('C').filter(|own| own.1.parse::<u32>().is_ok());
                Some(rest.strip_suffix("FIX").or_else(|| Some(on_counter()?.0))?.parse().ok()?)
            }
        };
        Some(Self { name, kind, families, number, options: words.collect() })
    }

    /// The same event on the first of the like units.
    pub fn on_first_unit(&self) -> String {
        [self.name, &format!("{}0C0", self.kind)]
            .iter()
            .chain(&self.options)
            .copied()
            .collect::<Vec<_>>()
            .join(":")
    }

    /// As in LIKWID, energy is in joules and all else is a plain count.
    pub(super) fn resolve(&self, machine: &Machine) -> Kind {
        let missing = |what: &str, remedy| {
            Kind::Unavailable(Source::Hardware, reason(Cause::Unsupported, what, remedy))
        };
        let term = |option: &&'a str| {
            let (key, value) =
                option.split_once('=').map_or((*option, None), |own| (own.0, Some(own.1)));
            Some(Term { key: OPTIONS.iter().find(|known| known.0 == key)?.1, value })
        };
        let Some(further) = self.options.iter().map(term).collect::<Option<Vec<_>>>() else {
            return missing("one of its options is not known", "write the unit's own terms");
        };
        let places = OF_LINUX.iter().find(|row| (row.0, row.1) == (self.kind, self.name));
        let found = places
            .into_iter()
            .flat_map(|row| row.2)
            .find_map(|place| self.in_sysfs(place, &further, machine));
        match found.or_else(|| self.of_vendor(&further, machine)) {
            Some(Kind::Perf(perf)) if self.kind != "PWR" => {
                Kind::Perf(Perf { scale: None, unit: None, ..perf })
            }
            Some(kind) => kind,
            None if self.kind == "TMP" => {
                missing("a temperature is no count", "read it with sensors")
            }
            None if places.is_some() => {
                missing("this machine has no PMU for it", "`hwtally doctor` lists the PMUs")
            }
            None if machine.extras().is_none() => missing(
                "only the vendor's files have its codes",
                "set HWTALLY_EVENT_PATH to Linux's tools/perf/pmu-events",
            ),
            None => missing(
                "the vendor's files have no such event",
                "`hwtally list --kind uncore` has their names",
            ),
        }
    }

    fn in_sysfs(&self, place: &str, further: &[Term], machine: &Machine) -> Option<Kind> {
        // A unit with no number is the first.
        (place.contains('#') || self.number.unwrap_or(0) == 0).then_some(())?;
        let number = self.number.map_or("*".into(), |number| number.to_string());
        let place = place.replace('#', &number);
        let (pmu, text) = place.split_once('/')?;
        let pmus = Some(machine.pmus_named(pmu)).filter(|pmus| !pmus.is_empty())?;
        let all = [&parse::terms(text).ok()?, further].concat();
        terms::resolve("", &pmus, &all, false).ok().map(Kind::Perf)
    }

    fn of_vendor(&self, further: &[Term], machine: &Machine) -> Option<Kind> {
        let rename =
            |(theirs, ours): &(&str, &str)| Some([ours, self.name.strip_prefix(theirs)?].concat());
        let names: Vec<_> = RENAMED.iter().filter_map(rename).collect();
        let is_meant = |event: &&UncoreEvent| {
            // Intel's names start as UNC_M_ does, and those of AMD's memory controllers with umc_.
            let own = event.name.strip_prefix("UNC_").unwrap_or(&event.name).replace('.', "_");
            let short = own.split_once('_').unwrap_or_default().1;
            self.families.contains(&&*event.pmu)
                && ([&own, short].iter().any(|own| own.eq_ignore_ascii_case(self.name))
                    || names.iter().any(|name| name.eq_ignore_ascii_case(&event.name)))
        };
        let event = machine.extras()?.uncore.iter().find(is_meant)?;
        let unit = self.number.map(|number| format!("{}_{number}", event.pmu));
        uncore::resolve(machine, &event.name, unit.as_deref(), further)
    }
}
