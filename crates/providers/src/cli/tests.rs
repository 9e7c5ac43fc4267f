//! The readers, on recorded output.
