//! What a kernel's loops are taken to wait for.

use crate::support::{module, read};
use scope_advice_core::code::ptx::instrument::{Wait, wait_of};

#[test]
fn a_wait_is_for_other_work_unless_the_kernel_can_end_it_itself() {
    for (poll, after, wait) in [
        ("ld.global.u32 x, [a];", "", Wait::None),
        (
            "ld.volatile.shared.u32 x, [s];",
            "",
            Wait::ForRunningThreads,
        ),
        (
            "atom.global.cas.b32 x, [a], 0, 1;",
            "st.release.gpu.u32 [a], 0;",
            Wait::ForRunningThreads,
        ),
        (
            "atom.global.cas.b32 x, [a], 1, 0;",
            "st.release.gpu.u32 [a+4], 1;",
            Wait::ForAnyone,
        ),
        (
            "atom.global.cas.b32 x, [a], 1, 2;",
            "st.global.u32 [a+4], x;",
            Wait::ForAnyone,
        ),
        (
            "add.u32 y, x, 1; atom.global.cas.b32 x, [a], x, y;",
            "",
            Wait::ForRunningThreads,
        ),
        (
            "ld.acquire.gpu.u32 x, [a];",
            "red.global.add.u32 [a+4], 1;",
            Wait::ForAnyone,
        ),
        (
            "ld.acquire.gpu.u32 x, [a];",
            "red.global.add.u32 [b], 1;",
            Wait::ForOtherWork,
        ),
        (
            "atom.global.add.u32 x, [a], 0;",
            "atom.global.add.u32 y, [a], 0;",
            Wait::ForOtherWork,
        ),
        (
            "mov.u32 z, 0; atom.global.exch.b32 x, [a], z;",
            "",
            Wait::ForOtherWork,
        ),
    ] {
        let body = format!("again: {poll} setp.eq.u32 p, x, 0; @p bra again; {after}");
        assert_eq!(wait_of(&read(&module("", &body)).code), wait, "{body}");
    }
}
