# shellcheck shell=bash
# The tests against Linux's Arm PMU driver, for each kind of user and setting.
need qemu-system-arm gcc-aarch64-linux-gnu libc6-dev-arm64-cross cpio
scripts/pmu-guest setup
guest() { scripts/pmu-guest cargo test --locked --release -p hwtally -p hwtally-cli "$@"; }

# Starting a program is slow here, so what no setting can affect runs once, or only on the host.
both=(--test linux --test stat -- --skip report::)
guest "${both[@]}"
PMU_GUEST_RUN=--user guest "${both[@]}" --skip wraps --skip formats:: --skip regions::
PMU_GUEST_RUN=--user PMU_GUEST_SYSCTL=kernel.perf_event_paranoid=3 guest "${both[@]}" \
    --skip formats:: --skip regions::a_ --skip thousands
PMU_GUEST_SYSCTL=kernel.perf_user_access=0 guest --test linux -- hardware:: --skip wraps
