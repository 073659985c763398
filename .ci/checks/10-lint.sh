# shellcheck shell=bash
need shellcheck
cargo fmt --all --check
git grep -lzE '^(#!/usr/bin/env bash|#!/bin/sh|# shellcheck shell=)' -- ':!*.rs' ':!*.md' | xargs -0 shellcheck
cargo clippy --locked --workspace --all-targets --all-features -- -D warnings
RUSTDOCFLAGS='-D warnings' cargo doc --locked --workspace --all-features --no-deps
