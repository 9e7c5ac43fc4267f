//! The real binary, in an empty world.
mod agent;
mod generate;
mod ledger;
mod apply;
mod policy;
mod process;
mod setup;
mod subtask;
mod sandbox;
