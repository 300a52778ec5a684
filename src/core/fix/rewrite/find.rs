//! Finds the synchronizing calls on a line.

use super::call::Call;
use super::code::Language;
use super::operation::Operation;
use super::operator::Operator;
use super::source::Source;
use super::{cluster_sync, cuda_ptx, fence, inline_ptx, intrinsic, libcu, nv_atomic, triton};
use std::collections::BTreeSet;
use std::ops::Range;

/// A member call's name may stand this many lines below the start of its receiver.
const MAX_CALL_LINES: u32 = 3;

pub fn calls_on(code: &Source, line: u32) -> Vec<Box<dyn Call>> {
    fn boxed(call: impl Call + 'static) -> Box<dyn Call> {
        Box::new(call)
    }
    let first = code.tokens_on(line).start;
    let end = code.tokens_on(line.saturating_add(MAX_CALL_LINES)).end;
    // `asm volatile (` has its bracket two tokens on.
    let around = code.parents_of(first..end);
    let before = around.flat_map(|open| open.saturating_sub(2)..open);
    let mut calls = Vec::new();
    for at in before.chain(first..end).collect::<BTreeSet<_>>() {
        if code.language == Language::Python {
            calls.extend(triton::Atomic::at(code, at).map(boxed));
            continue;
        }
        calls.extend(fence::Fence::at(code, at).map(boxed));
        calls.extend(cuda_ptx::Wrapper::at(code, at).map(boxed));
        calls.extend(cluster_sync::ClusterSync::at(code, at).map(boxed));
        calls.extend(intrinsic::Atomic::at(code, at).map(boxed));
        calls.extend(libcu::Member::at(code, at).map(boxed));
        calls.extend(nv_atomic::Builtin::at(code, at).map(boxed));
        calls.extend(inline_ptx::instructions(code, at).into_iter().map(boxed));
    }
    let uses = code.atomics().uses_on(line);
    calls.extend(uses.filter_map(|it| Operator::of(code, code.atomics(), it).map(boxed)));
    calls.retain(|call| code.lines_at(&call.span(code)).contains(&line));
    calls
}

/// The bytes of the one call on `line` that compiles to one of the operations.
pub fn locate(code: &Source, line: u32, operations: &[Operation]) -> Option<Range<usize>> {
    let mut calls = calls_on(code, line);
    calls.retain(|call| operations.iter().any(|operation| call.emits(operation)));
    (calls.len() == 1).then(|| calls[0].span(code))
}
