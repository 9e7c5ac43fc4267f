//! Guesses, in any language, where strings and comments of several lines are.

/// What starts a comment or string of several lines.
const QUOTING: &[&str] =
    &["\"\"\"", "'''", "/*", "#!", "<!--", "=begin", "=pod", "=head", "{-", "(*", "--[[", "#="];

pub(super) fn opens_quote(line: &str) -> bool {
    QUOTING.iter().any(|start| line.trim_start().starts_with(start)) || line.contains("\"\"\"")
}

/// Whether `code` seems to end inside a string or comment of several lines.
pub(super) fn is_inside_quote(code: &str) -> bool {
    let count = |token: &str| code.matches(token).count();
    ["\"\"\"", "'''", "\"", "`"].iter().any(|quote| count(quote) % 2 == 1)
        || [
            ("/*", "*/"),
            ("<!--", "-->"),
            ("{-", "-}"),
            ("(*", "*)"),
            ("[[", "]]"),
            ("=begin", "=end"),
        ]
        .iter()
        .any(|(open, close)| code.rfind(open) > code.rfind(close))
        || code.contains("<<")
}
