# shellcheck shell=bash
# The tutorial runs as written, and prints what it shows.
[[ $(uname -m) == x86_64 ]] || { echo "skipped: the tutorial needs the counting engine" && exit; }
need gcc libc6-dev patch python3
cargo build --locked --release
root=$PWD
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work" || exit
PATH=$root/target/release:$PATH python3 "$root/.ci/tutorial.py"
