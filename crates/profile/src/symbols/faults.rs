//! What is wrong with a file's debug information.

use std::cell::RefCell;
use std::collections::BTreeSet;

/// Each is a clause about the file. They come to light as its parts are read.
#[derive(Default)]
pub struct Faults(RefCell<BTreeSet<String>>);

impl Faults {
    pub fn add(&self, fault: String) {
        self.0.borrow_mut().insert(fault);
    }

    /// Passes on what was `read` from a section, and notes if that is nothing.
    pub fn check<T>(&self, section: &str, read: Option<T>) -> Option<T> {
        if read.is_none() {
            self.add(format!("its section {section} is damaged"));
        }
        read
    }

    pub fn all(&self) -> Vec<String> {
        self.0.borrow().iter().cloned().collect()
    }
}
