pub mod attribution;
pub mod ledger;
pub mod origins;
pub mod table;
