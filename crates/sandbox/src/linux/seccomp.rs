//! The few system calls that neither namespaces nor Landlock make safe.

use std::collections::BTreeMap;

use depute_protocol::SandboxLevel;
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::plan::Plan;

const REFUSED: [libc::c_long; 7] = [
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    libc::SYS_bpf,
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
];

/// Makes those calls fail with EPERM, in this process and its descendants.
pub(super) fn install(plan: &Plan, unix_sockets: bool) -> seccompiler::Result<()> {
    let argument = |index, comparison: SeccompCmpOp, value: i32| {
        SeccompCondition::new(
            index,
            SeccompCmpArgLen::Dword,
            comparison,
            value.cast_unsigned().into(),
        )
    };
    let rule =
        |index, comparison, value| SeccompRule::new(vec![argument(index, comparison, value)?]);

    // No rules means that the call is always refused.
    let mut refused: BTreeMap<_, _> = REFUSED.into_iter().map(|call| (call, Vec::new())).collect();
    let typing = vec![rule(1, Eq, libc::TIOCSTI as i32)?, rule(1, Eq, libc::TIOCLINUX as i32)?];
    refused.insert(libc::SYS_ioctl, typing);

    let mut families = Vec::new();
    if plan.network || plan.level == SandboxLevel::Full {
        families.extend([libc::AF_INET, libc::AF_INET6, libc::AF_NETLINK]);
    }
    if unix_sockets {
        families.push(libc::AF_UNIX);
    } else {
        // One end of a datagram pair can send to any address. A raw pair is a datagram pair.
        let datagrams = [libc::SOCK_DGRAM, libc::SOCK_RAW].map(|kind| rule(1, MaskedEq(0xf), kind));
        refused.insert(libc::SYS_socketpair, datagrams.into_iter().collect::<Result<_, _>>()?);
    }
    let others =
        families.iter().map(|family| argument(0, Ne, *family)).collect::<Result<Vec<_>, _>>()?;
    let others = if others.is_empty() { vec![] } else { vec![SeccompRule::new(others)?] };
    refused.insert(libc::SYS_socket, others);

    if cfg!(target_arch = "x86_64") {
        // The x32 interface reaches the same calls under other numbers.
        let x32 = |call| 0x4000_0000 | if call == libc::SYS_ioctl { 514 } else { call };
        let aliases: Vec<_> = refused.keys().map(|call| (x32(*call), Vec::new())).collect();
        refused.extend(aliases);
    }
    let refusal = SeccompAction::Errno(libc::EPERM.cast_unsigned());
    let architecture = std::env::consts::ARCH.try_into()?;
    let filter = SeccompFilter::new(refused, SeccompAction::Allow, refusal, architecture)?;
    seccompiler::apply_filter(&BpfProgram::try_from(filter)?)
}
