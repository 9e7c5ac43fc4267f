//! Trust only shrinks.

use depute_approval::{ApprovalMode, CommandPolicy, Decision};

use crate::{NONE, check, trusting};

fn narrowed(parent: &CommandPolicy, entries: &[&str]) -> Option<CommandPolicy> {
    parent.delegate(Some(&entries.iter().map(ToString::to_string).collect::<Vec<_>>())).ok()
}

#[test]
fn a_delegate_gets_the_trust_list_and_not_the_mode() {
    for &mode in ApprovalMode::ALL {
        let parent = CommandPolicy::new(mode, &["make"], NONE).unwrap();
        let child = parent.delegate(None).unwrap();
        assert!(child.judge("make").is_allowed());
        assert_eq!(child.judge("ls").decision, Decision::Deny);
        assert!(narrowed(&parent, &["ls"]).is_none());
    }
}

#[test]
fn a_longer_entry_narrows() {
    let parent = trusting(&["npm test", "git"]);
    let child = narrowed(&parent, &["npm test unit", "git log"]).unwrap();
    check(&child, &["npm test unit a", "git log | head"], &["npm test", "git diff"]);
    assert!(narrowed(&child, &["git"]).is_none());
    check(&narrowed(&parent, &[]).unwrap(), &["pwd"], &["npm test"]);
}

#[test]
fn no_entry_widens() {
    let parent = trusting(&["npm test", "git"]);
    for entry in [
        "npm",
        "npm test --prefix a",
        "git -c a=b",
        "git log --out",
        "cat",
        "cd",
        "A=1 git",
        "git; ls",
    ] {
        assert!(narrowed(&parent, &[entry]).is_none(), "{entry}");
    }
    // As entries these would lift the limits on free commands.
    let child = narrowed(&parent, &["echo", "cd a", "pwd"]).unwrap();
    check(&child, &["echo a", "cd a"], &["echo a/*", "cd a b", "pwd -P"]);
}
