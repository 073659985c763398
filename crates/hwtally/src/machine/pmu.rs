//! The PMUs that the kernel describes in sysfs, with their fields and named events.

use std::sync::{Arc, OnceLock};

use super::parse_cpu_list;
use crate::sys;

const DEVICES: &str = "/sys/bus/event_source/devices";
const SOFTWARE: [&str; 5] = ["software", "tracepoint", "breakpoint", "kprobe", "uprobe"];

/// A period of sampling that never ends.
pub(crate) const ENDLESS: u64 = 1 << 62;

/// One performance monitoring unit, or one of the kernel's stand-ins such as `software`.
///
/// ```
/// for pmu in hwtally::Machine::new().pmus() {
///     println!("{}: {}", pmu.name, pmu.events().join(" "));
/// }
/// ```
#[derive(Debug)]
pub struct Pmu {
    /// Its folder in sysfs.
    pub name: String,
    /// The `type` that selects it.
    pub kind: u32,
    /// Whether it counts what the cores execute.
    pub is_core: bool,
    /// The cores of its type; or, for a unit shared by many cores, those that read it.
    pub cpus: Option<Vec<u32>>,
    driver_name: OnceLock<Option<String>>,
    known_bits: OnceLock<[u64; 5]>,
    is_netburst: OnceLock<bool>,
}

impl Pmu {
    pub(super) fn load_all(wanted: fn(&str) -> bool) -> Vec<Arc<Self>> {
        let names = sys::list(DEVICES).unwrap_or_default();
        names
            .iter()
            .filter(|name| wanted(name))
            .filter_map(|name| Self::load(name))
            .map(Arc::new)
            .collect()
    }

    pub(super) fn load_cores() -> Vec<Arc<Self>> {
        // A server has hundreds of uncore units, which are not worth opening.
        let mut pmus =
            Self::load_all(|name| !name.starts_with("uncore_") && !SOFTWARE.contains(&name));
        pmus.retain(|pmu| pmu.is_core);
        pmus
    }

    pub(super) fn load(name: &str) -> Option<Self> {
        let file = |file: &str| sys::read_text(format!("{DEVICES}/{name}/{file}")).ok();
        let cores = file("cpus");
        Some(Self {
            name: name.to_owned(),
            kind: file("type")?.parse().ok()?,
            is_core: name == "cpu" || cores.is_some(),
            cpus: cores.or_else(|| file("cpumask")).and_then(|list| parse_cpu_list(&list)),
            driver_name: OnceLock::new(),
            known_bits: OnceLock::new(),
            is_netburst: OnceLock::new(),
        })
    }

    /// Whether the kernel counts its events itself, with no hardware counter.
    pub fn is_software(&self) -> bool {
        SOFTWARE.contains(&self.name.as_str())
    }

    /// The name without the number that tells like units apart: `uncore_imc` for `uncore_imc_2`.
    pub(crate) fn family(&self) -> &str {
        let numbered = self.name.rsplit_once('_').filter(|(_, n)| n.parse::<u32>().is_ok());
        numbered.map_or(&self.name, |(family, _)| family)
    }

    /// The `type` and `config` that ask this core type for one of the kernel's generic events.
    pub(crate) fn generic(&self, kind: u32, config: u32, is_hybrid: bool) -> (u32, u64) {
        if !is_hybrid {
            return (kind, config.into());
        }
        // The upper half of `config` picks the core type, but on Arm only since Linux 6.6.
        let by_number = (kind == sys::abi::PERF_TYPE_HARDWARE).then(|| self.arm_generic(config));
        let extended = (kind, u64::from(self.kind) << 32 | u64::from(config));
        by_number.flatten().map_or(extended, |code| (self.kind, code))
    }

    pub(crate) fn file(&self, path: &str) -> Option<String> {
        sys::read_text(format!("{DEVICES}/{}/{path}", self.name)).ok()
    }

    fn list(&self, folder: &str) -> Vec<String> {
        sys::list(format!("{DEVICES}/{}/{folder}", self.name)).unwrap_or_default()
    }

    /// The names of the fields of its configuration.
    pub(crate) fn fields(&self) -> Vec<String> {
        self.list("format")
    }

    /// Where a field's value goes.
    pub(crate) fn field(&self, name: &str) -> Option<Field> {
        match config_word(name) {
            Some(word) => Some(Field { word, mask: u64::MAX }),
            None => Field::parse(&self.file(&format!("format/{name}"))?),
        }
    }

    /// The bits of each configuration word that belong to one of its fields.
    pub(crate) fn known_bits(&self) -> [u64; 5] {
        *self.known_bits.get_or_init(|| {
            let mut words = [0; 5];
            let fields = self.fields().into_iter().filter_map(|name| self.field(&name));
            fields.for_each(|field| words[field.word] |= field.mask);
            words
        })
    }

    /// The processor that Intel's driver takes this for, such as `skylake`.
    pub(crate) fn driver_name(&self) -> Option<&str> {
        self.driver_name.get_or_init(|| self.file("caps/pmu_name")).as_deref()
    }

    /// Whether it is a Pentium 4's.
    pub(crate) fn is_netburst(&self) -> bool {
        *self.is_netburst.get_or_init(|| self.name == "cpu" && self.field("escr").is_some())
    }

    /// Whether its counters need the [`ENDLESS`] period: `backend/perf/netburst.rs` tells why.
    pub(crate) fn has_stale_start(&self) -> bool {
        self.is_netburst() && sys::linux_version() >= (6, 1)
    }

    /// The events that it names.
    pub fn events(&self) -> Vec<String> {
        let attributes = [".scale", ".unit", ".per-pkg", ".snapshot"];
        let mut names = self.list("events");
        names.retain(|name| !attributes.iter().any(|suffix| name.ends_with(suffix)));
        names
    }

    /// Its own spelling of a named event.
    pub(crate) fn event(&self, name: &str) -> Option<String> {
        self.events().into_iter().find(|known| known.eq_ignore_ascii_case(name))
    }
}

fn config_word(name: &str) -> Option<usize> {
    ["config", "config1", "config2", "config3", "config4"].iter().position(|&word| word == name)
}

/// Bits of one configuration word, not always next to each other.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Field {
    word: usize,
    mask: u64,
}

impl Field {
    /// Reads a format such as `config:0-7,32-35`.
    fn parse(format: &str) -> Option<Self> {
        let (word, bits) = format.split_once(':')?;
        let mut bits = parse_cpu_list(bits)?.into_iter();
        let mask = bits.try_fold(0, |mask, bit| Some(mask | 1_u64.checked_shl(bit)?))?;
        Some(Self { word: config_word(word)?, mask })
    }

    pub fn width(self) -> u32 {
        self.mask.count_ones()
    }

    /// Spreads `value` over the field, lowest bit first. `None` if it is too wide.
    pub fn set(self, config: &mut [u64; 5], mut value: u64) -> Option<()> {
        let mut word = config[self.word] & !self.mask;
        for bit in (0..64).filter(|bit| self.mask >> bit & 1 == 1) {
            word |= (value & 1) << bit;
            value >>= 1;
        }
        (value == 0).then(|| config[self.word] = word)
    }
}
