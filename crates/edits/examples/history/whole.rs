//! Whole-file replies.

use depute_edits::Mode;
use fastrand::Rng;

use crate::change::Change;
use crate::{Case, Expect, partial};

pub const REFUSALS: [&str; 3] = [
    "I'm sorry, but I can't help with that request.\n",
    "I need to see the current file before I can change it. Could you paste its contents?\n",
    "Which of the two behaviours should stay? Please tell me, and I will make the change.\n",
];
pub const THOUGHT: &str = "<think>\nA first try:\n```\nx = 0\n```\nNo, that is wrong.\n</think>\n";
pub const NOTES: [&str; 5] = [
    "// ... existing code ...",
    "# ... rest of the function unchanged ...",
    "// rest of the code remains the same",
    "/* existing checks here */",
    "<!-- other sections unchanged -->",
];

/// `text` up to a random character in the second half.
pub fn cut(text: &str, random: &mut Rng) -> String {
    text[..text.floor_char_boundary(random.usize(text.len() / 2..text.len()))].to_owned()
}

pub fn cases(change: &Change, random: &mut Rng) -> Vec<Case> {
    let Change { path, before, after, .. } = change;
    let tag = path.rsplit(['/', '.']).next().unwrap_or_default();
    let fenced = |text: &str| format!("```{tag}\n{text}```\n");
    let file = fenced(after);
    let (applied, either, refused) = (Expect::Applied, Expect::Either, Expect::Refused);
    let mut replies = vec![
        ("clean", after.clone(), applied),
        ("fence", file.clone(), applied),
        ("long-fence", depute_edits::fence(after) + "\n", applied),
        ("tilde-fence", format!("~~~{tag}\n{after}~~~\n"), applied),
        ("named-fence", format!("{path}\n```\n{after}```\n"), applied),
        (
            "fence-prose",
            format!("Here is the file:\n\n{file}\nTell me if you want tests.\n"),
            applied,
        ),
        (
            "usage-fence",
            format!("The updated file:\n\n{file}\nRun it with:\n\n```sh\nmake\n```\n"),
            either,
        ),
        ("bare-prose", format!("Sure! Here is the file:\n\n{after}"), either),
        ("think", format!("{THOUGHT}{file}"), applied),
        ("think-unopened", format!("Keep it small.\n</think>\n{file}"), applied),
        ("chat-refusal", REFUSALS[random.usize(..REFUSALS.len())].to_owned(), refused),
    ];
    // A cut right after an inner fence leaves a reply that is complete to all appearances.
    let start = cut(after, random);
    if !start.trim_end().ends_with("```") {
        replies.push(("truncated", format!("```{tag}\n{start}"), refused));
    }
    let mut cases = Vec::new();
    let mut add = |mode, kind, before: Option<&str>, reply: &str, after: &str, expect| {
        let (before, reply, after) =
            (before.map(str::to_owned), reply.to_owned(), after.to_owned());
        cases.push(Case { kind, mode, before, reply, after, expect });
    };
    for (kind, reply, expect) in &replies {
        add(Mode::Write, *kind, None, reply, after, *expect);
    }
    if after.len() * 2 < before.len() + 400 {
        return cases;
    }
    let numbered: String =
        after.lines().zip(1..).map(|(line, number)| format!("{number} | {line}\n")).collect();
    replies.push(("line-numbers", numbered, either));
    replies.push(("wrong-format", partial::patch(path, &change.hunks), either));
    let lines: Vec<&str> = after.split_inclusive('\n').collect();
    let third = lines[..lines.len() / 3].concat();
    if third.len() * 2 < before.len() {
        replies.push(("too-short", fenced(&third), refused));
    }
    let start = random.usize(..lines.len());
    let old_code = |line: &&str| line.contains(char::is_alphabetic) && before.contains(*line);
    if lines.get(start..start + 4).is_some_and(|lines| lines.iter().all(old_code)) {
        let note = NOTES[random.usize(..NOTES.len())];
        let text = format!("{}{note}\n{}", lines[..start].concat(), lines[start + 4..].concat());
        replies.push(("placeholder", fenced(&text), refused));
    }
    for (kind, reply, expect) in &replies {
        add(Mode::Rewrite, *kind, Some(before), reply, after, *expect);
    }
    let crlf = |text: &str| text.replace('\n', "\r\n");
    add(Mode::Rewrite, "crlf", Some(&crlf(before)), &file, &crlf(after), applied);
    add(
        Mode::Rewrite,
        "bom",
        Some(&format!("\u{feff}{before}")),
        after,
        &format!("\u{feff}{after}"),
        applied,
    );
    cases
}
