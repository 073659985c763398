# shellcheck shell=bash
# The library compiles for macOS and Windows, and the catalogues with 32-bit pointers.
targets=(x86_64-apple-darwin x86_64-pc-windows-msvc wasm32-unknown-unknown)
if ! rustup target add "${targets[@]}" 2>/dev/null; then
    toolchain=${XDG_CACHE_HOME:-$HOME/.cache}/hwtally-other-systems
    if [[ $(cat "$toolchain/ready" 2>/dev/null) != "${targets[*]}" ]]; then
        rm -rf "$toolchain"
        packages=(rust "rust-std-$(uname -m)-unknown-linux-gnu" "${targets[@]/#/rust-std-}")
        micromamba create -y -q --no-deps -p "$toolchain" --override-channels -c conda-forge "${packages[@]/%/=1.94.0}"
        echo "${targets[*]}" >"$toolchain/ready"
    fi
    PATH=$toolchain/bin:$PATH
fi
export CARGO_TARGET_DIR=target/other-systems
cargo clippy --locked -p hwtally --target x86_64-pc-windows-msvc -- -D warnings
cargo clippy --locked -p hwtally --target x86_64-apple-darwin -- -D warnings
cargo clippy --locked -p hwtally-pmu --target wasm32-unknown-unknown -- -D warnings
