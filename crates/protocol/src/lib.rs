//! Plain data shared by the depute crates.
