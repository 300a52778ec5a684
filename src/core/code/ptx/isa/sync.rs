//! Fences, barriers and mbarriers, with the defaults that PTX gives a missing order or scope.

use super::effect::{Completion, Extent, Step, Touch, WARP};
use crate::code::ptx::syntax::{Instruction, StateSpace};
use crate::model::{AccessKind, Barrier, Joins, Op, Order, Scope, Semantics};

pub fn scope_named(qualifier: &str) -> Option<Scope> {
    match qualifier {
        "cta" => Some(Scope::Block),
        "cluster" => Some(Scope::Cluster),
        "gpu" | "gl" => Some(Scope::Gpu),
        "sys" => Some(Scope::Sys),
        _ => None,
    }
}

pub fn order_named(qualifier: &str) -> Option<Order> {
    match qualifier {
        "relaxed" => Some(Order::Relaxed),
        "acquire" => Some(Order::Acquire),
        "release" => Some(Order::Release),
        "acq_rel" => Some(Order::AcqRel),
        "sc" => Some(Order::Sc),
        _ => None,
    }
}

pub fn is_scope_or_order(qualifier: &str) -> bool {
    scope_named(qualifier).is_some() || order_named(qualifier).is_some()
}

/// The scope and order as written, or else as given.
pub fn semantics_or(opcode: &str, scope: Scope, order: Order) -> Semantics {
    Semantics {
        scope: opcode.split('.').find_map(scope_named).unwrap_or(scope),
        order: opcode.split('.').find_map(order_named).unwrap_or(order),
    }
}

/// A fence with such a qualifier orders only some accesses, so it subsumes no other.
pub fn restricts_fence(qualifier: &str) -> bool {
    matches!(qualifier, "proxy" | "mbarrier_init") || qualifier.starts_with("sync_restrict")
}

pub fn fence(instruction: &Instruction) -> Option<Vec<Step>> {
    let written = instruction.qualifiers().find_map(scope_named);
    if !instruction.qualifiers().any(restricts_fence) {
        let is_known = instruction.qualifiers().all(is_scope_or_order);
        let order = match instruction.name() {
            "membar" => Order::Sc,
            _ => Order::AcqRel,
        };
        let fence = Op::Fence(semantics_or(&instruction.opcode, written?, order));
        return is_known.then(|| vec![Step::Other(fence)]);
    }
    let scope = written.unwrap_or(match instruction.spaces().next() {
        Some(StateSpace::Shared) => Scope::Block,
        Some(StateSpace::ClusterShared) => Scope::Cluster,
        _ => Scope::Gpu,
    });
    let mut steps = vec![Step::Other(Op::proxy_fence(scope))];
    if !instruction.operands.is_empty() {
        // Acquiring a tensor map stands for the reads of it by the copies that follow.
        let read = Touch::plain(AccessKind::Load, None, 0, Extent::Line);
        steps.push(Step::Touch(read));
    }
    Some(steps)
}

pub fn barrier(instruction: &Instruction) -> Option<Vec<Step>> {
    if instruction.has("warp") {
        return Some(vec![WARP]);
    }
    let waits = !instruction.has("arrive");
    if waits && !instruction.has_any(&["sync", "red", "wait"]) {
        return None;
    }
    let barrier = if instruction.has("cluster") {
        let written = instruction.qualifiers().find_map(order_named);
        let order = written.unwrap_or(Order::from_halves(waits, !waits));
        Barrier::Cluster { waits, order }
    } else {
        // A reduction has its result before the barrier's number, and its predicate last.
        let reduces = usize::from(instruction.has("red"));
        let id = instruction.operands.get(reduces)?.integer();
        Barrier::Block {
            id: id.and_then(|id| u32::try_from(id).ok()),
            whole_block: instruction.operands.len() == 1 + 2 * reduces,
            waits,
            joins: Joins::AnyInstruction,
        }
    };
    Some(vec![Step::Other(Op::Barrier(barrier))])
}

/// The arrival that ends an asynchronous operation. It publishes that operation's own writes and
/// nothing else of the thread's, so it counts as relaxed.
pub fn completion_signal(destination: Option<StateSpace>) -> Step {
    let scope = match destination {
        Some(StateSpace::Shared) => Scope::Block,
        _ => Scope::Cluster,
    };
    let order = Order::Relaxed;
    Step::Other(Op::mbarrier(false, Semantics { scope, order }))
}

pub fn mbarrier(instruction: &Instruction) -> Option<Vec<Step>> {
    let step = |waits, order| {
        let semantics = semantics_or(&instruction.opcode, Scope::Block, order);
        Step::Other(Op::mbarrier(waits, semantics))
    };
    Some(match instruction.qualifiers().next()? {
        "init" | "inval" => {
            let space = Some(StateSpace::Shared);
            let store = Touch::plain(AccessKind::Store, space, 0, Extent::Bytes(8));
            vec![Step::Touch(store)]
        }
        "arrive" | "arrive_drop" => vec![step(false, Order::Release)],
        "expect_tx" | "complete_tx" => vec![step(false, Order::Relaxed)],
        // The form with a report's value writes two operands, and the data flow follows only the first.
        "test_wait" | "try_wait" if !instruction.operands.get(1)?.text.starts_with('[') => {
            return None;
        }
        "test_wait" | "try_wait" => vec![
            Step::Await(Completion::Mbarrier),
            step(true, Order::Acquire),
        ],
        "pending_count" | "check_layout" => Vec::new(),
        _ => return None,
    })
}
