//! Where counts are kept, and how they are added up.
//!
//! Each thread counts in a [`table`] of its own. For a command the tables lie in the [`ledger`],
//! which the launcher shares with every process, and [adds up](sum). To place the counts it
//! takes a [`view`].
//!
//! Invariant: a table has one writer, its thread. Whoever else looks at it is in another process,
//! copies each item out, and believes no length or index without checking it.

pub mod annex;
pub mod attribution;
pub mod code_files;
pub mod contexts;
pub mod descriptions;
pub mod family;
pub mod ledger;
pub mod lineage;
pub mod origins;
pub mod programs;
pub mod starts;
pub mod sum;
pub mod table;
pub mod view;
