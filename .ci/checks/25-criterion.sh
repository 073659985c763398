# shellcheck shell=bash
# The measurement for Criterion. With --workspace, the dependencies of the tests before are reused.
cargo test --locked --workspace --features hwtally/criterion --test criterion
