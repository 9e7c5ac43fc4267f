//! Finds the file in a whole-file reply.
//!
//! The hard part is that a fence may be wrapping or content. The text before the first fence
//! decides which; nesting decides where a wrapping fence ends.

use super::chat;
use super::fence::{Fence, unclosed};
use crate::Refusal;
use crate::engine::Source;
use crate::file_type::{path_line, same_file};
use crate::text::{BOM, excerpt, is_blank};

/// What starts a comment or string of several lines.
const QUOTING: &[&str] =
    &["\"\"\"", "'''", "/*", "#!", "<!--", "=begin", "=pod", "=head", "{-", "(*", "--[[", "#="];
/// Words that introduce a fence as a demonstration.
const DEMONSTRATING: &[&str] = &[
    "usage", "use ", "used ", "using", "example", "run", "test", "call", "output", "print",
    "install", "try",
];

pub(crate) struct Content<'a> {
    pub text: &'a str,
    pub fenced: bool,
}

/// A fence line and the bytes that it takes up.
#[derive(Clone, Copy)]
struct Mark<'a> {
    fence: Fence<'a>,
    start: usize,
    end: usize,
}

struct Block<'a> {
    /// The text between the last block and this one.
    lead: &'a str,
    fence: Fence<'a>,
    body: &'a str,
}

pub(crate) fn file<'a>(reply: &'a str, source: &Source<'_>) -> Result<Content<'a>, Refusal> {
    let text = reply.strip_prefix(BOM).unwrap_or(reply);
    let mut marks = Vec::new();
    let mut start = 0;
    for line in text.split_inclusive('\n') {
        let end = start + line.len();
        marks.extend(Fence::parse(line).map(|fence| Mark { fence, start, end }));
        start = end;
    }
    if marks.is_empty() || !is_wrapped(text, &marks, source)? {
        check_bare(text, source)?;
        return Ok(Content { text: reply, fenced: false });
    }
    let blocks = split(text, &marks, source)?;
    if let Some(line) = filled(blocks[0].lead).next().filter(|line| chat::refuses(line)) {
        return Err(Refusal::Declined(excerpt(line)));
    }
    let body = choose(&blocks, source)?;
    // An empty fence is how to ask for an empty file, but it never wipes one out.
    if is_blank(body)
        && !(source.document.is_blank() && source.target.path.ends_with("__init__.py"))
    {
        return Err(Refusal::Empty);
    }
    let first = filled(body).next().unwrap_or_default();
    if let Some(refusal) = chat::declined(body).filter(|_| {
        chat::refuses(first) && !source.has_line(first)
            || source.file_type.is_code() && chat::is_sentence(first)
    }) {
        return Err(refusal);
    }
    Ok(Content { text: body, fenced: true })
}

fn filled(text: &str) -> impl DoubleEndedIterator<Item = &str> + Clone {
    text.lines().filter(|line| !is_blank(line))
}

fn one_fence_wanted(why: &str) -> Refusal {
    Refusal::Malformed(format!("{why}. Send the whole file in one code block, and no other code."))
}

/// With no fence, nothing shows where chat ends, so a reply that has any is not used.
fn check_bare(text: &str, source: &Source<'_>) -> Result<(), Refusal> {
    let first = filled(text).next().unwrap_or_default();
    if matches!(text.trim(), "`" | "``") {
        return Err(unclosed());
    }
    let is_new = !source.has_line(first);
    if let Some(refusal) = chat::declined(text).filter(|_| is_new) {
        return Err(refusal);
    }
    let is_code = source.file_type.is_code();
    let talks = is_code && is_new && chat::is_sentence(first) && first.split(' ').count() > 2;
    let only_talks = filled(text).all(|line| chat::is_sentence(line) && !source.has_line(line));
    if only_talks && (talks || filled(text).count() <= 3 && chat::asks_back(text)) {
        return Err(Refusal::Declined(excerpt(first)));
    }
    let mut last_lines = text.trim_end().lines().rev();
    let signs_off = last_lines.next().is_some_and(|line| chat::is_sign_off(line, source))
        && last_lines.next().is_some_and(is_blank);
    let leads_in = chat::is_lead_in(first, source) && (is_code || first.trim_end().ends_with(':'));
    if talks || leads_in || signs_off {
        return Err(one_fence_wanted("The reply mixes remarks with the file"));
    }
    Ok(())
}

/// Whether the first fence wraps the file, as opposed to being part of it.
fn is_wrapped(text: &str, marks: &[Mark<'_>], source: &Source<'_>) -> Result<bool, Refusal> {
    let lead = &text[..marks[0].start];
    if filled(lead).next().is_some_and(|first| source.has_line(first) && !names_file(first, source))
    {
        return Ok(false);
    }
    if source.file_type.is_code() {
        wraps_code(lead, marks[0].fence, source)
    } else {
        Ok(wraps_prose(text, marks, source))
    }
}

fn names_file(line: &str, source: &Source<'_>) -> bool {
    same_file(
        path_line(line).unwrap_or(line.trim_matches([' ', '*', '`', ':'])),
        source.target.path,
    )
}

/// In code, a fence can only be inside a string or comment, which `lead` must have opened.
fn wraps_code(lead: &str, fence: Fence<'_>, source: &Source<'_>) -> Result<bool, Refusal> {
    let opens_quote = |line: &str| {
        QUOTING.iter().any(|start| line.trim_start().starts_with(start)) || line.contains("\"\"\"")
    };
    let is_code = |line: &str| {
        let outside_spans = line.split('`').step_by(2);
        outside_spans.clone().any(|part| part.contains(['=', '{', ';', '<']))
            || line.starts_with([' ', '\t'])
    };
    let Some(first) = filled(lead).next() else { return Ok(true) };
    let talks = chat::is_sentence(first) || chat::is_lead_in(first, source);
    if !filled(lead).any(|line| opens_quote(line) || !talks && is_code(line)) {
        return Ok(!(fence.indent > 0 && lead.trim_end().ends_with(['|', '>', '-'])));
    }
    if !talks && (fence.indent > 0 || filled(lead).any(opens_quote) || is_inside_quote(lead)) {
        return Ok(false);
    }
    Err(one_fence_wanted("The reply has code both outside and inside a fence"))
}

/// A document may have a fence anywhere, even on its first line, so wrapping needs evidence.
fn wraps_prose(text: &str, marks: &[Mark<'_>], source: &Source<'_>) -> bool {
    let Mark { fence, start, end } = marks[0];
    let file_type = &source.file_type;
    let mut lead = filled(&text[..start]);
    let is_markdown = file_type.has_tag("md");
    let is_plain = fence.info.is_empty() || fence.tag().starts_with("text");
    let first_inside = filled(&text[end..]).next().unwrap_or_default();
    let first_old = source.document.lines.iter().map(|line| line.text).find(|line| !is_blank(line));
    let holds_the_start = first_old == Some(first_inside)
        || is_markdown && is_plain && first_inside.starts_with("# ");
    let claims_file = file_type.has_tag(fence.tag()) || holds_the_start;

    if lead.clone().next().is_some() {
        let is_chat = |line: &str| names_file(line, source) || chat::is_sentence(line);
        let short = lead.clone().count() <= 3 && lead.clone().all(is_chat);
        let announced = lead.any(|line| {
            names_file(line, source) && !line.starts_with("# ") || chat::is_lead_in(line, source)
        });
        let is_underline = fence.info.is_empty() && fence.length > 4;
        let has_own_fences = is_markdown || file_type.has_tag("rst") || is_underline;
        return short && (announced || claims_file || !has_own_fences);
    }
    if claims_file || !is_markdown {
        return true;
    }
    if first_old == Some(text[start..end].trim_end()) && Fence::parse(first_inside).is_none() {
        return false;
    }
    closing(text, marks, source).is_none_or(|at| {
        let after = &text[marks[at].end..];
        let only_chat_follows =
            filled(after).all(|line| chat::is_sentence(line) && !source.has_line(line));
        only_chat_follows && (is_plain || fence.length > 3 || is_blank(after))
    })
}

/// Splits a wrapped reply into its outer blocks. There is at least one.
fn split<'a>(
    text: &'a str,
    mut marks: &[Mark<'a>],
    source: &Source<'_>,
) -> Result<Vec<Block<'a>>, Refusal> {
    let mut blocks = Vec::new();
    let mut at = 0;
    while let Some(open) = marks.first() {
        let close = closing(text, marks, source).ok_or_else(unclosed)?;
        let body = &text[open.end..marks[close].start];
        blocks.push(Block { lead: &text[at..open.start], fence: open.fence, body });
        at = marks[close].end;
        marks = &marks[close + 1..];
    }
    // What looked like the end may open an inner block in which the reply was cut.
    let rest = &text[at..];
    let follows_directly =
        rest.lines().next().is_some_and(|line| !is_blank(line) && !chat::is_sentence(line));
    let last_body = blocks.last().map_or("", |block| block.body);
    if follows_directly && (!source.file_type.is_code() || is_inside_quote(last_body)) {
        return Err(unclosed());
    }
    Ok(blocks)
}

/// Which of `marks` closes the first. Models nest fences of one length, which Markdown forbids.
fn closing(text: &str, marks: &[Mark<'_>], source: &Source<'_>) -> Option<usize> {
    let outer = marks[0];
    let mut rivals =
        (1..marks.len()).filter(|&at| outer.fence.is_matched_by(&marks[at].fence)).peekable();
    while let Some(at) = rivals.next() {
        let mark = marks[at];
        if mark.fence.info.is_empty() {
            let Some(next) = rivals.peek().map(|&next| marks[next]) else { return Some(at) };
            if mark.fence.length == outer.fence.length {
                let between = &text[mark.end..next.start];
                let introduces =
                    filled(between).next_back().is_none_or(|line| line.trim_end().ends_with(':'))
                        && (between.starts_with(['\n', '\r'])
                            || filled(between).all(chat::is_sentence));
                let in_code = source.file_type.is_code()
                    && at < 64
                    && !is_inside_quote(&text[outer.end..mark.start]);
                if !next.fence.info.is_empty() || introduces || in_code {
                    return Some(at);
                }
            }
        }
        rivals.find(|&inner| mark.fence.is_closed_by(&marks[inner].fence))?;
    }
    None
}

/// Whether `code` seems to end inside a string or comment of several lines.
fn is_inside_quote(code: &str) -> bool {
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

/// The block that is the file. The others must be in another language or be demonstrations.
fn choose<'a>(blocks: &[Block<'a>], source: &Source<'_>) -> Result<&'a str, Refusal> {
    let file_type = &source.file_type;
    let named = |block: &Block<'_>| {
        filled(block.lead)
            .next_back()
            .and_then(path_line)
            .map(|path| same_file(path, source.target.path))
    };
    let mut candidates: Vec<&Block<'a>> = blocks
        .iter()
        .filter(|block| !file_type.rejects_tag(block.fence.tag()) && named(block) != Some(false))
        .collect();
    if candidates.iter().any(|block| file_type.has_tag(block.fence.tag())) {
        candidates
            .retain(|block| file_type.has_tag(block.fence.tag()) || block.fence.info.is_empty());
    }
    let demonstrates = |block: &&Block<'_>| {
        let lead = filled(block.lead).next_back().unwrap_or_default().to_lowercase();
        let is_revision = ["updated", "corrected", "fixed", "final", "complete", "full", "version"]
            .iter()
            .any(|word| lead.contains(word));
        !is_revision && DEMONSTRATING.iter().any(|word| lead.contains(word))
    };
    match candidates[..] {
        [] => Err(one_fence_wanted(&format!("No code block holds {}", source.target.path))),
        [first, ref rest @ ..] if rest.iter().all(demonstrates) => Ok(first.body),
        _ => Err(one_fence_wanted("The reply has several code blocks that could be the file")),
    }
}
