//! ELF files of either width and byte order, and their sections, however they are compressed.

use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{EndianArcSlice, RunTimeEndian};
use object::{
    CompressedFileRange, CompressionFormat, Object, ObjectSection, ObjectSegment, ReadCache,
};

/// The contents of a section.
pub type Bytes = EndianArcSlice<RunTimeEndian>;

pub type Elf<'a> = object::File<'a, &'a ReadCache<File>>;

/// An open file whose headers are sound.
pub struct ElfFile {
    pub path: PathBuf,
    pub file: File,
    cache: ReadCache<File>,
}

/// The most that so many compressed bytes are believed to hold. A damaged header may claim more
/// than there is memory for.
fn most_in(compressed: u64) -> u64 {
    compressed.saturating_mul(64).saturating_add(64 << 20)
}

impl ElfFile {
    pub fn new(file: File, path: &Path) -> Option<Self> {
        let cache = ReadCache::new(file.try_clone().ok()?);
        Elf::parse(&cache).ok()?;
        Some(Self { path: path.into(), file, cache })
    }

    pub fn open(path: &Path) -> Option<Self> {
        Self::new(path.is_file().then(|| File::open(path).ok())??, path)
    }

    pub fn elf(&self) -> Elf<'_> {
        Elf::parse(&self.cache).expect("it is parsed from the same cached bytes as before")
    }

    /// The offsets of each segment in the file, and its address.
    pub fn segments(&self) -> Vec<(Range<u64>, u64)> {
        let elf = self.elf();
        let segments = elf.segments().map(|segment| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        });
        segments.collect()
    }

    pub fn has_symbols(&self) -> bool {
        self.elf().symbols().next().is_some()
    }

    pub fn has_lines(&self) -> bool {
        self.stored(".debug_line").is_some()
    }

    fn stored(&self, name: &str) -> Option<object::Result<CompressedFileRange>> {
        let elf = self.elf();
        let in_gnu_style = || elf.section_by_name(&name.replace(".debug_", ".zdebug_"));
        Some(elf.section_by_name(name).or_else(in_gnu_style)?.compressed_file_range())
    }

    /// Empty if there is no such section, and `None` if it is damaged.
    pub fn section(&self, name: &str) -> Option<Bytes> {
        match self.stored(name) {
            Some(stored) => self.read(stored.ok()?).map(|bytes| self.bytes(bytes)),
            None => Some(self.empty()),
        }
    }

    pub fn empty(&self) -> Bytes {
        self.bytes(Arc::default())
    }

    fn bytes(&self, bytes: Arc<[u8]>) -> Bytes {
        use RunTimeEndian::{Big, Little};
        Bytes::new(bytes, if self.elf().is_little_endian() { Little } else { Big })
    }

    fn read(&self, range: CompressedFileRange) -> Option<Arc<[u8]>> {
        let CompressedFileRange { format, offset, compressed_size, uncompressed_size } = range;
        if compressed_size > self.file.metadata().ok()?.len()
            || uncompressed_size > most_in(compressed_size)
        {
            return None;
        }
        let stored = filled(compressed_size, |all| self.file.read_exact_at(all, offset).is_ok())?;
        match format {
            CompressionFormat::None => Some(stored),
            CompressionFormat::Zlib => filled(uncompressed_size, |all| {
                let (_, result) = zlib_rs::decompress_slice(all, &stored, Default::default());
                result == zlib_rs::ReturnCode::Ok
            }),
            CompressionFormat::Zstandard => filled(uncompressed_size, |all| {
                let written = ruzstd::decoding::FrameDecoder::new().decode_all(&stored, all);
                written.is_ok_and(|written| written == all.len())
            }),
            _ => None,
        }
    }

    /// MiniDebugInfo: an ELF file with the symbols that are not exported. Empty if there is none,
    /// and `None` if it is damaged.
    pub fn mini_debug_info(&self) -> Option<Vec<u8>> {
        let (stored, mut bytes) = (self.section(".gnu_debugdata")?, Vec::new());
        if !stored.is_empty() {
            let reader = lzma_rust2::XzReader::new(stored.bytes(), true);
            reader.take(most_in(stored.len() as u64)).read_to_end(&mut bytes).ok()?;
        }
        Some(bytes)
    }
}

fn filled(length: u64, fill: impl FnOnce(&mut [u8]) -> bool) -> Option<Arc<[u8]>> {
    let mut bytes: Arc<[u8]> = std::iter::repeat_n(0, length.try_into().ok()?).collect();
    fill(Arc::get_mut(&mut bytes)?).then_some(bytes)
}
