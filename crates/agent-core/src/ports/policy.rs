use std::path::Path;
use std::sync::Arc;

use depute_protocol::{Access, Verdict};

/// What one agent may run, read and write.
pub trait Policy: Send + Sync {
    /// Judges a shell command line.
    fn judge_command(&self, command: &str) -> Verdict;

    /// Judges a real path.
    fn judge_path(&self, path: &Path, access: Access) -> Verdict;

    /// The trust list, to show to a model.
    fn trust_list(&self) -> Vec<String>;

    /// The policy of a delegate: it never asks, cannot change other tools' config, and trusts
    /// `narrow`, or else what this policy does. Fails, with the reason, if `narrow` would widen it.
    fn delegate(&self, narrow: Option<&[String]>) -> Result<Arc<dyn Policy>, String>;
}
