//! Fills the `Editor` port.

use std::sync::Arc;

use depute_agent_core::ports::{EditRefusal, Editor, RefusalKind};
use depute_edits::{EditSettings, Options, Refusal};
use depute_protocol::{Diff, EditTarget, Edited, Mode};

use crate::context::Context;

pub fn connect(context: &Context) -> anyhow::Result<Arc<dyn Editor>> {
    Ok(Arc::new(Engines(context.config.edits.clone())))
}

struct Engines(EditSettings);

impl Editor for Engines {
    fn choose_mode(
        &self,
        asked: Option<Mode>,
        target: EditTarget<'_>,
    ) -> Result<Mode, EditRefusal> {
        self.0.choose_mode(asked, target).map_err(classify)
    }

    fn instructions(&self, mode: Mode, target: EditTarget<'_>) -> Result<String, EditRefusal> {
        depute_edits::instructions(mode, target).map_err(classify)
    }

    fn apply(
        &self,
        mode: Mode,
        target: EditTarget<'_>,
        reply: &str,
        allow_shrink: bool,
    ) -> Result<Edited, EditRefusal> {
        let options = Options { settings: self.0.clone(), allow_shrink };
        depute_edits::apply(mode, target, reply, &options).map_err(classify)
    }

    fn replace(
        &self,
        target: EditTarget<'_>,
        old: &str,
        new: &str,
        all: bool,
    ) -> Result<Edited, EditRefusal> {
        depute_edits::replace(target, old, new, all).map_err(classify)
    }

    fn overwrite(&self, target: EditTarget<'_>, content: &str) -> Result<Edited, EditRefusal> {
        depute_edits::overwrite(target, content).map_err(classify)
    }

    fn diff(&self, target: EditTarget<'_>, new: Option<&[u8]>) -> Diff {
        depute_edits::diff(target, new)
    }

    fn merge(&self, base: &[u8], ours: &[u8], theirs: &[u8]) -> Option<Vec<u8>> {
        depute_edits::merge(base, ours, theirs)
    }

    fn fence(&self, text: &str) -> String {
        depute_edits::fence(text)
    }
}

fn classify(refusal: Refusal) -> EditRefusal {
    let kind = match refusal {
        Refusal::FileTooLarge { .. } => RefusalKind::FileTooLarge,
        Refusal::NotText { .. } | Refusal::BareReturns { .. } | Refusal::NoFile { .. } => {
            RefusalKind::UnusableFile
        }
        Refusal::Empty | Refusal::CutOff(_) | Refusal::Declined(_) => RefusalKind::NoAnswer,
        Refusal::ReplyTooLarge | Refusal::Malformed(_) | Refusal::Placeholder(_) => {
            RefusalKind::Malformed
        }
        Refusal::NoMatch(_) => RefusalKind::NoMatch,
        Refusal::Shrunk { .. } => RefusalKind::Shrunk,
    };
    EditRefusal { kind, message: refusal.to_string() }
}
