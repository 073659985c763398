# shellcheck shell=bash
# The tests against Linux's Arm PMU driver, for each kind of user and setting.
need qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio
scripts/pmu-guest setup
# The guest has no compiler for the program that the tests sample.
export HWTALLY_TEST_SAMPLED=$PWD/target/sampled-arm64
mkdir -p target
aarch64-linux-gnu-gcc -O2 -g -fomit-frame-pointer -mbranch-protection=standard -pthread \
    -o "$HWTALLY_TEST_SAMPLED" crates/cli/tests/stat/sampled.c
guest() {
    PMU_GUEST_RUN="--with $HWTALLY_TEST_SAMPLED ${PMU_GUEST_RUN-}" \
        scripts/pmu-guest cargo test --locked --release -p hwtally -p hwtally-cli "$@"
}

# Starting a program is slow here, so what no setting can affect runs once, or only on the host.
guest --test linux --test stat -- --skip report:: --skip formats:: --skip every_view
brief=(--test linux --test stat -- --skip wraps --skip report:: --skip formats:: --skip regions::
    --skip command:: --skip metrics:: --skip serve:: --skip every_format --skip every_view)
PMU_GUEST_RUN=--user guest "${brief[@]}"
PMU_GUEST_RUN=--user PMU_GUEST_SYSCTL=kernel.perf_event_paranoid=3 guest "${brief[@]}"
PMU_GUEST_SYSCTL=kernel.perf_user_access=0 guest --test linux -- hardware:: --skip wraps
