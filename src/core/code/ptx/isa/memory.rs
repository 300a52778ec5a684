//! Loads, stores, atomics, copies and matrix instructions. `None` means an unknown form.

use super::effect::{Completion, Extent, Step, Touch, WARP};
use super::sync::{completion_signal, order_named, semantics_or};
use crate::code::ptx::syntax::{Body, Instruction, StateSpace, SymbolKind, vector_length};
use crate::model::AccessKind::{self, Atomic, Load, Reduction, Store};
use crate::model::{Op, Order, Scope, Strength};

const SHARED: Option<StateSpace> = Some(StateSpace::Shared);
const CLUSTER: Option<StateSpace> = Some(StateSpace::ClusterShared);
const GLOBAL: Option<StateSpace> = Some(StateSpace::Global);

fn scalar_or_vector(instruction: &Instruction, kind: AccessKind, scope: Scope) -> Option<Touch> {
    let lanes = instruction.qualifiers().find_map(vector_length);
    let (_, bits) = instruction.last_type().filter(|(_, bits)| *bits >= 8)?;
    let bytes = bits / 8 * lanes.unwrap_or(1);
    let is_ordered = instruction.qualifiers().find_map(order_named).is_some();
    let strength = if instruction.has_any(&["volatile", "mmio"]) {
        Strength::Volatile
    } else if is_ordered || matches!(kind, Atomic | Reduction) {
        Strength::Scoped(semantics_or(&instruction.opcode, scope, Order::Relaxed))
    } else {
        Strength::Plain
    };
    let (space, address) = (instruction.spaces().next(), usize::from(kind.reads()));
    Some(Touch::plain(kind, space, address, Extent::Bytes(bytes)).with(strength))
}

pub fn ordinary(instruction: &Instruction) -> Option<Vec<Step>> {
    if instruction.spaces().next() == Some(StateSpace::Parameter) {
        return Some(Vec::new());
    }
    let kind = match instruction.name() {
        "st" => Store,
        "atom" => Atomic,
        "red" => Reduction,
        _ => Load,
    };
    let touch = scalar_or_vector(instruction, kind, Scope::Gpu)?;
    Some(vec![Step::Touch(touch)])
}

/// Its words have other addresses too, for which a recording allows by the worst case.
pub fn multicast(instruction: &Instruction) -> Option<Vec<Step>> {
    let kind = match instruction.qualifiers().next()? {
        "ld_reduce" => Load,
        "st" => Store,
        "red" => Reduction,
        _ => return None,
    };
    let touch = scalar_or_vector(instruction, kind, Scope::Sys)?;
    Some(vec![Step::Touch(touch)])
}

/// It stands between accesses to one word by different addresses.
pub fn alias_fence(instruction: &Instruction) -> Option<Vec<Step>> {
    let is_known = instruction.qualifiers().eq(["proxy", "alias"]);
    is_known.then(|| vec![Step::Other(Op::proxy_fence(Scope::Gpu))])
}

/// `st.async` and `red.async`. Their forms for global memory have no mbarrier, and are opaque.
pub fn remote_write(instruction: &Instruction) -> Option<Vec<Step>> {
    if !instruction.has("mbarrier::complete_tx::bytes") {
        return None;
    }
    let (kind, strength) = match instruction.name() {
        "st" => (Store, Strength::Plain),
        _ => (Reduction, Strength::Volatile),
    };
    let extent = scalar_or_vector(instruction, kind, Scope::Cluster)?.extent;
    let touch = Touch::plain(kind, CLUSTER, 0, extent).with(strength);
    Some(signalled(touch))
}

/// A write in the cluster's shared memory that ends with an arrival at an mbarrier.
fn signalled(write: Touch) -> Vec<Step> {
    let write = Step::Touch(write.until(Completion::Mbarrier));
    vec![write, completion_signal(CLUSTER)]
}

pub fn shared_fill() -> Option<Vec<Step>> {
    let fill = Touch::plain(Store, SHARED, 0, Extent::Unaddressed);
    Some(vec![Step::Touch(fill)])
}

pub fn launch_control(instruction: &Instruction) -> Option<Vec<Step>> {
    match instruction.qualifiers().next()? {
        "query_cancel" => Some(Vec::new()),
        "try_cancel" => Some(signalled(Touch::plain(
            Store,
            CLUSTER,
            0,
            Extent::Bytes(16),
        ))),
        _ => None,
    }
}

/// `discard` leaves a line undefined, which is a write. A tensor map is as long as a line.
pub fn whole_line(instruction: &Instruction) -> Option<Vec<Step>> {
    let line = |kind, space, address| Step::Touch(Touch::plain(kind, space, address, Extent::Line));
    if instruction.name() == "discard" || instruction.has("replace") {
        return Some(vec![line(Store, instruction.spaces().next(), 0)]);
    }
    let scope = semantics_or(&instruction.opcode, Scope::Gpu, Order::Release).scope;
    let fence = Step::Other(Op::proxy_fence(scope));
    (instruction.has("cp_fenceproxy"))
        .then(|| vec![WARP, line(Load, SHARED, 1), line(Store, GLOBAL, 0), fence])
}

pub fn copy(body: &Body, instruction: &Instruction) -> Option<Vec<Step>> {
    let group = match instruction.has("bulk") {
        true => Completion::BulkGroup,
        false => Completion::CopyGroup,
    };
    if !instruction.has("async") {
        None
    } else if instruction.has("commit_group") || instruction.has("prefetch") {
        Some(Vec::new())
    } else if instruction.has("sync_restrict::proxy::async") {
        // This wait orders the copies before later copies, but not before the thread's own accesses.
        instruction.has("wait_group").then(Vec::new)
    } else if instruction.has("wait_group") || instruction.has("wait_all") {
        Some(vec![Step::Await(group)])
    } else if instruction.has("mbarrier") {
        Some(vec![Step::Await(group), completion_signal(SHARED)])
    } else if instruction.has("bulk") {
        bulk_copy(instruction)
    } else {
        thread_copy(body, instruction)
    }
}

fn thread_copy(body: &Body, instruction: &Instruction) -> Option<Vec<Step>> {
    let size = instruction.operands.get(2)?.integer();
    let bytes = size.filter(|size| matches!(size, 4 | 8 | 16))? as u32;
    let policies = usize::from(instruction.has("L2::cache_hint"));
    let source = match instruction.operands.get(3) {
        Some(limit) if instruction.operands.len() > 3 + policies => match body.kind_of(limit) {
            Some(SymbolKind::Register { bits: 1 }) => Extent::BytesUnless { bytes, ignore: 3 },
            _ if limit.integer() == Some(bytes.into()) => Extent::Bytes(bytes),
            _ => Extent::Sized {
                size: 3,
                at_most: Some(bytes),
            },
        },
        _ => Extent::Bytes(bytes),
    };
    let halves = [
        Touch::plain(Load, GLOBAL, 1, source),
        Touch::plain(Store, SHARED, 0, Extent::Bytes(bytes)),
    ];
    let steps = halves.map(|half| Step::Touch(half.until(Completion::CopyGroup)));
    Some(steps.into())
}

fn bulk_copy(instruction: &Instruction) -> Option<Vec<Step>> {
    let [to, from] = instruction.spaces().map(Some).collect::<Vec<_>>()[..] else {
        return None;
    };
    let completion = match instruction.has("bulk_group") {
        true => Completion::BulkGroup,
        false => Completion::Mbarrier,
    };
    let extent = if instruction.has("tensor") {
        let is_no_box = |mode: &str| mode.starts_with("im2col") || mode.starts_with("tile::");
        Extent::Tensor {
            whole: instruction.qualifiers().any(is_no_box),
        }
    } else {
        Extent::Sized {
            size: 2,
            at_most: None,
        }
    };
    let write = match instruction.has("reduce") {
        true => Touch::plain(Reduction, to, 0, extent).with(Strength::Volatile),
        false => Touch::plain(Store, to, 0, extent),
    };
    let halves = [Touch::plain(Load, from, 1, extent), write];
    let mut steps = Vec::from(halves.map(|half| Step::Touch(half.until(completion))));
    if completion == Completion::Mbarrier {
        // The mbarrier may be in the other block of a pair.
        let is_paired = instruction.has("cta_group::2");
        steps.push(completion_signal(if is_paired { CLUSTER } else { to }));
    }
    (to != GLOBAL || from != GLOBAL).then_some(steps)
}

pub fn matrix(instruction: &Instruction) -> Option<Vec<Step>> {
    let in_shared = |kind, address| Touch::plain(kind, SHARED, address, Extent::Unaddressed);
    let step = match (instruction.name(), instruction.qualifiers().next()?) {
        ("ldmatrix", _) => Step::Touch(in_shared(Load, 1)),
        ("stmatrix", _) => Step::Touch(in_shared(Store, 0)),
        ("wgmma", "mma_async") => {
            // A is in registers or has a descriptor, as B always has.
            let is_descriptor = |&at: &usize| !instruction.operands[at].text.starts_with('{');
            let read = |at| Step::Touch(in_shared(Load, at).until(Completion::MatrixGroup));
            instruction.operands.get(2)?;
            let reads = [1, 2].into_iter().filter(is_descriptor).map(read);
            return Some([WARP].into_iter().chain(reads).chain([WARP]).collect());
        }
        ("wgmma", "wait_group") => Step::Await(Completion::MatrixGroup),
        ("wgmma", "fence" | "commit_group") | ("wmma", "mma") => return Some(vec![WARP]),
        ("wmma", "load") => Step::Touch(fragment(instruction, Load)?),
        ("wmma", "store") => Step::Touch(fragment(instruction, Store)?),
        _ => return None,
    };
    Some(step.by_warp())
}

fn fragment(instruction: &Instruction, kind: AccessKind) -> Option<Touch> {
    let [m, n, k] = instruction.qualifiers().find_map(|shape| {
        let (m, rest) = shape.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let size = |digits: &str| digits.parse::<u8>().ok().map(u32::from);
        Some([size(m)?, size(n)?, size(k)?])
    })?;
    let (height, width) = match (instruction.has("a"), instruction.has("b")) {
        (true, _) => (m, k),
        (_, true) => (k, n),
        _ => (m, n),
    };
    let (rows, length) = match instruction.has("col") {
        true => (width, height),
        false => (height, width),
    };
    let element_bits = instruction.last_type()?.1;
    let extent = Extent::Rows {
        rows,
        row_bytes: length * element_bits / 8,
        element_bits,
        stride: (instruction.operands.len() > 2).then_some(2),
    };
    let (space, address) = (instruction.spaces().next(), usize::from(kind.reads()));
    Some(Touch::plain(kind, space, address, extent))
}
