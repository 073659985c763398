//! Puts the header and a pkg-config file beside the libraries.

use std::path::PathBuf;
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=include/papi.h");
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
    fs::copy("include/papi.h", folder.join("include/papi.h"))?;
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
