# shellcheck shell=bash
# The catalogues, the planner and `stat` against Linux's x86 drivers.
if [[ $(uname -m) != x86_64 ]]; then
    echo "skipped: the guest needs x86-64"
    exit 0
fi
need genisoimage cpio gcc make jq
program=target/release/hwtally
suite=$(cargo test --locked --release -p hwtally-cli --test driver --no-run --message-format json |
    jq -r 'select(.profile.test) | .executable')

# guest OPTIONS [KERNEL-ARGUMENT [FILTER]]
guest() {
    echo "$*"
    # Linux would believe the model's own frequency, and its turns would last ten times as long.
    # shellcheck disable=SC2086 # a list of options
    X86_GUEST_APPEND="tsc_early_khz=200000 ${2-}" scripts/x86-guest run $1 --with $program "$suite" "${@:3}"
}
for cpu in p4_prescott_celeron_336 core2_penryn_t9600 corei7_haswell_4770 tigerlake sapphire_rapids; do
    guest "--cpu $cpu"
done
# Only with an APIC can a PMU take samples.
guest '--cpu corei7_skylake_x' acpi=force
guest '--cpu p4_prescott_celeron_336 --linux 6.12'
guest '--cpu sapphire_rapids --linux 6.12' tsc=unstable
guest '--cpu p4_prescott_celeron_336' acpi=off without_an_apic
