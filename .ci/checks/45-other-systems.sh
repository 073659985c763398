# shellcheck shell=bash
# The library compiles for macOS and Windows, and the program for macOS.
targets=(x86_64-apple-darwin x86_64-pc-windows-msvc)
if ! rustup target add "${targets[@]}" 2>/dev/null; then
    toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/hwtally-other-systems
    if [[ ! -f $toolchain/ready ]]; then
        rm -rf "$toolchain"
        packages=(rust "rust-std-$(uname -m)-unknown-linux-gnu" "${targets[@]/#/rust-std-}")
        micromamba create -y -q --no-deps -p "$toolchain" --override-channels -c conda-forge "${packages[@]/%/=1.94.0}"
        touch "$toolchain/ready"
    fi
    PATH=$toolchain/bin:$PATH
fi
export CARGO_TARGET_DIR=target/other-systems
cargo clippy --locked -p hwtally --target x86_64-pc-windows-msvc -- -D warnings
cargo clippy --locked -p hwtally-cli --target x86_64-apple-darwin -- -D warnings
