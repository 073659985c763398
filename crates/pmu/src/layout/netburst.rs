//! Pentium 4: an event goes into one of 45 ESCRs, and the CCCR of a counter wired to that ESCR
//! picks it. The select word holds the ESCR above the CCCR, as Linux packs them.

use super::{Claim, Format, Layout, Modifier, Seat, Unpacked, Way, bits, deposit, extract};
use crate::program::{Program, Register};
use crate::table::{Row, Side};
use crate::{Cpu, Error, ErrorKind, Event, Perf};
use alloc::{format, vec, vec::Vec};

const COUNTER: Register = Register::msr("COUNTER", 0x300);
const CCCR: Register = Register::msr("CCCR", 0x360);
const PEBS_ENABLE: Register = Register::msr("PEBS_ENABLE", 0x3f1);
const PEBS_MATRIX_VERT: Register = Register::msr("PEBS_MATRIX_VERT", 0x3f2);

const ESCR: u32 = 32;
const ENABLE: u64 = 1 << 12;
const ESCR_SELECT: u64 = bits(15, 13);
const COMPARE: u64 = 1 << 18;
const OVERFLOWED: u64 = 1 << 31;
/// Where Linux's `config` holds the number of a replay metric.
const LINUX_METRIC: u64 = bits(5, 0);

/// The bits that change a count, and that Linux clears: both cascades, and the forced overflow.
const LINUX_DROPS: u64 = 1 << 30 | 1 << 25 | 1 << 11;
// Linux's numbers, counting from 1, of the events that it does not put in the thread's own ESCR.
const IOQ_ACTIVE_ENTRIES: u8 = 12;
const BSQ_ALLOCATION: u8 = 14;
const BSQ_ACTIVE_ENTRIES: u8 = 15;
const RETIRED_MISPRED_BRANCH_TYPE: u8 = 28;

static FORMAT: Format = Format {
    code: bits(30, 25) << ESCR,
    umask: bits(24, 9) << ESCR,
    user: 0b0101 << ESCR,
    kernel: 0b1010 << ESCR,
    levels: bits(3, 0) << ESCR,
    // Count whichever thread is active, the only setting that works without Hyper-Threading.
    initial: bits(17, 16),
    ignored: ENABLE | OVERFLOWED,
    modifiers: &[&[
        Modifier::flag(&["t1_usr"], ESCR),
        Modifier::flag(&["t1_os"], ESCR + 1),
        Modifier::flag(&["t0_usr"], ESCR + 2),
        Modifier::flag(&["t0_os"], ESCR + 3),
        Modifier::field(&["tag"], ESCR + 8, ESCR + 5).implying(1 << (ESCR + 4)),
        Modifier::flag(&["tag_enable"], ESCR + 4),
        Modifier::field(&["thr", "c", "threshold"], 23, 20).implying(COMPARE),
        Modifier::flag(&["cmpl", "i", "complement"], 19).implying(COMPARE),
        Modifier::flag(&["e", "edge"], 24).implying(COMPARE),
        Modifier::flag(&["compare"], 18),
        Modifier { overrides: true, ..Modifier::field(&["escr_select"], 15, 13) },
        Modifier::field(&["active_thread"], 17, 16),
        Modifier::flag(&["force_ovf"], 25),
        Modifier::flag(&["int", "ovf_pmi_t0"], 26),
        Modifier::flag(&["ovf_pmi_t1"], 27),
        Modifier::flag(&["cascade"], 30),
        Modifier::flag(&["ext_cascade"], 11),
    ]],
    other_modifiers: &["escr"],
};

/// The ESCR pairs that have events: the even one's name, number and address. The odd one is next.
const PAIRS: [(&str, u8, u16); 16] = [
    ("BSU_ESCR", 0, 0x3a0),
    ("FSB_ESCR", 0, 0x3a2),
    ("FIRM_ESCR", 0, 0x3a4),
    ("DAC_ESCR", 0, 0x3a8),
    ("MOB_ESCR", 0, 0x3aa),
    ("PMH_ESCR", 0, 0x3ac),
    ("SAAT_ESCR", 0, 0x3ae),
    ("BPU_ESCR", 0, 0x3b2),
    ("ITLB_ESCR", 0, 0x3b6),
    ("CRU_ESCR", 0, 0x3b8),
    ("RAT_ESCR", 0, 0x3bc),
    ("MS_ESCR", 0, 0x3c0),
    ("TBPU_ESCR", 0, 0x3c2),
    ("TC_ESCR", 0, 0x3c4),
    ("ALF_ESCR", 0, 0x3ca),
    ("CRU_ESCR", 2, 0x3cc),
];

/// The counters that even ESCRs feed (0-1, 4-5, 8-9, 12-13, 16), and those that odd ones do.
const FED_BY: [u64; 2] = [0x1_3333, 0x2_cccc];
/// The counters that have the extended cascade bit: 12 and 15-17.
const EXTENDED_CASCADE: u64 = 0x3_9000;

/// `PEBS_ENABLE` and `PEBS_MATRIX_VERT` for each replay metric, which Linux numbers from 1.
/// Bit 24 of the first turns tagging on, and its low bits choose the cause; the second chooses
/// loads (1), stores (2) or branches (0x10).
const REPLAY: [[u64; 2]; 9] = [
    [0x100_0001, 0x1],
    [0x100_0002, 0x1],
    [0x100_0004, 0x1],
    [0x100_0004, 0x2],
    [0x100_0004, 0x3],
    [0x101_8000, 0x10],
    [0x100_0200, 0x1],
    [0x100_0400, 0x1],
    [0x100_0400, 0x2],
];

fn pair(row: &Row) -> usize {
    PAIRS
        .iter()
        .position(|pair| pair.2 == row.unit)
        .expect("every event of the catalogue has an ESCR")
}

fn escr(pair: usize, odd: u8) -> Register {
    let (name, number, address) = PAIRS[pair];
    Register::msr(name, u32::from(address) - u32::from(number)).nth(number + odd)
}

fn replay(event: &Event) -> impl Iterator<Item = (Register, u64)> {
    let values =
        (event.row.side == Side::Replay).then(|| REPLAY[event.row.side_value as usize - 1]);
    [PEBS_ENABLE, PEBS_MATRIX_VERT].into_iter().zip(values.into_iter().flatten())
}

/// Why Linux cannot be asked for the event, if it cannot.
fn linux_refusal(Event { row, select, .. }: &Event) -> Option<&'static str> {
    // It counts whichever thread the task is on, and whether or not the other is active.
    let is_whole = |level: u64| [0, level].contains(&(select & level));
    let is_kept = select & LINUX_DROPS == 0
        && select & (ESCR_SELECT | FORMAT.initial) == row.preset & ESCR_SELECT | FORMAT.initial
        && is_whole(FORMAT.user)
        && is_whole(FORMAT.kernel);
    if row.linux_index == 0 {
        Some("Linux does not know this event")
    } else if row.umask & !row.linux_mask != 0 {
        Some("Linux refuses this mask")
    } else {
        (!is_kept).then_some("Linux would ignore one of these modifiers")
    }
}

pub struct NetBurst;

impl Layout for NetBurst {
    fn format(&self) -> &'static Format {
        &FORMAT
    }

    /// `escr=CRU_ESCR2` keeps an event to that register, and says what an event number means.
    fn modify(&self, event: &mut Event, name: &str, value: &str) -> Option<Result<(), Error>> {
        if !name.eq_ignore_ascii_case("escr") {
            return None;
        }
        let mut all = (0..PAIRS.len()).flat_map(|pair| [(pair, 0), (pair, 1)]);
        let named =
            all.find(|&(pair, odd)| format!("{}", escr(pair, odd)).eq_ignore_ascii_case(value));
        let found = named.and_then(|(pair, odd)| {
            let is_there = |row: &Row| row.unit == PAIRS[pair].2 && row.code == event.row.code;
            let row = match event.name() {
                Some(_) => Some(event.row).filter(is_there)?,
                None => event.cpu.0.catalog.events().find(is_there)?,
            };
            Some((row, row.counters & FED_BY[usize::from(odd)]))
                .filter(|(_, counters)| *counters != 0)
        });
        let Some((row, counters)) = found else {
            let message =
                format!("`{}`: the event cannot go into an ESCR named `{value}`", event.text);
            return Some(Err(Error::new(ErrorKind::BadModifier, message)));
        };
        if event.name().is_none() {
            event.select = event.select & !ESCR_SELECT | row.preset;
        }
        event.row = Row { umask: event.row.umask, canonical: event.row.canonical, counters, ..row };
        Some(Ok(()))
    }

    fn finish(&self, event: &mut Event) -> Result<(), Error> {
        if event.row.unit == 0 {
            let message =
                format!("`{}`: an event number means something different in each ESCR", event.text);
            return Err(Error::new(ErrorKind::Ambiguous, message)
                .with_help("say which, as in 0x06:escr=CRU_ESCR2"));
        }
        if event.select & 1 << 11 != 0 {
            event.row.counters &= EXTENDED_CASCADE;
        }
        Ok(())
    }

    fn registers(&self, event: &Event) -> Vec<(&'static str, u64)> {
        let own = [("ESCR", event.select >> ESCR), ("CCCR", event.select & bits(31, 0) | ENABLE)];
        own.into_iter()
            .chain(replay(event).map(|(register, value)| (register.stem(), value)))
            .collect()
    }

    fn perf(&self, event: &Event) -> Option<Perf> {
        linux_refusal(event).is_none().then_some(())?;
        // Linux takes its own number for the event in place of the hardware's.
        let index = deposit(event.row.linux_index.checked_sub(1)?.into(), FORMAT.code)?;
        // It sets the levels, the enable bit and the ESCR select itself. Those are as libpfm4 gives them.
        let config =
            event.select & !FORMAT.code | index | FORMAT.levels | ENABLE | event.row.side_value;
        Some(FORMAT.perf(event, config))
    }

    fn warning(&self, event: &Event) -> Option<&'static str> {
        let is_miswired = event.row.linux_index == RETIRED_MISPRED_BRANCH_TYPE;
        linux_refusal(event)
            .or(is_miswired.then_some("on a core's second thread, Linux puts it in the wrong ESCR"))
    }

    fn unpack(&self, cpu: Cpu, values: &[u64]) -> Option<Vec<Unpacked>> {
        let (escr, cccr, metric) = match *values {
            [config] => return self.unpack_raw(cpu, config),
            [escr, cccr] => (escr, cccr, 0),
            [escr, cccr, enable, matrix] => {
                (escr, cccr, REPLAY.iter().position(|known| *known == [enable, matrix])? + 1)
            }
            _ => return None,
        };
        let select = deposit(escr, bits(63, 32))? | deposit(cccr, bits(31, 0))?;
        Some(vec![Unpacked { select, side_value: Some(metric as u64), ..Unpacked::default() }])
    }

    fn unpack_raw(&self, cpu: Cpu, config: u64) -> Option<Vec<Unpacked>> {
        let index = extract(config, FORMAT.code) + 1;
        let row = cpu.0.catalog.events().find(|row| u64::from(row.linux_index) == index)?;
        let mut select = config & !(FORMAT.code | FORMAT.levels | ESCR_SELECT | LINUX_METRIC);
        select |= deposit(row.code.into(), FORMAT.code)? | row.preset;
        if select & FORMAT.initial == 0 {
            select |= FORMAT.initial;
        }
        Some(vec![Unpacked {
            select,
            side_value: Some(config & LINUX_METRIC),
            unit: Some(row.unit),
            ..Unpacked::default()
        }])
    }

    fn ways(&self, event: &Event) -> Vec<Way> {
        const REPLAY_REGISTERS: u8 = 2 * PAIRS.len() as u8;
        let row = &event.row;
        let way = |odd: u8| {
            let why = "each needs an ESCR and a counter of its own, and too few of those are wired together";
            let escr = Claim::exclusive(2 * pair(row) as u8 + odd, why);
            let way =
                Way { choice: odd, ..Way::on(row.counters & FED_BY[usize::from(odd)]) }.with(escr);
            let why =
                "they tag replays for different causes, and there is one set of tagging registers";
            if row.side == Side::Replay {
                way.with(Claim::shared(REPLAY_REGISTERS, row.side_value, why))
            } else {
                way
            }
        };
        [0, 1].into_iter().map(way).filter(|way| way.counters != 0).collect()
    }

    /// Linux keeps the odd ESCRs and their counters for a core's second thread, even where there
    /// is none, and shuns counter 1 for an erratum.
    fn linux_ways(&self, event: &Event) -> Vec<Way> {
        // Whether the first thread and the second use the odd ESCR.
        let odd: [u8; 2] = match event.row.linux_index {
            IOQ_ACTIVE_ENTRIES | BSQ_ACTIVE_ENTRIES => [1, 1],
            BSQ_ALLOCATION | RETIRED_MISPRED_BRANCH_TYPE => [0, 0],
            _ => [0, 1],
        };
        let counters = match event.row.counters.trailing_zeros() {
            0..4 => 1 << (2 * odd[0]),
            4..8 => bits(5, 4),
            8..12 => bits(9, 8),
            _ => bits(13, 12) | 1 << 16,
        };
        let escr = |thread: u8, why| {
            let escr = 2 * pair(&event.row) as u8 + odd[usize::from(thread)];
            Claim::exclusive(2 * PAIRS.len() as u8 * thread + escr, why)
        };
        let first = escr(0, "they need the same pair of ESCRs, of which Linux gives a thread one");
        let second = escr(1, "on a core's second thread, Linux would put them in the same ESCR");
        vec![Way::on(counters).with(first).with(second)]
    }

    fn program(&self, cpu: Cpu, seats: &[Seat]) -> Program {
        let mut program = Program::default();
        for seat in seats {
            program.count_on(COUNTER.nth(seat.counter), cpu.counter_width());
        }
        for (register, value) in seats.iter().flat_map(|seat| replay(seat.event)).take(2) {
            program.switch(register, value);
        }
        // An ESCR tags micro-operations whether or not a counter listens, so stopping clears it.
        for seat in seats {
            program.switch(escr(pair(&seat.event.row), seat.choice), seat.event.select >> ESCR);
        }
        for seat in seats {
            program.switch(CCCR.nth(seat.counter), seat.event.select & bits(31, 0) | ENABLE);
        }
        program
    }
}
