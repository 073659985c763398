//! The same interface where there is no engine.

impl crate::geometry::Geometry {
    /// Common caches and TLBs, as there are no models here.
    pub fn with_own_tlbs() -> Self {
        Self::COMMON
    }
}

/// Counts a whole command, where there is an engine.
pub mod command {
    use std::ffi::{CStr, c_char};

    use crate::{Geometry, Loss, ThreadCounts};

    /// Does nothing here.
    ///
    /// # Safety
    /// Always safe here.
    pub unsafe fn take_over() {}

    /// Cannot be made here.
    pub enum Session {}

    #[allow(missing_docs, clippy::missing_safety_doc)]
    impl Session {
        pub fn new(
            _repeatable: bool,
            _per_thread: bool,
            _stacks: crate::Stacks,
        ) -> Result<Self, Loss> {
            Err(Loss::Absent)
        }

        pub fn with_models(self, _geometry: Option<Geometry>) -> Self {
            self
        }

        pub fn sweep_in_background(&self) {}

        pub fn attribute(&self, _: crate::SharedLocator, _: Option<crate::SharedRecorder>) {}

        pub fn wait_for_rest(&self) {}

        pub fn switch(&self, _is_enabled: bool) {}

        pub fn close(&self) {}

        pub fn was_outlived(&self) -> bool {
            match *self {}
        }

        pub fn places(&self) -> Vec<crate::Counts> {
            match *self {}
        }

        pub unsafe fn exec(
            &self,
            _path: &CStr,
            _arguments: *const *const c_char,
            _environment: *const *const c_char,
        ) -> std::io::Error {
            match *self {}
        }

        pub fn read(&self) -> Result<Vec<ThreadCounts>, Loss> {
            match *self {}
        }
    }
}

/// Counts the calling thread, where there is an engine.
pub mod thread {
    use crate::{Geometry, Loss, Reach, Totals};

    /// Is never made here.
    #[allow(missing_docs)]
    pub struct Models {
        pub geometry: Geometry,
    }

    #[allow(missing_docs)]
    impl Models {
        pub fn keep_on(&self, _: &Paused) {}
    }

    /// Stands for nothing here.
    pub struct Paused(std::marker::PhantomData<*const ()>);

    /// Does nothing here.
    #[inline(always)]
    pub fn pause() -> Paused {
        Paused(std::marker::PhantomData)
    }

    /// Does nothing here.
    pub fn claim_signal(_signal: i32) {}

    /// Never grows here.
    pub fn modelled_visits() -> u64 {
        0
    }

    impl Drop for Paused {
        #[inline(always)]
        fn drop(&mut self) {}
    }

    #[allow(missing_docs)]
    impl Paused {
        pub fn attach(&self) -> Result<(), Loss> {
            Err(Loss::Absent)
        }

        pub fn models(&self, _: Reach, _: Geometry, _insist: bool) -> Result<Models, Loss> {
            Err(Loss::Absent)
        }

        pub fn open(&self, _: Reach) {}

        pub fn close(&self, reach: Reach, words: Option<&mut [u64]>) {
            words.into_iter().for_each(|words| self.write_totals(reach, words));
        }

        pub fn enter_benchmark(&self, _key: u64, _: Reach) {}

        pub fn visits(&self) -> u64 {
            0
        }

        pub fn write_totals(&self, _: Reach, words: &mut [u64]) {
            Totals::ZERO.write(words);
        }
    }
}
