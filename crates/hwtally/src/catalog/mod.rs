//! What any processor can count, whether or not it is this machine's.

mod arguments;
mod spelling;
mod vocabulary;
mod wishes;

pub use arguments::Refusal;
pub use spelling::on_each;
pub use vocabulary::{Vocabulary, Written};
pub use wishes::{Share, Wish};
