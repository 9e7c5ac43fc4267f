//! The real binary, in an empty world.
mod generate;
mod ledger;
mod policy;
mod process;
mod setup;
mod subtask;
