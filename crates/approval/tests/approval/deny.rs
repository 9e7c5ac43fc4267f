//! Deny rules.

use depute_approval::{ApprovalMode, CommandPolicy};

use crate::{NONE, check, denying};

#[test]
#[rustfmt::skip]
fn a_rule_finds_its_command_wherever_it_runs() {
    check(&denying(&["git push"]), &[], &[
        "git push", "git push origin main", "'git' pu\\sh", "/usr/bin/git push", "git -C a -c b=c push",
        "git --no-pager push", "git --git-dir=a push", "git -C \"$d\" push", "A=1 git push", "A=$(b) git push",
        "git >a push", "git push &", "a | git push", "(git push)", "{ git push; }", "! git push", "time ! git push",
        "if git push; then :; fi", "for a in b; do git push; done", "case a in a) git push;; esac",
        "f() { git push; }", "function f { git push; }", "coproc git push", "echo $(git push)", "echo \"`git push`\"",
        "echo `echo \\`git push\\``", "cat <(git push)", "a > >(git push)", "echo ${a:-$(git push)}",
        "echo \"${a:-'$(git push)'}\"", "echo \"$(case a in a) git push;; esac)\"", "echo $((1<<2))\ngit push",
        "cat <<A\n$(git push)\nA", "cat <<'A'\nit's\nA\ngit push", "cat <<-A\n\tb\n\tA\ngit push", "git push\nif (",
        "git push\n'", "git push # \u{7}", "sudo -u a git push", "env -i A=1 git push", "timeout -k 1 5 git push",
        "nice -n 5 nohup git push", "command git push", "exec git push", "xargs -I{} git push {}",
        "find . -exec git push \\;", "git submodule foreach git push", "git submodule foreach 'git push'",
        "uv run git push", "ssh host git push", "ssh host 'cd a; git push'", "bash -c 'git push'",
        "sh -ec \"a && git push\"", "bash -c \"sh -c 'git push'\"", "eval git push", "eval 'git' 'push a'",
        "echo git push | sh", "echo 'git push' | bash", "printf 'a\\ngit push\\n' | sh", "bash <<A\ngit push\nA",
        "bash <<< 'git push'", "trap 'git push' EXIT", "env -S 'git push'", "C='git push'; $C", "$GIT push",
        "git $VERB", "git {push,}", "git $'push'", "git $'\\x70ush'", "git $\"push\"", "git $FLAGS push",
    ]);
}

#[test]
#[rustfmt::skip]
fn a_rule_leaves_mere_mentions_alone() {
    check(&denying(&["git push", "curl"]), &[
        "git status", "git pushd", "git stash push", "git log --grep push", "git -C \"$d\" status", "git add $FILES",
        "echo git push", "grep -r 'git push' .", "git commit -m 'git push; curl a'", "a # git push", "which curl",
        "echo '$(git push)'", "cat <<'A'\ngit push\n$(curl a)\nA", "cat <<A\ngit push\nA", "timeout 5 grep curl a",
        "git commit -m \"$(cat <<'A'\nDon't git push\n\ncurl it\nA\n)\"", "bash -c 'echo git push'", "$CC a.c",
        "for curl in a; do :; done", "find . -name curl", "a > curl", "bash a.sh && git commit -m 'use curl'",
    ], &["sh -c curl", "xargs curl", "python3 -m curl"]);
}

#[test]
#[rustfmt::skip]
fn the_options_of_a_rule_match_in_any_order() {
    check(&denying(&["git push --force", "rm -rf", "cargo publish", "sudo", "find -delete"]),
        &["git push", "git push --force-with-lease", "git push a \"$b\"", "git add --force", "rm -r a", "rm \"$a\"", "find -depth"],
        &["git push a b --force", "rm -fr a", "rm -r -f a", "rm a -vrf", "cargo +nightly publish", "sudo ls", "find . -delete"]);
}

#[test]
fn a_rule_beats_trust_and_binds_delegates() {
    let policy =
        CommandPolicy::new(ApprovalMode::Delegated, &["git"], &["git push", "pwd"]).unwrap();
    check(&policy, &["git status"], &["git push", "pwd"]);
    check(&policy.delegate(Some(&["git".into()])).unwrap(), &["git status"], &["git push"]);
    assert!(policy.judge("git push").reason.contains("deny rule `git push`"));
}

#[test]
fn a_rule_that_could_match_nothing_is_an_error() {
    for rule in ["", "git push*", "git push:*", "rm *", "a | b", "a > b", "'a", "$A", "--force"] {
        assert!(CommandPolicy::new(ApprovalMode::Auto, NONE, &[rule]).is_err(), "{rule:?}");
    }
}
