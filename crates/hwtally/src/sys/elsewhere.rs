//! Operating systems with no `perf_event_open`: no kernel counter can exist.

use std::fs::File;
use std::io;

use super::{Subject, abi};

#[derive(Debug)]
pub(crate) enum PerfEvent {}

impl PerfEvent {
    pub fn open(
        _: abi::perf_event_attr,
        _: Subject,
        _: Option<u32>,
        _: Option<&Self>,
    ) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn set_enabled(&self, _: bool) -> io::Result<()> {
        match *self {}
    }

    pub fn set_filter(&self, _: &str) -> io::Result<()> {
        match *self {}
    }

    pub fn read(&self, _: &mut [u64]) -> io::Result<usize> {
        match *self {}
    }

    pub fn map(&self) -> io::Result<Mapping> {
        match *self {}
    }
}

#[derive(Debug)]
pub(crate) enum Mapping {}

impl Mapping {
    pub fn page(&self) -> *const abi::perf_event_mmap_page {
        match *self {}
    }
}

pub(crate) fn cgroup_descriptor(_: &File) -> Subject {
    Subject::Cgroup(-1)
}

pub(crate) fn open_files_limit() -> u64 {
    u64::MAX
}

pub(crate) fn on_each_cpu(_: Vec<u32>, _: impl FnMut()) {}
