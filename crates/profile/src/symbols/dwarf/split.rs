//! Split DWARF, whose entries the linker leaves in `.dwo` files. A `.dwp` file packs those.

use std::cell::OnceCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use gimli::{DwarfPackage, SectionId};

use super::{Sections, load, section};
use crate::symbols::elf::{Bytes, ElfFile};
use crate::symbols::faults::Faults;

type Unit = gimli::Unit<Bytes>;

pub struct SplitFiles {
    program: PathBuf,
    package: OnceCell<Option<DwarfPackage<Bytes>>>,
}

impl SplitFiles {
    pub fn new(program: &Path) -> Self {
        Self { program: program.into(), package: OnceCell::new() }
    }

    /// The unit that `skeleton` stands for, and its sections.
    pub fn unit(
        &self,
        main: &Sections,
        skeleton: &Unit,
        faults: &Faults,
    ) -> Option<(Arc<Sections>, Unit)> {
        let with_unit = |sections: Sections| {
            let mut units = sections.units().map_while(Result::ok).flat_map(|it| sections.unit(it));
            let mut unit = units.find(|unit| unit.dwo_id == skeleton.dwo_id)?;
            unit.copy_relocated_attributes(skeleton);
            Some((Arc::new(sections), unit))
        };
        let packed = || self.package(faults)?.find_cu(skeleton.dwo_id?, main).ok()?;
        let loose = |path: PathBuf| {
            let mut sections = load(&ElfFile::open(&path)?, SectionId::dwo_name, faults);
            sections.make_dwo(main);
            with_unit(sections)
        };
        let found = packed()
            .and_then(with_unit)
            .or_else(|| self.paths(main, skeleton)?.into_iter().find_map(loose));
        if found.is_none() {
            faults.add("a .dwo file of its split DWARF is missing or of another build".into());
        }
        found
    }

    /// Where the compiler wrote the `.dwo` file, and where it is if it has moved with the program.
    fn paths(&self, main: &Sections, skeleton: &Unit) -> Option<[PathBuf; 2]> {
        let name = main.attr_string(skeleton, skeleton.dwo_name().ok()??).ok()?;
        let folder = skeleton.comp_dir.as_deref().unwrap_or_default();
        let written = Path::new(OsStr::from_bytes(folder)).join(OsStr::from_bytes(&name));
        let moved = self.program.with_file_name(written.file_name()?);
        Some([written, moved])
    }

    fn package(&self, faults: &Faults) -> Option<&DwarfPackage<Bytes>> {
        let read = || {
            let file = ElfFile::open(&self.program.with_added_extension("dwp"))?;
            let section = |id: SectionId| gimli::Result::Ok(section(&file, id.dwo_name(), faults));
            faults.check(".debug_cu_index", DwarfPackage::load(section, file.empty()).ok())
        };
        self.package.get_or_init(read).as_ref()
    }
}
