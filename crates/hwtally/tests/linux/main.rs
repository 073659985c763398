//! The library against the real kernel, and against the real PMU where there is one.

#[cfg(target_os = "linux")]
#[path = "."]
mod linux {
    pub mod hardware;
    #[cfg(feature = "heat-map")]
    pub mod heat_maps;
    pub mod intervals;
    pub mod metrics;
    pub mod permissions;
    pub mod software;
    pub mod support;
    pub mod targets;
}
#[cfg(target_os = "linux")]
mod harness;
#[cfg(target_os = "linux")]
mod needs;

#[cfg(target_os = "linux")]
fn main() -> std::process::ExitCode {
    use linux::*;
    harness::run([
        intervals::tests(),
        software::tests(),
        targets::tests(),
        hardware::tests(),
        metrics::tests(),
        permissions::tests(),
        #[cfg(feature = "heat-map")]
        heat_maps::tests(),
    ])
}

#[cfg(not(target_os = "linux"))]
fn main() {
    println!("skipped: these tests need Linux");
}
