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
on_the_host=(--skip report:: --skip formats:: --skip every_view --skip stat_divides --skip a_period_is_kept
    --skip lost_samples --skip a_program_that_is_replaced --skip a_killed_command_leaves --skip only_a_phase_or)
guest --test linux --test stat -- "${on_the_host[@]}"
brief=(--test linux --test stat -- "${on_the_host[@]}" --skip wraps --skip regions::
    --skip command:: --skip metrics:: --skip serve:: --skip every_format --skip a_deep_stack --skip generated_code)
PMU_GUEST_RUN=--user guest "${brief[@]}"
PMU_GUEST_RUN=--user PMU_GUEST_SYSCTL=kernel.perf_event_paranoid=3 guest "${brief[@]}"
PMU_GUEST_SYSCTL=kernel.perf_user_access=0 guest --test linux -- hardware:: --skip wraps
