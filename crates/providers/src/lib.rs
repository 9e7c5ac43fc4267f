//! Find AI CLIs and model APIs, rank them by cost, call them and fall back.
