//! depute's record of tasks, spend and undo, in SQLite.
