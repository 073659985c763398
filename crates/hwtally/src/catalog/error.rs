//! Why a question has no answer.

use std::fmt;

/// Why the catalogue has no answer. It prints as the cause and the remedy.
///
/// ```
/// use hwtally::catalog::{Catalog, Cpu, Error};
///
/// let (mut catalog, cpus) = (Catalog::new(&[])?, [Cpu::named("pentium3")?]);
/// assert!(matches!(catalog.encode("{MUL", &cpus), Err(Error::List(_))));
/// assert!(matches!(catalog.encode("MUL:c=999", &cpus), Err(Error::Cpu(_))));
/// assert!(matches!(catalog.encode("MUL", &[]), Err(Error::List(_))));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub enum Error {
    /// The fault is in a list or in a formula.
    List(crate::Error),
    /// The processor does not take an event, or a set of them.
    Cpu(hwtally_pmu::Error),
}

impl From<crate::Error> for Error {
    fn from(error: crate::Error) -> Self {
        Self::List(error)
    }
}

impl From<hwtally_pmu::Error> for Error {
    fn from(error: hwtally_pmu::Error) -> Self {
        Self::Cpu(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::List(error) => error.fmt(f),
            Self::Cpu(error) => error.fmt(f),
        }
    }
}

impl std::error::Error for Error {}
