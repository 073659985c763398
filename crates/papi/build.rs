//! Puts the headers and a pkg-config file beside the libraries.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=include");
    if env::var("CARGO_CFG_TARGET_OS").as_deref() != Ok("linux") {
        return Ok(());
    }
    println!("cargo::rustc-link-arg-cdylib=-Wl,-soname,libhwtally_papi.so");
    // Handlers of signals, forks and thread exits stay registered after a `dlclose`.
    println!("cargo::rustc-link-arg-cdylib=-Wl,-z,nodelete");

    // Cargo has no name for the folder of the libraries, which is above the one called `build`.
    let own = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default());
    let build = own.ancestors().find(|folder| folder.ends_with("build"));
    let Some(folder) = build.and_then(|build| build.parent()) else { return Ok(()) };
    fs::create_dir_all(folder.join("include"))?;
    let copies = [
        ("papi.h", "papi.h"),
        ("likwid.h", "likwid.h"),
        ("likwid.h", "likwid-marker.h"),
        ("likwid.f90", "likwid.f90"),
    ];
    for (source, name) in copies {
        fs::copy(format!("include/{source}"), folder.join("include").join(name))?;
    }
    fs::write(folder.join("include/papiStdEventDefs.h"), "#include \"papi.h\"\n")?;
    write_fortran_headers(&folder.join("include"))?;
    let description = format!(
        "libdir=${{pcfiledir}}
includedir=${{pcfiledir}}/include

Name: hwtally-papi
Description: {}
Version: {}
Cflags: -I${{includedir}}
Libs: -L${{libdir}} -lhwtally_papi
Libs.private: -lpthread -ldl -lm
",
        env!("CARGO_PKG_DESCRIPTION"),
        env!("CARGO_PKG_VERSION"),
    );
    fs::write(folder.join("hwtally-papi.pc"), description)
}

/// Writes the constants of `papi.h` for the preprocessor, and as statements that suit both fixed
/// and free form.
fn write_fortran_headers(folder: &Path) -> io::Result<()> {
    let (mut macros, mut statements) = (String::new(), String::new());
    for (name, value) in fs::read_to_string("include/papi.h")?.lines().filter_map(constant) {
        // Fortran has no negative literals, and the magnitude of this one does not fit.
        let value =
            if value == i32::MIN { "((-2147483647) - 1)".into() } else { value.to_string() };
        macros += &format!("#define {name} {value}\n");
        statements += &format!("      INTEGER {name}\n      PARAMETER ({name}={value})\n");
    }
    fs::write(folder.join("fpapi.h"), macros)?;
    fs::write(folder.join("f77papi.h"), &statements)?;
    fs::write(folder.join("f90papi.h"), statements)
}

/// The name and value that a line of `papi.h` defines, if it is a number.
fn constant(line: &str) -> Option<(&str, i32)> {
    let (name, value) = line.strip_prefix("#define ")?.split_once(' ')?;
    let value = match value.strip_prefix("(PAPI_PRESET_MASK | ") {
        Some(rest) => i32::MIN | rest.split_once(')')?.0.parse::<i32>().ok()?,
        None if value == "(-2147483647 - 1)" => i32::MIN,
        None => value.parse().ok()?,
    };
    Some((name, value))
}
