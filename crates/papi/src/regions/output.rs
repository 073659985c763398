//! The file of a process's regions, in the layout that PAPI's own scripts read.

use std::ffi::CStr;
use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::Path;
use std::time::{Duration, SystemTime};

use hwtally::Status;
use hwtally_report::rank::Rank;
use hwtally_report::text::{in_words, printable};
use hwtally_report::whole_file;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::settings::Event;
use super::{RegionRecord, RegionReport};
use crate::failure::warn;
use crate::{component, hardware};

/// Renames the folder of an earlier run, whose files would be mistaken for more ranks of this one.
/// A folder that changed in the last seconds belongs to this run's other ranks, and stays.
pub fn set_aside_earlier_run(folder: &Path) {
    let Ok(written) = fs::metadata(folder).and_then(|folder| folder.modified()) else { return };
    if written.elapsed().is_ok_and(|age| age > Duration::from_secs(3)) {
        let seconds = written.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs();
        // This fails harmlessly if another rank has renamed it first.
        let _ = fs::rename(folder, folder.with_file_name(format!("papi_hl_output-{seconds}")));
    }
}

impl RegionReport {
    pub fn publish(&self) {
        for log in &self.threads {
            for record in log.lock().iter().filter(|record| record.total.is_none()) {
                warn(format_args!(
                    "hwtally: the region `{}` never ended, and is left out",
                    printable(&record.name)
                ));
            }
        }
        if let Err(error) = self.save() {
            let folder = self.settings.folder.display();
            warn(format_args!(
                "hwtally: cannot write to {folder}: {}; set PAPI_OUTPUT_DIRECTORY. The regions follow.",
                in_words(&error)
            ));
            let _ = self.write(io::stderr());
        }
        if self.settings.prints {
            // SAFETY: flushing every stream takes no pointer. What the program printed comes first.
            unsafe { libc::fflush(std::ptr::null_mut()) };
            let _ = self.write(io::stdout());
        }
    }

    /// Writes the file whole or not at all, under its rank's number or the next that is free.
    fn save(&self) -> io::Result<()> {
        let rank = Rank::this().map(|rank| rank.number);
        let mut json = Vec::new();
        self.write(&mut json)?;
        let folder = &self.settings.folder;
        fs::create_dir_all(folder)?;
        let mut numbers = rank.into_iter().chain(std::process::id()..);
        // Claiming the name first works on file systems that have no hard links.
        let path = loop {
            let path = folder.join(format!("rank_{:06}.json", numbers.next().unwrap_or_default()));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {}
                claimed => break claimed.map(|_| path)?,
            }
        };
        whole_file::write(&path, &json).inspect_err(|_| _ = fs::remove_file(&path))
    }

    fn write(&self, to: impl Write) -> io::Result<()> {
        let mut to = BufWriter::new(to);
        serde_json::to_writer_pretty(&mut to, self)?;
        writeln!(to)?;
        to.flush()
    }
}

/// An object with these keys and values, in this order.
#[derive(Clone)]
struct Object<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Object<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

impl Serialize for RegionReport {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let (machine, events) = (hardware::info(), &self.settings.events[..]);
        let model = machine.model_string.map(|byte| byte.to_ne_bytes()[0]);
        let model = CStr::from_bytes_until_nul(&model).unwrap_or_default().to_string_lossy();
        let definitions = events.iter().map(|event| {
            let kind = if event.is_instant { "instant" } else { "delta" };
            let hwtally_report::Record { status, source, caveats, .. } = &event.trial;
            let source =
                if *status == Status::Modelled { status.to_string() } else { source.to_string() };
            let caveats: Vec<_> = caveats.iter().map(ToString::to_string).collect();
            let fields = [
                ("component", component::NAME.to_owned()),
                ("type", kind.to_owned()),
                ("source", source),
                ("caveats", caveats.join(",")),
            ];
            (&event.name, Object(fields.into_iter()))
        });
        let logs: Vec<_> = self.threads.iter().map(|log| log.lock()).collect();
        let threads = logs.iter().map(|records| {
            let ended = records.iter().enumerate().filter(|(_, record)| record.total.is_some());
            let regions = ended.map(|(id, record)| (id, Region(record, events)));
            Object(std::iter::once(("regions", Object(regions))))
        });

        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("papi_version", "7.0.0.0")?;
        map.serialize_entry("cpu_info", &model)?;
        map.serialize_entry("max_cpu_rate_mhz", &machine.cpu_max_mhz.to_string())?;
        map.serialize_entry("min_cpu_rate_mhz", &machine.cpu_min_mhz.to_string())?;
        map.serialize_entry("event_definitions", &Object(definitions))?;
        map.serialize_entry("threads", &Object(threads.enumerate()))?;
        map.end()
    }
}

#[derive(Clone)]
struct Region<'a>(&'a RegionRecord, &'a [Event]);

impl Serialize for Region<'_> {
    /// Numbers are strings, as PAPI writes them. A missing one is left out.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self(RegionRecord { name, parent, reads, total }, events) = self;
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("name", name)?;
        map.serialize_entry(
            "parent_region_id",
            &parent.map_or("-1".to_owned(), |id| id.to_string()),
        )?;
        let keys =
            ["cycles", "real_time_nsec"].into_iter().chain(events.iter().map(|event| &*event.name));
        for (column, (key, total)) in keys.zip(total.iter().flatten()).enumerate() {
            let Some(total) = total.map(|total| total.to_string()) else { continue };
            if reads.is_empty() {
                map.serialize_entry(key, &total)?;
                continue;
            }
            let reads = (1..)
                .zip(reads)
                .filter_map(|(n, row)| Some((format!("read_{n}"), row[column]?.to_string())));
            map.serialize_entry(
                key,
                &Object([("region_value".to_owned(), total)].into_iter().chain(reads)),
            )?;
        }
        map.end()
    }
}
