//! Confined processes, atomic workspace writes, search and isolated copies for AI agents.
