//! The catalogue, the planner and `stat` against Linux's own x86 drivers, in `scripts/x86-guest`.

mod accepts;
#[path = "../../../hwtally/tests/linux/harness.rs"]
#[expect(dead_code, reason = "the other suites use the rest")]
mod harness;
mod support;
mod turns;
mod values;

/// What a test may need.
mod needs {
    use crate::harness::require;
    use crate::support::is_pentium_4;

    pub fn x86_guest() -> Result<(), &'static str> {
        let is_there = std::env::var_os("X86_GUEST").is_some();
        require(is_there, "it needs the emulated machine of scripts/x86-guest")
    }

    pub fn pentium_4_without_apic() -> Result<(), &'static str> {
        require(
            is_pentium_4() && !has_apic(),
            "it needs a Pentium 4 that was started with acpi=off",
        )
    }

    pub fn sampling() -> Result<(), &'static str> {
        require(
            !is_pentium_4() && has_apic(),
            "it needs a later processor, started with acpi=force",
        )
    }

    pub fn no_sampling() -> Result<(), &'static str> {
        require(sampling().is_err(), "this PMU can sample")
    }

    fn has_apic() -> bool {
        std::fs::read_to_string("/proc/cpuinfo").unwrap().contains(" apic ")
    }
}

fn main() -> std::process::ExitCode {
    // The driver sets up its buffers whenever a first counter is opened, which is slow here.
    let _first =
        needs::x86_guest().is_ok().then(|| support::open_group(&support::encodable()[..1]));
    // The first of these looks at the first count since the machine started.
    harness::run([values::tests(), accepts::tests(), turns::tests()])
}
