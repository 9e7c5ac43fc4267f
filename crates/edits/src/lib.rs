//! Apply a language model's reply to a file's text, or refuse with a reason it can act on.
