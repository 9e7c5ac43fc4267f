//! Tells, from its words alone, whether a line of output reports a failure.

/// What a line seems to report, strongest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sign {
    /// A test runner's verdict, a failed assertion or a crash.
    Failure,
    /// A compiler's error or an exception.
    Error,
    /// A word that may mean trouble.
    Mention,
}

/// How test runners start the line of a test that failed, and pytest the lines that say why.
const FAILING_STARTS: [&str; 10] =
    ["not ok ", "✗", "✘", "✕", "✖", "×", "●", "❌", "(fail)", "E   "];

/// How they start the line of one that passed, or is about to run. Its name may hold any word.
const PASSING_STARTS: [&str; 12] = [
    "ok ",
    "✓",
    "✔",
    "√",
    "PASS",
    "--- PASS",
    "(pass)",
    "=== RUN",
    "# Subtest:",
    "[       OK ]",
    "[ RUN      ]",
    "Compiling ",
];

const ERROR_PHRASES: [&str; 6] = [
    "undefined reference",
    "command not found",
    "No such file or directory",
    "Permission denied",
    "Segmentation fault",
    ": *** ",
];

pub(super) fn sign(line: &str) -> Option<Sign> {
    let line = line.trim();
    if FAILING_STARTS.iter().any(|start| line.starts_with(start)) {
        return Some(Sign::Failure);
    }
    if is_passing(line) {
        return None;
    }
    let mut strongest = None;
    let mut previous = "";
    let mut rest = line;
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || *byte == b'_';
    while let Some(start) = rest.as_bytes().iter().position(is_word) {
        let length = rest.as_bytes()[start..].iter().take_while(|byte| is_word(byte)).count();
        let word = &rest[start..start + length];
        rest = &rest[start + length..];
        // "0 failed", "no errors" and "failures: 0" are good news.
        let is_none = || {
            matches!(previous, "0" | "no" | "No")
                || (rest.trim_start_matches([':', '=', ' ']).strip_prefix('0')).is_some_and(
                    |after| after.is_empty() || after.starts_with([',', ';', ' ', ')']),
                )
        };
        if let Some(sign) = word_sign(word, previous.is_empty(), rest).filter(|_| !is_none()) {
            strongest = Some(strongest.map_or(sign, |other: Sign| other.min(sign)));
        }
        previous = word;
    }
    let is_error =
        || ERROR_PHRASES.iter().any(|phrase| line.contains(phrase)) || is_diagnostic(line);
    match strongest {
        None | Some(Sign::Mention) if is_error() => Some(Sign::Error),
        strongest => strongest,
    }
}

fn is_passing(line: &str) -> bool {
    PASSING_STARTS.iter().any(|start| line.starts_with(start))
        || line.ends_with(" ok")
        || line.contains(" PASSED")
}

/// Whether a line is no part of the failure before it: another test, a warning or a heading.
pub(super) fn changes_subject(line: &str) -> bool {
    let line = line.trim();
    let is_heading = line.starts_with("----") && line.ends_with("----") && line.contains(' ');
    is_passing(line) || line.starts_with("warning") || is_heading
}

fn word_sign(word: &str, is_first: bool, after: &str) -> Option<Sign> {
    let is_label = after.starts_with([':', '[', '!']) && !after.starts_with("::");
    Some(match word {
        "FAIL" | "FAILED" | "FAILURE" | "FAILURES" | "AssertionError" | "panicked" => Sign::Failure,
        "Failed" | "Failure" | "panic" | "assertion" | "Assertion" if is_first || is_label => {
            Sign::Failure
        }
        "ERROR" | "ERR" | "FATAL" | "Traceback" | "SIGSEGV" | "SIGABRT" => Sign::Error,
        "error" | "Error" | "fatal" | "Fatal" if is_first || is_label => Sign::Error,
        // As tsc and C# put it, "error TS2322:", and eslint, in a column of its own.
        "error" if after.starts_with("  ") || has_code(after) => Sign::Error,
        _ if is_label && (word.ends_with("Error") || word.ends_with("Exception")) => Sign::Error,
        "Exception" if is_first => Sign::Error,
        "error" | "Error" | "errors" | "fail" | "failed" | "Failed" | "failing" | "failure"
        | "failures" | "fatal" | "panic" | "exception" | "Expected" | "expected" | "Aborted"
        | "Killed" | "denied" | "timeout" => Sign::Mention,
        _ => return None,
    })
}

fn has_code(after: &str) -> bool {
    let code = after.strip_prefix(' ').and_then(|rest| rest.split_once(':')).unwrap_or_default().0;
    code.ends_with(|c: char| c.is_ascii_digit())
        && code.bytes().all(|byte| byte.is_ascii_alphanumeric())
}

/// Whether a line is `file.ext:line:column: message`, which from Go or a linter is an error.
fn is_diagnostic(line: &str) -> bool {
    let Some((place, message)) = line.split_once(": ") else { return false };
    let mut parts = place.rsplitn(3, ':');
    let is_number = |part: &str| part.parse::<u32>().is_ok();
    parts.by_ref().take(2).all(is_number)
        && parts.next().is_some_and(|file| file.contains('.') && !file.contains(' '))
        && !["warning", "note", "info", "help"].iter().any(|mild| message.starts_with(mild))
}
