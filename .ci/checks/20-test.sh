# shellcheck shell=bash
# The README's test command, as written there.
cargo test --workspace
