//! Times one edit, without a process's start-up. `cargo xtask bench edits` runs it.
//!
//! Arguments: a file, and a reply made of blocks. Prints the best time in seconds.

use std::error::Error;
use std::hint::black_box;
use std::time::Instant;

use depute_edits::{EditSettings, EditTarget, Mode, Options};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, file, reply] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: timing FILE REPLY".into());
    };
    let (old, reply) = (std::fs::read(file)?, std::fs::read_to_string(reply)?);
    let target = EditTarget { path: file, old: Some(&old) };
    let settings = EditSettings { blocks_max_bytes: usize::MAX, ..EditSettings::default() };
    let options = Options { settings, ..Options::default() };
    let time = |_| {
        let start = Instant::now();
        let result = depute_edits::apply(Mode::Blocks, target, &reply, &options);
        black_box(result.map_err(|refusal| refusal.to_string())).ok();
        start.elapsed()
    };
    println!("{}", (0..50).map(time).min().unwrap_or_default().as_secs_f64());
    Ok(())
}
