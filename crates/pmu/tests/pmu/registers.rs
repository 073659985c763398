//! Passes run on a simulated register file, which knows each family's rules by address alone.

use crate::*;
use hwtally_pmu::{Family, Planner, Register, Registers, Space};
use std::collections::BTreeMap;

/// Sets Itanium's PMDs apart from its PMCs.
const PMD: u32 = 0x1000;
// Arm's registers: op0 = 3 and op1 = 3, then CRn, CRm and op2.
const PMCR: u32 = 0xdce0;
const PMCNTENSET: u32 = 0xdce1;
const PMCNTENCLR: u32 = 0xdce2;
const PMCCNTR: u32 = 0xdce8;
const PMEVCNTR: u32 = 0xdf40;
const PMEVTYPER: u32 = 0xdf60;

struct Simulator {
    cpu: Cpu,
    file: BTreeMap<u32, u64>,
}

impl Simulator {
    fn get(&self, address: u32) -> u64 {
        self.file.get(&address).copied().unwrap_or(0)
    }

    /// The address and width of a counter.
    fn counter(&self, number: u8) -> (u32, u32) {
        let n = u32::from(number);
        let intel_width = if ["core2", "bonnell"].contains(&self.cpu.name()) { 40 } else { 48 };
        match self.cpu.family() {
            Family::P5 => (0x12 + n, 40),
            Family::P6 => (0xc1 + n, 40),
            Family::K7 => (0xc001_0004 + n, 48),
            Family::Amd => (0xc001_0201 + 2 * n, 48),
            Family::NetBurst => (0x300 + n, 40),
            Family::Itanium2 => (PMD + n, 47),
            Family::Arm if n == 31 => (PMCCNTR, 64),
            Family::Arm => (PMEVCNTR + n, 32),
            _ => (
                [0xc1 + n, 0x1900 + 4 * n, 0x309 + n % 32, 0x1980 + 4 * (n % 32)]
                    [[8, 32, 36].partition_point(|&first| first <= n)],
                intel_width,
            ),
        }
    }

    /// The bits that may be set in a control register. `None` if there is no such register.
    fn writable(&self, address: u32) -> Option<u64> {
        const EVTSEL: u64 = 0xffdf_ffff;
        let general = self.cpu.counters().general().iter().count() as u32;
        let all_counters = self.cpu.counters().iter().map(|counter| 1u64 << counter).sum();
        Some(match (self.cpu.family(), address) {
            (Family::P5, 0x11) => 0x03ff_03ff,
            (Family::P6, 0x186) | (Family::K7, 0xc001_0000..=0xc001_0003) => EVTSEL,
            (Family::P6, 0x187) => EVTSEL & !(1 << 22),
            (Family::Amd, 0xc001_0200..=0xc001_020a) => 0x30f_0000_0000 | EVTSEL,
            (Family::Amd, 0xc000_0301) if self.cpu.name() >= "amdzen4" => 0x3f,
            (Family::Intel, 0x186..=0x18d) if address - 0x186 < general => 0xff13_ffff_ffff,
            (Family::Intel, 0x1921 | 0x1925) if general == 10 => 0xff13_ffff_ffff,
            (Family::Intel, 0x38d) => 0xfff_ffff,
            (Family::Intel, 0x38f) | (Family::Arm, PMCNTENSET | PMCNTENCLR) => all_counters,
            (Family::Intel, 0x1a6 | 0x1a7 | 0x3e0..=0x3e3) => !0,
            (Family::Intel, 0x3f6) => 0xffff,
            (Family::Intel, 0x3f7) => 0x7f_ffff,
            (Family::NetBurst, 0x360..=0x371) => 0xcfff_f800,
            (Family::NetBurst, 0x3a0..=0x3e1) => 0x7fff_ffff,
            (Family::NetBurst, 0x3f1 | 0x3f2) => 0x7ff_ffff,
            (Family::Itanium2, 0) => 0xf1,
            (Family::Itanium2, 4) => 0x3ff_ff7f,
            (Family::Itanium2, 5..=7) => 0x37f_ff7f,
            (Family::Itanium2, 10..=12) => 0x3ff_ffff,
            (Family::Arm, PMCR) => 0xff,
            (Family::Arm, 0xdf7f) => 0xfc00_0000,
            (Family::Arm, PMEVTYPER..0xdf7f) if address - PMEVTYPER < general => {
                0xe000_0fff_fe00_ffff
            }
            _ => return None,
        })
    }

    /// What a counter is counting, in the terms of `Event::registers`. `None` if it stands still.
    fn counting(&self, number: u8) -> Option<Vec<u64>> {
        let n = u32::from(number);
        let is_set = |address, bit: u32| self.get(address) >> bit & 1 != 0;
        let evtsel =
            |address| Some(self.get(address) | 1 << 22).filter(|select| select & 0x3_0000 != 0);
        let enabled = |address| evtsel(address).filter(|_| is_set(address, 22));
        let select = match self.cpu.family() {
            Family::P5 => {
                Some(self.get(0x11) >> (16 * n) & 0xffff).filter(|select| select & 0xc0 != 0)?
            }
            Family::P6 => evtsel(0x186 + n).filter(|_| is_set(0x186, 22))?,
            Family::K7 => enabled(0xc001_0000 + n)?,
            Family::Amd => {
                let select = enabled(0xc001_0200 + 2 * n)
                    .filter(|_| self.cpu.name() < "amdzen4" || is_set(0xc000_0301, n))?;
                let merges = n % 2 == 0 && self.get(0xc001_0202 + 2 * n) == 0xf_0040_00ff;
                assert!(select & 0xf_0000_00ff != 3 || merges, "event 3 runs without its partner");
                select
            }
            Family::NetBurst => {
                let cccr = Some(self.get(0x360 + n)).filter(|_| is_set(0x360 + n, 12))?;
                let mut wiring = table(include_str!("../data/netburst-wiring.tsv"));
                let feeds = |line: &Vec<&str>| {
                    hex(line[2]) == cccr >> 13 & 7
                        && line[3].split(',').any(|own| own == n.to_string())
                };
                let escr = self.get(hex(wiring.find(feeds)?[1]) as u32);
                let tagging = [0x3f1, 0x3f2].map(|address| self.get(address)).into_iter();
                let is_replay = escr >> 25 == 9 && cccr >> 13 & 7 == 5;
                return Some(
                    [escr, cccr]
                        .into_iter()
                        .chain(tagging.filter(|&value| is_replay && value != 0))
                        .collect(),
                );
            }
            Family::Itanium2 => Some(self.get(n) & !(1 << 23))
                .filter(|select| select & 0xf != 0 && is_set(4, 23) && !is_set(0, 0))?,
            Family::Arm => Some(self.get(PMEVTYPER + n) | if n == 31 { 0x11 } else { 0 })
                .filter(|_| is_set(PMCR, 0) && is_set(PMCNTENSET, n))?,
            _ if !is_set(0x38f, n) => return None,
            _ if n >= 32 => {
                Some(self.get(0x38d) & 0xf << (4 * (n - 32))).filter(|&control| control != 0)?
            }
            _ => {
                let select = enabled(if n < 8 { 0x186 + n } else { 0x1901 + 4 * n })?;
                let (first, side) = match select & 0xffff {
                    0x01b7 | 0x012a => (select, 0x1a6),
                    0x01bb => (select - 4, 0x1a7),
                    0x012b => (select - 1, 0x1a7),
                    0x01cd => (select, 0x3f6),
                    0x01c6 | 0x02c6 | 0x03c6 | 0x40ad | 0x04c2 => (select, 0x3f7),
                    _ => return Some(vec![select]),
                };
                return Some(vec![first, self.get(side)]);
            }
        };
        Some(vec![select])
    }

    /// Lets every running counter gain this much, and its number more.
    fn work(&mut self, amount: u64) {
        for number in self
            .cpu
            .counters()
            .iter()
            .filter(|&number| self.counting(number).is_some())
            .collect::<Vec<_>>()
        {
            let (address, width) = self.counter(number);
            let count = self.get(address).wrapping_add(amount + u64::from(number));
            self.file.insert(address, count & u64::MAX >> (64 - width));
        }
    }
}

fn address(register: Register) -> u32 {
    register.address() + if register.space() == Space::Pmd { PMD } else { 0 }
}

impl Registers for Simulator {
    type Error = String;

    fn read(&mut self, register: Register) -> Result<u64, String> {
        self.file.get(&address(register)).copied().ok_or(format!("{register} was never written"))
    }

    fn write(&mut self, register: Register, value: u64) -> Result<(), String> {
        let address = address(register);
        let counters = self.cpu.counters().iter();
        let running: Vec<_> =
            counters.filter_map(|number| Some((number, self.counting(number)?))).collect();
        let counter = self.cpu.counters().iter().find(|&number| self.counter(number).0 == address);
        let writable = counter
            .map(|_| 0x7fff_ffff)
            .or(self.writable(address))
            .ok_or(format!("there is no {register}"))?;
        if value & !writable != 0 {
            return Err(format!("{value:#x} sets reserved bits of {register}"));
        }
        if running.iter().any(|(number, _)| Some(*number) == counter) {
            return Err(format!("{register} was written while it ran"));
        }
        if self.cpu.family() == Family::Itanium2
            && ![0, 4].contains(&address)
            && self.get(4) >> 23 & 1 == 0
        {
            return Err(format!("{register} was written without power"));
        }
        match address {
            PMCNTENCLR => self.file.insert(PMCNTENSET, self.get(PMCNTENSET) & !value),
            _ => self.file.insert(address, value),
        };
        match running
            .iter()
            .any(|(number, before)| self.counting(*number).is_some_and(|now| now != *before))
        {
            true => Err(format!("writing {register} changed what a running counter counts")),
            false => Ok(()),
        }
    }
}

fn run(events: &[Event]) {
    let cpu = events[0].cpu();
    // The passes follow each other on one machine, so each meets what the last left behind.
    let mut machine = Simulator { cpu, file: BTreeMap::new() };
    for pass in Planner::new(events).plan().unwrap().passes() {
        let mut running = pass.start(&mut machine).unwrap_or_else(|why| panic!("{cpu}: {why}"));
        for placed in pass.placements() {
            let (event, counter) = (&events[placed.event()], placed.counter());
            let mut expected = values(event);
            match cpu.family() {
                Family::P5 => expected[0] >>= 16 * event.counters().iter().next().unwrap(),
                Family::Itanium2 => expected.truncate(1),
                Family::Intel if counter >= 32 => {
                    let perf = event.perf().unwrap();
                    let control = u64::from(!perf.exclude_kernel)
                        | u64::from(!perf.exclude_user) << 1
                        | (perf.config >> 21 & 1) << 2;
                    expected = vec![control << (4 * (counter - 32))];
                }
                _ => {}
            }
            let counting = machine
                .counting(counter)
                .unwrap_or_else(|| panic!("{cpu}: {} is not running", event.text()));
            assert_eq!(counting[..expected.len()], expected, "{cpu} {} on {counter}", event.text());
        }
        let in_use = cpu.counters().iter().filter(|&number| machine.counting(number).is_some());
        assert_eq!(in_use.count(), pass.placements().len());

        // Three steps of three quarters of the range wrap a counter twice.
        let step = 3 << (cpu.counter_width() - 2);
        for _ in 0..3 {
            running.read(&mut machine).unwrap();
            machine.work(step);
        }
        let expected: Vec<_> = pass
            .placements()
            .iter()
            .map(|placed| 3 * (step + u64::from(placed.counter())))
            .collect();
        assert_eq!(running.stop(&mut machine).unwrap(), expected);
        machine.work(1000);
        assert_eq!(running.read(&mut machine).unwrap(), expected, "{cpu} ran on after the stop");
    }
}

#[test]
fn every_family_starts_counts_wraps_and_stops() {
    let models = "p5 p5mmx ppro pentium-m k7 prescott itanium2 core2 skylake lunarlake/cpu_core lunarlake/cpu_atom amdzen2 amdzen5 a64fx";
    let mut random = fastrand::Rng::with_seed(6);
    for model in models.split(' ') {
        let usable = |event: &Event| {
            event.warning().is_none() && !(model.ends_with("atom") && event.registers().len() > 1)
        };
        let level = |random: &mut fastrand::Rng| ["", ":u", ":k"][random.usize(..3)];
        let all = cpu(model)
            .events()
            .map(|entry| event(model, &format!("{}{}", entry.name(), level(&mut random))));
        let mut all: Vec<_> = all.filter(usable).collect();
        random.shuffle(&mut all);
        all.chunks(24).for_each(run);
    }
}

#[test]
fn the_writes_are_those_of_the_manuals() {
    let writes = |model, texts| -> Vec<_> {
        let pass = Planner::new(&events(model, texts)).single_pass().unwrap();
        pass.start_writes()
            .iter()
            .map(|(register, value)| format!("{register}@{:#x}={value:#x}", register.address()))
            .collect()
    };
    assert_eq!(
        writes("p5", "DATA_READ_MISS:u INSTRUCTIONS_EXECUTED:u"),
        ["CTR0@0x12=0x0", "CTR1@0x13=0x0", "CESR@0x11=0x960083"]
    );
    // The one enable bit is in the first select register, even when only the second counter is used.
    assert_eq!(
        writes("pentium3", "MUL"),
        ["PERFCTR1@0xc2=0x0", "EVTSEL1@0x187=0x30012", "EVTSEL0@0x186=0x400000"]
    );
    assert_eq!(
        writes("netburst", "BR_INS:t0_usr"),
        ["COUNTER12@0x30c=0x0", "CRU_ESCR2@0x3cc=0xc001e04", "CCCR12@0x36c=0x3b000"]
    );
    let small_core = writes("alderlaken", "0xb7:1:offcore_rsp=1 0xb7:1:offcore_rsp=2");
    assert!(
        small_core.contains(&"OFFCORE_RSP1@0x1a7=0x2".into())
            && small_core.contains(&"EVTSEL1@0x187=0x4302b7".into())
    );
}

#[test]
fn the_simulator_refuses_what_the_hardware_would() {
    let pass = Planner::new(&events("k7", "RETIRED_OPS")).single_pass().unwrap();
    assert!(
        pass.start(&mut Simulator { cpu: cpu("pentium3"), file: BTreeMap::new() })
            .unwrap_err()
            .contains("there is no")
    );
    let pass = Planner::new(&events("core2", "L1I_READS L1I_MISSES")).single_pass().unwrap();
    let (second_select, value) = pass.start_writes()[3];
    let mut p6 = Simulator { cpu: cpu("pentium3"), file: BTreeMap::new() };
    assert!(p6.write(second_select, value).unwrap_err().contains("reserved bits of EVTSEL1"));
}

/// The addresses and bits are those of the SDM's section on performance metrics, and of Linux.
#[test]
fn top_down_metrics_are_fractions_of_the_slots_and_take_no_counter() {
    struct Msrs;
    impl Registers for Msrs {
        type Error = std::convert::Infallible;
        fn read(&mut self, register: Register) -> Result<u64, Self::Error> {
            Ok(match register.address() {
                0x30c => 2550,
                0x329 => 0x6432_0564,
                _ => 7,
            })
        }
        fn write(&mut self, _: Register, _: u64) -> Result<(), Self::Error> {
            Ok(())
        }
    }
    let with_slots: Vec<_> = cores().filter(|core| core.counters().contains(35)).collect();
    assert!(with_slots.len() >= 13);
    for core in with_slots {
        let general = core.counters().general().iter().count();
        let list = "r8000:u r0400:u r8100:u r8200:u r8300:u".to_owned() + &" r00c4".repeat(general);
        let events = events(core.name(), &list);
        assert_eq!(events[0].leader().unwrap().perf(), events[1].perf(), "{core}");
        assert_eq!(events[0].counters().iter().count(), 0, "{core}");

        let pass = Planner::new(&events).single_pass().unwrap();
        let writes = pass.start_writes().iter().map(|&(to, value)| (to.address(), value));
        let writes: Vec<_> = writes.collect();
        assert_eq!(writes[..2], [(0x30c, 0), (0x329, 0)], "{core}");
        let enabled = 1 << 48 | 1 << 35 | ((1 << general) - 1);
        assert_eq!(writes[2 + 2 * general..], [(0x38d, 0x2000), (0x38f, enabled)], "{core}");
        let mut running = pass.start(&mut Msrs).unwrap();
        assert_eq!(running.stop(&mut Msrs).unwrap()[..6], [1000, 2550, 50, 500, 1000, 7]);
    }
    let two_modes = events("icelake", "TOPDOWN.SLOTS r8000:u");
    assert_refused(Planner::new(&two_modes).single_pass(), ErrorKind::DoesNotFit, "same modes");
    assert_refused(cpu("icelake").encode("0:umask=0x84"), ErrorKind::OtherCpu, "second level");
    assert_refused(
        cpu("icelake").encode("0:umask=0x80:c=1"),
        ErrorKind::BadModifier,
        "fixed counter",
    );
    assert!(event("sapphirerapids", "r8700").leader().is_some());
    assert!(event("alderlake/cpu_atom", "r8000").leader().is_none());
}
