//! The trials, and the comparison that most of them share.

mod cases;
mod changing;
mod cores;
mod estimate;
mod extensions;
mod functions;
mod generated;
mod guest;
mod known;
mod launching;
mod limits;
mod locking;
mod models;
mod numerical;
mod options;
mod outliving;
mod phases;
mod random;
mod reuse;
mod sanitizers;
mod slowdowns;
mod soak;
mod stacks;
mod starting;
mod stepper;
mod times;

use std::collections::BTreeMap;

use libtest_mimic::{Completion, Trial};

use guest::{Counted, Guest, Outcome};
use stepper::Steps;

/// Small caches, so that the slow paths run often.
const WITH_MODELS: &[&str] = &["-e", "cache-misses", "--cache", "l1i=256/2/32,l1d=256/2/32"];
/// With the core, blocks are shorter, and at first each load and store leaves its fragment.
const WITH_CORE: &[&str] = &["-e", "estimated-cycles"];

const WITH_STACKS: &[&str] = &["--callgrind", "/dev/null"];

/// Counts by event name.
type Counts = BTreeMap<&'static str, u64>;

/// Why a trial cannot run on this machine. Failures are panics.
struct Skip(String);
type Verdict = Result<(), Skip>;

pub fn trials() -> Vec<Trial> {
    [
        cases::trials,
        changing::trials,
        cores::trials,
        extensions::trials,
        launching::trials,
        starting::trials,
        limits::trials,
        locking::trials,
        options::trials,
        outliving::trials,
        phases::trials,
        random::trials,
        reuse::trials,
        known::trials,
        numerical::trials,
        models::trials,
        estimate::trials,
        times::trials,
        slowdowns::trials,
        functions::trials,
        generated::trials,
        stacks::trials,
        sanitizers::trials,
        soak::trials,
    ]
    .iter()
    .flat_map(|trials| trials())
    .collect()
}

fn trial(name: impl Into<String>, run: impl FnOnce() -> Verdict + Send + 'static) -> Trial {
    Trial::ignorable_test(name, || {
        Ok(match run() {
            Ok(()) => Completion::Completed,
            Err(Skip(reason)) => Completion::ignored_with(reason),
        })
    })
}

fn require(condition: bool, reason: &str) -> Verdict {
    condition.then_some(()).ok_or_else(|| Skip(reason.into()))
}

/// The guest ends with `status`, behaves the same when counted, and its counts equal single-stepping.
fn judge(guest: &Guest, status: i32) -> Verdict {
    let counted = behaves_natively(guest, status);
    equals_stepping(&counted, guest)
}

fn behaves_natively(guest: &Guest, status: i32) -> Counted {
    let native = guest.native();
    assert_eq!(native.status, status, "the native run: {native:?}");
    let counted = guest.counted(&[]);
    counted.outcome.assert_same_as(&native);
    counted
}

fn equals_stepping(counted: &Counted, guest: &Guest) -> Verdict {
    let (outcome, steps) = guest.stepped()?;
    equals_steps(counted, &outcome, &steps);
    // The models change nearly all the code that the engine writes.
    equals_steps(&guest.counted(WITH_MODELS), &outcome, &steps);
    equals_steps(&guest.counted(WITH_CORE), &outcome, &steps);
    // So do call stacks.
    equals_steps(&guest.counted(WITH_STACKS), &outcome, &steps);
    Ok(())
}

fn equals_steps(counted: &Counted, outcome: &Outcome, steps: &Steps) {
    outcome.assert_same_as(&counted.outcome);
    if outcome.variable == 0 {
        let counts = counted.counts(stepper::EVENTS);
        assert_eq!(counts, steps.total, "counted (left) and stepped (right)");
    } else {
        assert_eq!(
            counted.count("instructions") as i64 - counted.outcome.variable as i64,
            steps.total["instructions"] as i64 - outcome.variable as i64,
            "instructions that do not vary, counted (left) and stepped (right)"
        );
    }
}
