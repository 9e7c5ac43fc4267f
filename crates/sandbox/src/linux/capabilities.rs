//! Takes root's powers away from a command.

use std::io;

use depute_protocol::SandboxLevel;
use nix::errno::Errno;
use nix::unistd::geteuid;

const VERSION_3: u32 = 0x2008_0522;
const CHOWN: u32 = 1 << 0;
const DAC_OVERRIDE: u32 = 1 << 1;
const FOWNER: u32 = 1 << 3;

#[repr(C)]
#[derive(Clone, Copy, Default)]
struct Sets {
    effective: u32,
    permitted: u32,
    inheritable: u32,
}

/// Root keeps what it needs to work in a workspace that another user owns, as is usual in a
/// container. Neither read-only mounts nor Landlock yield to those, and `no_new_privs` stops a
/// program from regaining the rest.
pub(super) fn drop_for(level: SandboxLevel) -> io::Result<()> {
    let kept = match level {
        SandboxLevel::None => return Ok(()),
        _ if !geteuid().is_root() => 0,
        SandboxLevel::Reduced => DAC_OVERRIDE,
        SandboxLevel::Full => CHOWN | DAC_OVERRIDE | FOWNER,
    };
    let mut sets = [Sets::default(); 2];
    call(libc::SYS_capget, &mut sets)?;
    let kept = kept & sets[0].permitted;
    let low = Sets { effective: kept, permitted: kept, inheritable: 0 };
    call(libc::SYS_capset, &mut [low, Sets::default()])
}

fn call(number: libc::c_long, sets: &mut [Sets; 2]) -> io::Result<()> {
    let mut header = [VERSION_3, 0];
    #[expect(unsafe_code)]
    // SAFETY: version 3 of `capget` and `capset` takes this header and two sets.
    let result = unsafe { libc::syscall(number, header.as_mut_ptr(), sets.as_mut_ptr()) };
    Errno::result(result)?;
    Ok(())
}
