//! The subroutines of LIKWID's module for Fortran.

use std::ffi::c_int;

use super::{Characters, Length};
use crate::calls::likwid::*;
use crate::pointers::{Array, Out};

subroutines! { "likwid_marker":
    fn init() {}
    fn threadinit() {}
    fn close() {}
    fn nextgroup() { likwid_markerNextGroup() }
    fn registerregion(name: Characters, length: Length) { name.lend(length, |name| likwid_markerRegisterRegion(name)); }
    fn startregion(name: Characters, length: Length) { name.lend(length, |name| likwid_markerStartRegion(name)); }
    fn stopregion(name: Characters, length: Length) { name.lend(length, |name| likwid_markerStopRegion(name)); }
    fn resetregion(name: Characters, length: Length) { name.lend(length, |name| likwid_markerResetRegion(name)); }
    fn writefile(path: Characters, length: Length) { path.lend(length, |path| likwid_markerWriteFile(path)); }
    fn getregion(
        name: Characters, number: Option<&mut c_int>, values: Array<f64>, seconds: Out<f64>,
        calls: Out<c_int>, length: Length,
    ) {
        name.lend(length, |name| likwid_markerGetRegion(name, number, values, seconds, calls))
    }
}
