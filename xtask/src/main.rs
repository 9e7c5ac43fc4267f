//! Development tasks for depute.

fn main() {}
