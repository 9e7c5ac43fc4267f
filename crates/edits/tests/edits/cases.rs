//! Small, model-labelled cases of each kind of slip. `after: null` must be refused.

use depute_edits::Mode;

#[derive(serde::Deserialize)]
struct Case {
    id: String,
    mode: Mode,
    path: String,
    before: Option<String>,
    reply: String,
    after: Option<String>,
    #[serde(default)]
    may_refuse: bool,
}

#[test]
fn every_case_is_right() {
    for line in include_str!("cases.jsonl").lines() {
        let case: Case = serde_json::from_str(line).unwrap();
        match crate::apply(case.mode, &case.path, case.before.as_deref(), &case.reply) {
            Ok(text) => assert_eq!(Some(text), case.after, "{}", case.id),
            Err(why) => assert!(case.after.is_none() || case.may_refuse, "{}: {why}", case.id),
        }
    }
}
