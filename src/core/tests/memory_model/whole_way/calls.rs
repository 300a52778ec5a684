//! The ways in which CUDA source can say one operation.

use crate::checker::Update;
use crate::proof::mutate::Dice;
use crate::proof::program::{Access, Action, Barrier};
use crate::spelling;
use scope_advice_core::model::{AccessKind, Order, Scope, Semantics, Strength};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Family {
    Intrinsic,
    Libcu,
    /// With its default order, `seq_cst`.
    LibcuDefault,
    Builtin,
    InlinePtx,
}

/// Each is an expression.
pub struct Arguments {
    pub address: String,
    pub operand: String,
    /// What a `cas` compares with.
    pub expected: String,
}

pub enum Spelled {
    Expression(String),
    /// It leaves what it reads in `v`.
    Statement(String),
}

impl Family {
    /// Mostly the favourite, if that can say the operation or a stronger one.
    pub fn choose(action: Action, favourite: Family, dice: &mut Dice) -> Family {
        if favourite.can_say(action) && dice.percent(90) {
            return favourite;
        }
        loop {
            let family = match dice.percent(8) {
                true => Family::LibcuDefault,
                false => Family::any(dice),
            };
            if family.can_say(action) {
                return family;
            }
        }
    }

    pub fn any(dice: &mut Dice) -> Family {
        use Family::*;
        dice.pick(&[
            Intrinsic, Intrinsic, Libcu, Libcu, Libcu, Builtin, InlinePtx,
        ])
    }

    fn can_say(self, action: Action) -> bool {
        let Some(Semantics { scope, order }) = semantics(action) else {
            return self == Family::InlinePtx;
        };
        let access = action.access();
        let is_swap = access
            .is_some_and(|access| matches!(access.update, Update::SwapIf(_)) && is_update(access));
        match self {
            Family::Intrinsic => {
                scope != Scope::Cluster
                    && access.is_none_or(|access| is_update(access) && order == Order::Relaxed)
            }
            Family::Libcu | Family::LibcuDefault => scope != Scope::Cluster && !is_swap,
            Family::Builtin => !is_swap,
            Family::InlinePtx => true,
        }
    }
}

pub fn semantics(action: Action) -> Option<Semantics> {
    match action {
        Action::Fence(semantics)
        | Action::Access(Access {
            strength: Strength::Scoped(semantics),
            ..
        }) => Some(semantics),
        _ => None,
    }
}

fn is_update(access: &Access) -> bool {
    matches!(access.kind, AccessKind::Atomic | AccessKind::Reduction)
}

pub fn libcu_scope(scope: Scope) -> String {
    let name = match scope {
        Scope::Block => "block",
        Scope::Cluster | Scope::Gpu => "device",
        Scope::Sys => "system",
    };
    format!("cuda::thread_scope_{name}")
}

pub fn spell(action: Action, family: Family, arguments: &Arguments) -> Spelled {
    let Arguments {
        address, operand, ..
    } = arguments;
    match (action, semantics(action)) {
        (Action::Barrier(barrier), _) => Spelled::Statement(spell_barrier(barrier)),
        (Action::Hopper(_), _) => unreachable!("only Hopper's own generator writes these"),
        (Action::Fence(semantics), _) => spell_fence(semantics, family),
        (Action::Access(access), Some(semantics)) => {
            spell_scoped(access, semantics, family, arguments)
        }
        (Action::Access(access), None) => {
            let cast = if access.strength == Strength::Volatile {
                "(volatile int *)"
            } else {
                ""
            };
            Spelled::Expression(match access.kind {
                AccessKind::Load => format!("*{cast}({address})"),
                _ => format!("*{cast}({address}) = {operand}"),
            })
        }
    }
}

/// Threads reach these from different branches, so none is aligned.
fn spell_barrier(barrier: Barrier) -> String {
    let instruction = match barrier {
        Barrier::Block => return "__barrier_sync(0);".into(),
        Barrier::Warp => return "__syncwarp();".into(),
        Barrier::Named { id, waits: true } => format!("barrier.sync {id}, 64"),
        Barrier::Named { id, waits: false } => format!("barrier.arrive {id}, 64"),
        Barrier::ClusterArrive { releases: true } => "barrier.cluster.arrive".into(),
        Barrier::ClusterArrive { releases: false } => "barrier.cluster.arrive.relaxed".into(),
        Barrier::ClusterWait => "barrier.cluster.wait".into(),
    };
    format!("asm volatile(\"{instruction};\" ::: \"memory\");")
}

fn order_name(order: Order) -> String {
    match order {
        Order::Sc => "seq_cst".into(),
        weaker => weaker.to_string(),
    }
}

fn intrinsic_suffix(scope: Scope) -> &'static str {
    match scope {
        Scope::Block => "_block",
        Scope::Cluster | Scope::Gpu => "",
        Scope::Sys => "_system",
    }
}

fn builtin_arguments(Semantics { scope, order }: Semantics) -> String {
    let scope = match scope {
        Scope::Block => "BLOCK",
        Scope::Cluster => "CLUSTER",
        Scope::Gpu => "DEVICE",
        Scope::Sys => "SYSTEM",
    };
    format!(
        "__NV_ATOMIC_{}, __NV_THREAD_SCOPE_{scope}",
        order_name(order).to_uppercase()
    )
}

fn spell_fence(semantics: Semantics, family: Family) -> Spelled {
    let (order, scope) = (order_name(semantics.order), libcu_scope(semantics.scope));
    Spelled::Expression(match family {
        Family::Intrinsic => format!("__threadfence{}()", intrinsic_suffix(semantics.scope)),
        Family::Libcu => format!("cuda::atomic_thread_fence(cuda::memory_order_{order}, {scope})"),
        Family::LibcuDefault => "cuda::atomic_thread_fence(cuda::memory_order_seq_cst)".into(),
        Family::Builtin => format!("__nv_atomic_thread_fence({})", builtin_arguments(semantics)),
        Family::InlinePtx => {
            let qualifiers = spelling::qualifiers(semantics);
            return Spelled::Statement(format!(
                "asm volatile(\"fence.{qualifiers};\" ::: \"memory\");"
            ));
        }
    })
}

fn spell_scoped(
    access: Access,
    semantics: Semantics,
    family: Family,
    arguments: &Arguments,
) -> Spelled {
    let Arguments {
        address,
        operand,
        expected,
    } = arguments;
    let (member, intrinsic) = match (access.kind, access.update) {
        (AccessKind::Load, _) => ("load", ""),
        (AccessKind::Store, _) => ("store", ""),
        (_, Update::Add) => ("fetch_add", "Add"),
        (_, Update::Exchange) => ("exchange", "Exch"),
        (_, Update::SwapIf(_)) => ("", "CAS"),
        (_, Update::Subtract) => unreachable!("only litmus tests subtract"),
    };
    let mut operands = match (member, intrinsic) {
        ("load", _) => vec![],
        (_, "CAS") => vec![expected.clone(), operand.clone()],
        _ => vec![operand.clone()],
    };
    Spelled::Expression(match family {
        Family::Intrinsic => {
            let suffix = intrinsic_suffix(semantics.scope);
            format!(
                "atomic{intrinsic}{suffix}({address}, {})",
                operands.join(", ")
            )
        }
        Family::Libcu | Family::LibcuDefault => {
            let order = format!("cuda::memory_order_{}", order_name(semantics.order));
            operands.extend((family == Family::Libcu).then_some(order));
            let scope = libcu_scope(semantics.scope);
            format!(
                "cuda::atomic_ref<int, {scope}>(*({address})).{member}({})",
                operands.join(", ")
            )
        }
        Family::Builtin => {
            operands.push(builtin_arguments(semantics));
            let suffix = if access.kind.writes() && intrinsic == "Add" {
                ""
            } else {
                "_n"
            };
            format!(
                "__nv_atomic_{member}{suffix}({address}, {})",
                operands.join(", ")
            )
        }
        Family::InlinePtx => return inline_ptx(access, semantics, address, &operands),
    })
}

fn inline_ptx(access: Access, semantics: Semantics, address: &str, operands: &[String]) -> Spelled {
    let (name, operation) = match (access.kind, access.update) {
        (AccessKind::Load, _) => ("ld", "b32"),
        (AccessKind::Store, _) => ("st", "b32"),
        (AccessKind::Reduction, _) => ("red", "add.s32"),
        (_, Update::Exchange) => ("atom", "exch.b32"),
        (_, Update::SwapIf(_)) => ("atom", "cas.b32"),
        _ => ("atom", "add.s32"),
    };
    let (result, output, first) = match access.kind.reads() {
        true => ("%0, ", "\"=r\"(v) ", 1),
        false => ("", "", 0),
    };
    let (mut places, mut inputs) = (format!("{result}[%{first}]"), format!("\"l\"({address})"));
    for (number, operand) in (first + 1..).zip(operands) {
        places += &format!(", %{number}");
        inputs += &format!(", \"r\"({operand})");
    }
    let qualifiers = spelling::qualifiers(semantics);
    Spelled::Statement(format!(
        "asm volatile(\"{name}.{qualifiers}.{operation} {places};\" : {output}: {inputs} : \"memory\");"
    ))
}
