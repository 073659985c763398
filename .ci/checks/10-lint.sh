# shellcheck shell=bash
need shellcheck python3-venv
cargo fmt --all --check
git grep -lzE '^(#!/usr/bin/env bash|#!/bin/sh|# shellcheck shell=)' -- ':!*.rs' ':!*.md' | xargs -0 shellcheck

. .ci/python.sh
"$tools/bin/ruff" check --no-cache
"$tools/bin/ruff" format --no-cache --check
git ls-files -z '*.py' '*.pyi' ':!*/tests/*' | xargs -0 -r "$tools/bin/mypy" --strict --cache-dir target/mypy

cargo xtask layers
cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
cargo clippy --locked -p hwtally --no-default-features -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --all-features --no-deps

cp Cargo.lock fuzz
cargo fmt --manifest-path fuzz/Cargo.toml --check
[[ $(uname -m) != x86_64 ]] ||
    cargo clippy --manifest-path fuzz/Cargo.toml --target-dir target --no-default-features -- -D warnings
