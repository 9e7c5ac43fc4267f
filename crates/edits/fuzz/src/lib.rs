//! What both fuzz targets check. An input is a file, a NUL byte, and a reply.

use depute_edits::{ChangeType, EditTarget, Mode, Options, apply, replace};

/// No input panics, a result's diff tells the truth, and `mode` keeps the BOM.
pub fn check(input: &[u8], mode: Mode, whole_file_mode: Mode) {
    let input = String::from_utf8_lossy(input);
    let (old, reply) =
        input.split_once('\0').map_or((None, &*input), |(old, reply)| (Some(old), reply));
    let path = ["a.py", "a.md", "Makefile", "a.go"][input.len() % 4];
    let target = EditTarget { path, old: old.map(str::as_bytes) };
    for mode in [mode, whole_file_mode] {
        match apply(mode, target, reply, &Options::default()) {
            Ok(edited) => {
                let unchanged = edited.diff.change_type == ChangeType::Unchanged;
                assert_eq!(unchanged, old == Some(&edited.text));
                assert_eq!(unchanged, edited.diff.unified.is_empty());
                let has_bom = |text: &str| text.starts_with('\u{feff}');
                assert!(mode == Mode::Write || !old.is_some_and(has_bom) || has_bom(&edited.text));
            }
            Err(refusal) => assert!(!refusal.to_string().is_empty()),
        }
    }
    if let Some((from, to)) = reply.split_once('=') {
        let _ = replace(target, from, to, from.len() % 2 == 0);
    }
}
