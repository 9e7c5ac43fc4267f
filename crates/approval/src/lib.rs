//! Decide whether an AI agent may run a shell command or touch a path.
