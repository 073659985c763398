#!/usr/bin/env bash
# Makes the ELF files in this folder from sample.s. It needs llvm-mc, Rust's linker, and binutils for arm64.
set -euo pipefail
cd "$(dirname "$0")"
PATH=$(rustc --print target-libdir)/../bin:$PATH

# link NAME TRIPLE BYTES-IN-AN-ADDRESS
link() {
    llvm-mc -triple "$2" -filetype obj --defsym WIDTH="$3" sample.s -o "$1.o"
    rust-lld -flavor gnu -shared --build-id=sha1 -z max-page-size=16 --image-base 0x10000 "$1.o" -o "$1"
    rm "$1.o"
    chmod -x "$1"
}
link x86_64 x86_64-linux-gnu 8
link aarch64 aarch64-linux-gnu 8
link thumb thumbv7-linux-gnueabi 4
link powerpc powerpc-linux-gnu 4

aarch64-linux-gnu-objcopy --only-keep-debug --compress-debug-sections=zlib aarch64 split.debug
aarch64-linux-gnu-objcopy --strip-all --add-gnu-debuglink=split.debug aarch64 split
aarch64-linux-gnu-objcopy --strip-all aarch64 stripped
chmod -x split split.debug stripped
