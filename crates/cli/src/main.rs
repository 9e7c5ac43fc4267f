//! Hand coding work to cheaper or narrower AI agents, and prove the result.

fn main() {}
