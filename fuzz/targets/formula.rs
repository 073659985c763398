//! Formulas. What is printed, as in a saved report, must read back to the same value.
#![no_main]

use hwtally_pmu::formula::Formula;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(formula) = Formula::parse(text) else { return };
    let again = Formula::parse(&formula.to_string()).unwrap();
    let value = |formula: &Formula| formula.evaluate(|input| 1.5 * input as f64);
    assert_eq!(value(&formula), value(&again), "{formula}");
});
