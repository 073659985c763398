# shellcheck shell=bash
# The catalogues against the installed libpfm4, the presets against PAPI, and the crate without std.
need libpfm4 libpapi7.0
cargo xtask compare-libpfm4
cargo xtask compare-papi

# If anything pulled in std, its panic handler would clash with this library's own.
cargo build --locked --release --manifest-path crates/pmu/tests/bare/Cargo.toml --target-dir target/bare
cc -o target/bare/host crates/pmu/tests/bare/host.c target/bare/release/libbare.a -Wl,--gc-sections
target/bare/host
