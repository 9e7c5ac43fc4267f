//! `grep` and `glob`

use std::fmt::Write;
use std::path::Path;

use depute_protocol::{Access, Found, GrepQuery, ToolSpec};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{Output, Tool, Toolbox};
use crate::Failure;
use crate::agent::counted;
use crate::checked_path::{CheckedPath, shown};

const MAX_MATCHES: usize = 100;
const MAX_FILES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GrepArguments {
    pattern: String,
    path: Option<String>,
    /// Only these files, such as *.ts
    glob: Option<String>,
    #[serde(default)]
    ignore_case: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct GlobArguments {
    pattern: String,
    path: Option<String>,
}

pub(super) fn grep_spec() -> ToolSpec {
    Tool::Grep.spec::<GrepArguments>("Search files for a regular expression. Skips ignored files.")
}

pub(super) fn glob_spec() -> ToolSpec {
    Tool::Glob.spec::<GlobArguments>("List files that match a glob, such as src/**/*.ts.")
}

impl Toolbox {
    pub(super) fn grep(&mut self, arguments: GrepArguments) -> Result<Output, Failure> {
        let GrepArguments { pattern, path, glob, ignore_case } = arguments;
        let path = self.search_base(path)?.real().to_owned();
        let glob = glob.filter(|glob| !glob.is_empty());
        let query = GrepQuery { pattern, path, glob, ignore_case, limit: MAX_MATCHES };
        let found = self.place.files.grep(&query, &|path| self.may_show(path))?;
        self.searches += 1;
        let (mut text, mut file) = (String::new(), None);
        for hit in &found.items {
            // A path is named once, however many of its lines match.
            if file.replace(&hit.path) != Some(&hit.path) {
                let _ = writeln!(text, "{}", shown(self.place.files.root(), &hit.path));
            }
            let _ = writeln!(text, "{}:{}", hit.line, hit.text.trim_end());
        }
        Ok(listing(text, &found, "match", "matches"))
    }

    pub(super) fn glob(&mut self, arguments: GlobArguments) -> Result<Output, Failure> {
        let output = self.files_matching(&self.search_base(arguments.path)?, &arguments.pattern)?;
        self.searches += 1;
        Ok(output)
    }

    pub(super) fn files_matching(
        &self,
        base: &CheckedPath,
        pattern: &str,
    ) -> Result<Output, Failure> {
        let files = &self.place.files;
        let found = files.glob(base.real(), pattern, MAX_FILES, &|path| self.may_show(path))?;
        let text = found.items.iter().map(|path| shown(files.root(), path) + "\n").collect();
        Ok(listing(text, &found, "file", "files"))
    }

    fn search_base(&self, path: Option<String>) -> Result<CheckedPath, Failure> {
        self.check(path.as_deref().filter(|path| !path.is_empty()).unwrap_or("."), Access::Read)
    }

    fn may_show(&self, path: &Path) -> bool {
        self.policy.judge_path(path, Access::Read).is_allowed()
    }
}

fn listing<T>(mut text: String, found: &Found<T>, one: &str, many: &str) -> Output {
    let (listed, total) = (found.items.len(), found.total);
    if total == 0 {
        text = format!("no {many}");
    } else if listed < total {
        let _ = write!(text, "[{listed} of {total} {many}; narrow the search for the rest]");
    }
    Output::new(text, counted(total, one, many))
}
