//! The words in which a value says how it was obtained.

use std::fmt;

/// Defines an enum whose variants each have one word, the same in tables, JSON and CSV.
macro_rules! words {
    ($(#[$doc:meta])* $name:ident { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[cfg_attr(feature = "saved", derive(serde::Serialize, serde::Deserialize))]
        #[non_exhaustive]
        pub enum $name {
            $($(#[$variant_doc])* #[cfg_attr(feature = "saved", serde(rename = $word))] $variant,)*
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $word,)* })
            }
        }
    };
}

words! {
    /// How a number was obtained. A greater status is a weaker one.
    Status {
        /// Counted for the whole interval.
        Exact = "exact",
        /// Counted for part of the interval and extrapolated to the whole.
        Scaled = "scaled",
        /// Estimated from samples, to within the error of its [`Sampling`](crate::Sampling).
        Sampled = "sampled",
        /// From a model of the caches or the branch predictor, not from the silicon.
        Modelled = "modelled",
        /// There is no number, and a [`Reason`](crate::Reason) says why.
        Missing = "missing",
    }
}

words! {
    /// What did the counting.
    Source {
        /// A performance monitoring unit (PMU).
        Hardware = "hardware",
        /// The kernel: software events, tracepoints, breakpoints and resource usage.
        Kernel = "kernel",
        /// hwtally's own counting engine.
        Emulated = "emulated",
        /// A clock.
        Clock = "clock",
        /// Several of these, for a value derived from others.
        Mixed = "mixed",
    }
}

words! {
    /// The privilege levels that a value covers.
    Scope {
        /// User mode only.
        User = "user",
        /// Kernel mode only.
        Kernel = "kernel",
        /// Both.
        All = "all",
        /// Not the same for all the values from which this one is derived.
        Mixed = "mixed",
    }
}

words! {
    /// Something known to be off about a number.
    Caveat {
        /// A time or fault count that includes the work of the counting engine.
        Perturbed = "perturbed",
        /// Covers only some core types or threads.
        Partial = "partial",
        /// Measures something that only resembles its name, or may be a little off.
        Approximate = "approximate",
    }
}

words! {
    /// Why a value is missing, for a program to act on.
    Cause {
        /// The machine shows no PMU, or one that counts nothing.
        NoPmu = "no-pmu",
        /// The kernel's settings or a sandbox forbid it.
        NoPermission = "no-permission",
        /// This processor, kernel or target does not have the event.
        Unsupported = "unsupported",
        /// It cannot be counted together with the other events, as when there are too few counters.
        DoesNotFit = "does-not-fit",
        /// A limit on descriptors or memory was reached.
        Limit = "limit",
        /// It was set up, but nothing was counted in this interval.
        NotCounted = "not-counted",
        /// Its formula divides by zero or overflows.
        Undefined = "undefined",
    }
}

/// What a saved value is taken to have where it says nothing: the word that claims the least.
#[cfg(feature = "saved")]
macro_rules! unstated {
    ($($name:ident::$variant:ident),*) => {
        $(impl $name {
            pub(super) fn unstated() -> Self {
                Self::$variant
            }
        })*
    };
}
#[cfg(feature = "saved")]
unstated!(Source::Mixed, Scope::Mixed, Cause::NotCounted);
