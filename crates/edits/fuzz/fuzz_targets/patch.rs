#![no_main]

use depute_edits::Mode;

libfuzzer_sys::fuzz_target!(|input: &[u8]| depute_edits_fuzz::check(input, Mode::Patch, Mode::Rewrite));
