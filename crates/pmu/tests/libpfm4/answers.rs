//! Compares our encodings with libpfm4's. xtask uses this too, with the installed library's answers.

use hwtally_pmu::{Cpu, Error, ErrorKind, Event, Family};
use std::collections::{BTreeMap, BTreeSet};
use std::{fs, path::Path};

/// The manual's section that lists each difference with its reason. An unlisted one is a failure.
fn differences() -> &'static str {
    let page = include_str!("../../../../docs/reference/differences.md");
    page.split("\n## ").find(|section| section.starts_with("libpfm4")).unwrap()
}

/// Bits of an x86 select register that libpfm4 always sets, and its `config` lacks.
const ENABLE_AND_INTERRUPT: u64 = 0x50_0000;
const LEVELS: u64 = 0x3_0000;

pub struct Answer {
    pub text: String,
    pub outcome: Result<Encoding, String>,
}

pub struct Encoding {
    pub registers: Vec<u64>,
    /// `config`, `config1`, and the levels counted, as `u`, `k`, `uk` or `-` for unknown.
    pub perf: Option<(u64, u64, String)>,
}

impl Answer {
    /// An answer with no `perf_event_attr`. On Arm, only the event code in the register is true.
    pub fn of_registers(pmu: &str, text: String, registers: Vec<u64>) -> Self {
        let perf = pmu.starts_with("arm_").then(|| (registers[0] & 0xffff, 0, "-".into()));
        Answer { text, outcome: Ok(Encoding { registers, perf }) }
    }

    /// `config` and `config1`, taken from x86 registers if need be.
    pub fn config(&self) -> Option<(u64, u64)> {
        let Encoding { registers, perf } = self.outcome.as_ref().ok()?;
        Some(match perf {
            Some((config, config1, _)) => (*config, *config1),
            None => (
                registers[0] & !(ENABLE_AND_INTERRUPT | LEVELS),
                registers.get(1).copied().unwrap_or(0),
            ),
        })
    }

    pub fn has_modifiers(&self) -> bool {
        self.name() != self.text
    }

    /// The event and its masks, which libpfm4 spells with capitals or digits.
    fn name(&self) -> &str {
        let is_modifier =
            |word: &str| word.contains('=') || word.bytes().all(|byte| byte.is_ascii_lowercase());
        let masks = self.text.split(':').skip(1).take_while(|word| !is_modifier(word));
        &self.text[..self.text.split(':').next().map_or(0, str::len)
            + masks.map(|mask| 1 + mask.len()).sum::<usize>()]
    }
}

/// The answers recorded under `tests/libpfm4`, by PMU.
pub fn recorded(pmu_crate: &Path) -> Vec<(String, Vec<Answer>)> {
    let hex = |text: &str| u64::from_str_radix(text, 16).unwrap();
    let answer = |line: &str| {
        let (text, outcome) = match line.split('\t').collect::<Vec<_>>()[..] {
            [text, error] => (text, Err(error.into())),
            [text, registers, config, config1, levels] => {
                let registers =
                    registers.split(',').filter(|value| *value != "-").map(hex).collect();
                (
                    text,
                    Ok(Encoding {
                        registers,
                        perf: Some((hex(config), hex(config1), levels.into())),
                    }),
                )
            }
            _ => panic!("bad line: {line}"),
        };
        Answer { text: text.into(), outcome }
    };
    let files =
        fs::read_dir(pmu_crate.join("tests/libpfm4")).unwrap().map(|entry| entry.unwrap().path());
    let files: BTreeSet<_> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "tsv")).collect();
    let read = |path: &Path| {
        let pmu = path.file_prefix().unwrap().to_str().unwrap().into();
        (pmu, fs::read_to_string(path).unwrap().lines().skip(1).map(answer).collect())
    };
    files.iter().map(|path| read(path)).collect()
}

/// The answers for the events in PAPI's presets, by PMU.
pub fn for_papi(pmu_crate: &Path) -> BTreeMap<String, Vec<Answer>> {
    let text = fs::read_to_string(pmu_crate.join("tests/data/papi-events.tsv")).unwrap();
    let mut answers = BTreeMap::<_, Vec<_>>::new();
    for line in text.lines().filter(|line| !line.starts_with('#')) {
        let [pmu, event, registers] = line.split('\t').collect::<Vec<_>>()[..] else {
            panic!("bad line: {line}");
        };
        let registers = registers.split(',').filter(|value| *value != "-");
        let registers = registers.map(|value| u64::from_str_radix(value, 16).unwrap()).collect();
        let answer = Answer::of_registers(pmu, event.into(), registers);
        answers.entry(pmu.into()).or_default().push(answer);
    }
    answers
}

#[derive(Default)]
pub struct Comparison {
    agreed: usize,
    unnamed: usize,
    /// How many answers differ for each rule or table row of the page.
    explained: BTreeMap<&'static str, usize>,
    unexplained: Vec<String>,
}

impl Comparison {
    pub fn add(&mut self, pmu: &str, answers: &[Answer]) {
        let cpu = Cpu::named(pmu).unwrap();
        let names: BTreeSet<_> =
            cpu.events().chain(cpu.aliases()).map(|entry| entry.name().to_uppercase()).collect();
        let is_named = |name: &str| {
            let (event, masks) = name.split_once(':').unwrap_or((name, ""));
            let has = |name: String| names.contains(&name.to_uppercase());
            // The masks of a renamed event are listed under the event's own name.
            let own = if has(event.into()) {
                cpu.encode(event).ok().and_then(|event| event.name())
            } else {
                None
            };
            let has_mask = |mask| {
                [Some(event), own].into_iter().flatten().any(|event| has(format!("{event}.{mask}")))
            };
            if masks.is_empty() {
                own.is_some() || has(event.into())
            } else {
                masks.split(':').all(has_mask)
            }
        };
        for answer in answers {
            if !is_named(answer.name()) {
                self.unnamed += 1;
                continue;
            }
            let ours = cpu.encode(&format!("{pmu}::{}", answer.text));
            if agree(&ours, answer) {
                self.agreed += 1;
            } else if let Some(reason) = rule(cpu, &ours, answer).or_else(|| table_row(pmu, answer))
            {
                *self.explained.entry(reason).or_default() += 1;
            } else {
                self.fail(pmu, ours, answer);
            }
        }
    }

    /// Like `add`, but each event must encode, on every processor that libpfm4 gives this PMU.
    pub fn require(&mut self, pmu: &str, answers: &[Answer]) {
        let has_pmu =
            |cpu: &Cpu| Cpu::named(pmu) == Ok(*cpu) || cpu.encode(&format!("{pmu}::0x3c")).is_ok();
        for cpu in Cpu::all().flat_map(Cpu::core_types).filter(has_pmu) {
            for answer in answers {
                let ours = cpu.encode(&answer.text);
                let has_value = answer.outcome.as_ref().is_ok_and(|it| !it.registers.is_empty());
                if ours.is_ok() && (!has_value || agree(&ours, answer)) {
                    self.agreed += 1;
                } else if let Some(row) = table_row(pmu, answer).filter(|_| ours.is_ok()) {
                    *self.explained.entry(row).or_default() += 1;
                } else {
                    self.fail(cpu.name(), ours, answer);
                }
            }
        }
    }

    fn fail(&mut self, pmu: &str, ours: Result<Event, Error>, answer: &Answer) {
        let ours = ours.map(|event| event.registers()).map_err(|error| error.message().to_owned());
        let theirs = answer.outcome.as_ref().map(|encoding| (&encoding.registers, &encoding.perf));
        self.unexplained
            .push(format!("{pmu}\t{}\tours {ours:x?}\ttheirs {theirs:x?}", answer.text));
    }

    /// Prints a summary. Fails if a difference is not on the page, or if too little was compared.
    pub fn finish(self, at_least: usize) -> Result<(), String> {
        let listed: usize = self.explained.values().sum();
        println!(
            "{} answers agree, {listed} differ as listed, {} use names that we lack",
            self.agreed, self.unnamed
        );
        match self.unexplained.len() {
            0 if self.agreed >= at_least => Ok(()),
            0 => Err(format!("expected at least {at_least} answers to agree")),
            count => Err(format!(
                "{}\n{count} differences are not in docs/reference/differences.md",
                self.unexplained.join("\n")
            )),
        }
    }
}

fn agree(ours: &Result<Event, Error>, answer: &Answer) -> bool {
    let (Ok(event), Ok(theirs)) = (ours, &answer.outcome) else {
        return ours.is_err() && answer.outcome.is_err();
    };
    let family = event.cpu().family();
    let (names, mut registers): (Vec<_>, Vec<_>) = event.registers().into_iter().unzip();
    let mut expected = theirs.registers.clone();
    if family != Family::NetBurst && !expected.is_empty() {
        registers[0] |= ENABLE_AND_INTERRUPT;
        // libpfm4 sometimes leaves out an extra register that is 0, or gives one that is not used.
        registers.resize(2, 0);
        expected.resize(2, 0);
    }
    let same_registers = match names[0] {
        // libpfm4 has no real value for these, but its `config` can be compared.
        "FIXED_CTR_CTRL" | "PMEVTYPER" => {
            event.perf().map(|perf| (perf.config, perf.config1)) == answer.config()
        }
        _ => registers == expected,
    };
    same_registers
        && theirs.perf.as_ref().is_none_or(|(config, config1, levels)| {
            event.perf().is_some_and(|perf| {
                let excluded = (!levels.contains('u'), !levels.contains('k'));
                (perf.config, perf.config1) == (*config, *config1)
                    && (levels == "-" || (perf.exclude_user, perf.exclude_kernel) == excluded)
            })
        })
}

/// The general differences, each by its heading on the page.
fn rule(cpu: Cpu, ours: &Result<Event, Error>, answer: &Answer) -> Option<&'static str> {
    let has = |modifier: &str| answer.text.split(':').any(|word| word == modifier);
    let has_threshold = answer.text.split(':').any(|word| word.starts_with("c=") && word != "c=0");
    let needs_fixed = |name| {
        cpu.encode(name).is_ok_and(|event| event.counters().general().iter().next().is_none())
    };
    let heading = match (ours, answer.outcome.as_ref().map_err(String::as_str)) {
        (Ok(_), Err("ERR_ATTR")) if has("e") && !has_threshold && cpu.family() == Family::Intel => {
            "Edge without a threshold"
        }
        (Err(error), Ok(_))
            if error.kind() == ErrorKind::BadModifier && needs_fixed(answer.name()) =>
        {
            "Modifiers on a fixed counter"
        }
        (Ok(event), Err("ERR_ATTR")) if respelled(event, answer) => {
            "Modifiers that libpfm4 withholds"
        }
        (Err(error), Ok(_)) if error.message().contains("that `fe_thres` sets") => {
            "A modifier with no effect"
        }
        (Ok(_), Err("ERR_UMASK" | "ERR_ATTR"))
            if cpu.family() == Family::NetBurst && !answer.name().contains(':') =>
        {
            "Default masks"
        }
        (Ok(_), Err("ERR_UMASK")) if !answer.name().contains(':') => "Default masks",
        (Err(error), Ok(_))
            if error.kind() == ErrorKind::BadMask && is_uneven_pair(cpu, answer) =>
        {
            "Masks that are more than a unit mask"
        }
        (Err(error), Ok(_)) if error.message().contains("already sets") => {
            "A modifier that contradicts the name"
        }
        (Ok(event), Ok(theirs))
            if cpu.family() == Family::NetBurst
                && event.perf().is_none()
                && event.registers().iter().map(|own| &own.1).eq(&theirs.registers) =>
        {
            "Masks that Linux refuses"
        }
        _ => return None,
    };
    differences().contains(heading).then_some(heading)
}

/// Whether two masks are synonyms, or either of them brings a threshold or an extra register.
fn is_uneven_pair(cpu: Cpu, answer: &Answer) -> bool {
    let [event, first, second] = answer.name().split(':').collect::<Vec<_>>()[..] else {
        return false;
    };
    let alone = |mask| cpu.encode(&format!("{event}:{mask}")).ok()?.perf();
    let (Some(a), Some(b)) = (alone(first), alone(second)) else { return false };
    cpu.family() != Family::NetBurst
        && (a == b || (a.config | b.config) & 0xffff_0000 != 0 || a.config1 | b.config1 != 0)
}

/// Whether the text has a modifier that libpfm4 spells otherwise, or allows on fewer events.
fn respelled(event: &Event, answer: &Answer) -> bool {
    let words: &[_] = if event.cpu().family() == Family::NetBurst {
        &["c=", "i"]
    } else {
        &["t", "fe_thres=", "ldlat="]
    };
    answer.text[answer.name().len()..].split(':').any(|word| {
        words.iter().any(|own| word == *own || (own.ends_with('=') && word.starts_with(own)))
    })
}

/// The row of the page's table that lists this PMU, and the event or one of its masks.
fn table_row(pmu: &str, answer: &Answer) -> Option<&'static str> {
    let (event, masks) = answer.name().split_once(':').unwrap_or((answer.name(), ""));
    let mut names: Vec<_> =
        masks.split_terminator(':').map(|mask| format!("`{event}:{mask}`")).collect();
    names.push(format!("`{event}:*`"));
    names.extend(masks.is_empty().then(|| format!("`{event}`")));
    differences().lines().find(|line| {
        let mut cells = line.split('|').skip(1);
        let (pmus, events) = (cells.next().unwrap_or(""), cells.next().unwrap_or(""));
        pmus.split([' ', ',']).any(|own| own == pmu)
            && names.iter().any(|name| events.contains(name))
    })
}
