# shellcheck shell=bash
# On 32-bit Linux: the processor is identified, `stat` counts, and Linux writes the registers that
# `encode` gives.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the guest needs x86-64"
    exit 0
fi
need genisoimage cpio xz-utils gcc make gcc-i686-linux-gnu libc6-dev-i386-cross

# Both now, before another check asks rustup for its own. Failing that, x86-guest builds them.
rustup target add i586-unknown-linux-gnu i686-unknown-linux-gnu 2>/dev/null || :
export X86_GUEST_STEP=1000 X86_GUEST_TIMEOUT=900
X86_GUEST_RUN='--cpu atom_n270' X86_GUEST_TARGET=i686-unknown-linux-gnu \
    scripts/x86-guest cargo clippy --locked -p hwtally -p hwtally-cli -- -D warnings
for cpu in p3_katmai p4_willamette atom_n270; do
    X86_GUEST_RUN="--cpu $cpu" scripts/x86-guest cargo test --locked -p hwtally-cli --test processor
done
