//! Values that stay on their thread, behind handles that need not.
//!
//! Python may use or collect any object on any thread. PyO3's own `unsendable` then panics or
//! leaks; here a use is an error, and the value waits for its own thread to drop it.

use std::any::Any;
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::sync::{Arc, Weak};

use hwtally::ErrorKind;
use pyo3::PyResult;

use crate::error::error;

/// Each value under the address of its handle's token, which the `Weak` keeps from being reused.
type Values = BTreeMap<usize, (Weak<()>, Box<dyn Any>)>;

thread_local! {
    static VALUES: RefCell<Values> = const { RefCell::new(BTreeMap::new()) };
}

pub struct Local<T> {
    token: Arc<()>,
    value: PhantomData<fn() -> T>,
}

impl<T: 'static> Local<T> {
    pub fn new(value: T) -> Self {
        let this = Self { token: Arc::new(()), value: PhantomData };
        VALUES.with_borrow_mut(|values| {
            values.retain(|_, (token, _)| token.strong_count() > 0);
            values.insert(this.key(), (Arc::downgrade(&this.token), Box::new(value)));
        });
        this
    }

    /// `work` must not call Python, which might come back here.
    pub fn with<R>(&self, work: impl FnOnce(&mut T) -> R) -> PyResult<R> {
        let done = VALUES
            .with_borrow_mut(|values| Some(work(values.get_mut(&self.key())?.1.downcast_mut()?)));
        done.ok_or_else(|| {
            let message = "this belongs to another thread\n  help: make one on each thread";
            error(ErrorKind::OutOfOrder, message)
        })
    }
}

impl<T> Local<T> {
    fn key(&self) -> usize {
        Arc::as_ptr(&self.token).addr()
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        // A thread that is ending has dropped its values already.
        let _ = VALUES.try_with(|values| values.borrow_mut().remove(&self.key()));
    }
}
