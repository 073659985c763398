# shellcheck shell=bash
# The README's test command, as written there.
need gdb
cargo test --workspace
