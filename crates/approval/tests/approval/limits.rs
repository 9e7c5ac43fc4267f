//! Size and nesting. A parse that recursed without limit or backtracked would crash or hang here.

use depute_approval::{ApprovalMode, CommandPolicy, MAX_COMMAND_BYTES, MAX_NESTING};

use crate::denying;

#[test]
fn a_line_over_the_size_limit_is_denied_in_every_mode() {
    for &mode in ApprovalMode::ALL {
        let policy = CommandPolicy::new(mode, &["make"], &["rm"]).unwrap();
        let longest = format!("make {}", "a".repeat(MAX_COMMAND_BYTES - 5));
        assert!(policy.judge(&longest).is_allowed());
        assert!(policy.judge(&format!("{longest}a")).reason.contains("128 KiB"));
    }
}

#[test]
fn nesting_is_denied_past_the_limit() {
    let nests = [
        ("( ", " )"),
        ("a $(", ")"),
        ("a \"${b:-", "}\""),
        ("{ ", "; }"),
        ("if ", "; then a; fi"),
        ("a <(", ")"),
    ];
    for (open, close) in nests {
        let judge =
            |depth| denying(&[]).judge(&format!("{}a{}", open.repeat(depth), close.repeat(depth)));
        assert!(judge(MAX_NESTING).is_allowed(), "{open}");
        assert!(judge(MAX_NESTING + 1).reason.contains("nests too deeply"), "{open}");
        let side_by_side = format!("{open}a{close}; ").repeat(100);
        assert!(denying(&[]).judge(&side_by_side).is_allowed(), "{open}");
    }
}

#[test]
fn long_repetitive_lines_get_a_verdict_on_a_small_stack() {
    let units = [
        "(",
        "$(",
        "${",
        "$((",
        "$[",
        "`",
        "\"$(",
        "a[",
        "a/[",
        "{ ",
        "case ",
        "[[ ( ",
        "! ",
        "<<a\n",
        "<<a ",
        "\\\n",
        "time ",
        "env ",
        "eval ",
        "sudo git ",
        "-a git ",
        "sh 'sh' ",
        "a|",
        "a&&",
        "a;",
        "a ",
        "''",
        "'$(' ",
        "CI=1 ",
        "\\$'\\' '$(' ",
        "2>&1 ",
        "~9",
        "9",
    ];
    let judge_all = move || {
        let policy = CommandPolicy::new(ApprovalMode::Delegated, &["a"], &["git push -f"]).unwrap();
        for (start, unit) in
            ["", "a "].into_iter().flat_map(|start| units.map(|unit| (start, unit)))
        {
            let line = format!("{start}{}a", unit.repeat(16_000 / unit.len()));
            assert!(policy.judge(&line).reason.len() < 1000, "{unit}");
        }
    };
    std::thread::Builder::new().stack_size(256 * 1024).spawn(judge_all).unwrap().join().unwrap();
}

#[test]
fn documents_within_documents_are_not_reread_without_end() {
    let nest = |inner, level| format!("sh <<E{level}\n$({inner}\n)\nE{level}");
    let line = (0..15).fold("a ".repeat(10_000), nest);
    assert!(denying(&["git push"]).judge(&line).reason.contains("nests too deeply"));
}

#[test]
fn another_language_in_a_document_is_not_nesting() {
    let line = |last| format!("source a; python3 <<'E'\n{}{last}\nE", "if a: b(\n".repeat(100));
    assert!(denying(&["git push"]).judge(&line("")).is_allowed());
    assert!(denying(&["git push"]).judge(&line("git push")).reason.contains("deny rule"));
}
