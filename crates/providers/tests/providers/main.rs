//! The registry through its public interface: over loopback HTTP, and on a paused clock.

mod budget;
mod dialects;
mod failures;
mod fallback;
mod local;
mod ranking;
mod recorded;
mod support;
