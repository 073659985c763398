//! Numbers the instructions that stacks pass through, and has each named once, on another thread.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::mpsc::{Receiver, Sender};
use std::sync::{Mutex, PoisonError};

use hwtally_engine::{Locator, Moment, Object, Process};
use hwtally_profile::{Code, UnwindTable};
use hwtally_report::profile::KERNEL;
use rustc_hash::FxHashMap;

use super::super::places::Places;
use super::files::{MappedFile, VDSO};
use super::jit::Logs;
use super::processes::Space;

/// An object's number, and an offset in its file or an address that holds at that moment.
type Site = (usize, u64, Moment);

/// Objects and sites each get their numbers in the order of these.
pub enum Request {
    Object(Object, io::Result<File>),
    Site(Site),
    /// Where the perf map of a process is.
    Map(Process, PathBuf),
}

pub struct Sites {
    namer: Sender<Request>,
    objects: FxHashMap<Object, usize>,
    /// For each object, if it has one and callers are wanted.
    tables: Vec<Option<UnwindTable>>,
    wants_callers: bool,
    sites: FxHashMap<Site, u32>,
    kernel: Option<usize>,
}

impl Sites {
    pub fn new(namer: Sender<Request>, wants_callers: bool) -> Self {
        let (objects, tables, sites) = Default::default();
        Self { namer, objects, tables, wants_callers, sites, kernel: None }
    }

    /// The number of `object`, which is in `file`.
    pub fn object(&mut self, object: &Object, file: Option<io::Result<File>>) -> usize {
        if let Some(&number) = self.objects.get(object) {
            return number;
        }
        let file = file.unwrap_or(Err(ErrorKind::NotFound.into()));
        // The two descriptors share a position, so the namer gets its own only afterwards.
        let copy =
            file.as_ref().ok().filter(|_| self.wants_callers).and_then(|own| own.try_clone().ok());
        self.tables.push(copy.and_then(|copy| UnwindTable::read(copy, &object.path)));
        self.objects.insert(object.clone(), self.tables.len() - 1);
        self.request(Request::Object(object.clone(), file));
        self.tables.len() - 1
    }

    fn file(&mut self, mapped: &MappedFile) -> usize {
        let number =
            mapped.number.get().unwrap_or_else(|| self.object(&mapped.object, mapped.file.take()));
        mapped.number.set(Some(number));
        number
    }

    /// The number of a process's generated code.
    fn generated(&mut self, logs: &mut Logs) -> usize {
        logs.hold_maps().for_each(|(process, path)| self.request(Request::Map(process, path)));
        self.object(&Object { lineage: logs.lineage.clone(), ..Object::default() }, None)
    }

    /// If the namer has gone, joining it tells why.
    fn request(&self, request: Request) {
        let _ = self.namer.send(request);
    }

    fn site(&mut self, site: Site) -> u32 {
        let next = self.sites.len() as u32;
        let number = *self.sites.entry(site).or_insert(next);
        if number == next {
            self.request(Request::Site(site));
        }
        number
    }

    /// What the unwinder needs to know of `address`, if there is code.
    pub fn code(&mut self, space: &Space, address: u64) -> Option<Code> {
        let Some((mapped, offset)) = space.find(address)? else {
            return Some(if space.is_python { Code::Trampoline } else { Code::Generated });
        };
        let object = self.file(mapped);
        Some(
            match self.tables[object].as_mut().map_or(Code::Undescribed, |table| table.code(offset))
            {
                Code::Undescribed | Code::Outermost if mapped.object.path == Path::new(VDSO) => {
                    Code::Vdso
                }
                Code::Undescribed if space.has_jit => Code::Generated,
                code => code,
            },
        )
    }

    /// The site of `address` in a process, at `time`.
    pub fn in_process(&mut self, space: &mut Space, address: u64, time: u64) -> u32 {
        let site = match space.find(address) {
            Some(Some((mapped, offset))) => (self.file(mapped), offset, Moment::default()),
            Some(None) => {
                let object = space.generated.unwrap_or_else(|| self.generated(&mut space.logs));
                space.generated = Some(object);
                (object, address, space.logs.moment(time))
            }
            None => (self.file(&MappedFile::none(Object::UNKNOWN.as_ref())), 0, Moment::default()),
        };
        self.site(site)
    }

    pub fn in_kernel(&mut self, address: u64) -> u32 {
        let object = self.kernel.unwrap_or_else(|| self.file(&MappedFile::none(KERNEL.as_ref())));
        self.kernel = Some(object);
        self.site((object, address, Moment::default()))
    }
}

/// Serves `requests` until they end, and gives the place of each site.
pub fn name(requests: Receiver<Request>, places: &Mutex<Places>) -> Vec<usize> {
    let mut places = places.lock().unwrap_or_else(PoisonError::into_inner);
    let (mut objects, mut sites) = (Vec::new(), Vec::new());
    for request in requests {
        match request {
            Request::Object(object, file) => objects.push(places.object_in(object, |_| file)),
            Request::Map(process, path) => places.jits.set_map(process, path),
            Request::Site((object, at, moment)) => {
                sites.push(places.place(objects[object], at, moment).0)
            }
        }
    }
    sites
}
