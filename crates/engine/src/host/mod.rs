pub mod command;
pub mod in_process;
