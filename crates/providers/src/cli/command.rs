//! A program of the user's own, which reads the prompt on stdin and writes the reply to stdout.

use std::io;

use depute_protocol::{Billing, FailureClass};

use super::reader::{Ended, Reader};
use super::{Cli, Launch};
use crate::{Failure, Reply};

pub(super) const CLI: Cli = Cli {
    id: "",
    name: "the command",
    program: "",
    opt_in: None,
    login: "log in to the program, or name its key's variable in `pass_env`",
    billing: |_| Billing::Metered,
    prepare,
    reader: || Box::new(Plain),
};

fn prepare(launch: &mut Launch) -> io::Result<()> {
    for arg in launch.settings.command.iter().flatten().skip(1) {
        launch.arg(arg.replace("{model}", launch.model));
    }
    launch.set("DEPUTE_MODEL", launch.model);
    if let Some(effort) = launch.effort {
        launch.set("DEPUTE_EFFORT", effort.to_string());
    }
    Ok(())
}

struct Plain;

impl Reader for Plain {
    fn reads_events(&self) -> bool {
        false
    }

    fn finish(&mut self, ended: &Ended) -> Result<Reply, Failure> {
        let text = str::from_utf8(ended.stdout)
            .map_err(|_| Failure::new(FailureClass::BadOutput, "the reply is not UTF-8"))?;
        if ended.code != 0 && ended.log.trim().is_empty() {
            return Err(Ended { log: text, ..*ended }.failure());
        }
        Ok(Reply::text(text, None))
    }
}
