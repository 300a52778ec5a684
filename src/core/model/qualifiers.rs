//! What an opcode's qualifiers add to an operation, for PTX, machine code and recordings alike.

use super::{AccessKind, AtomicOp, Barrier, Joins, Op, Proxy, ProxyKind, ProxySpace, Shape, Site};

impl Op {
    pub(super) fn read_qualifiers(&mut self, opcode: &str) {
        let name = opcode.split('.').next().unwrap_or_default();
        let in_step = |is_so| match is_so {
            true => Joins::InStep,
            false => Joins::AnyInstruction,
        };
        match self {
            Op::Access(access) => {
                if matches!(access.kind, AccessKind::Atomic | AccessKind::Reduction) {
                    access.operation = find(opcode, ATOMIC_OPS);
                }
                access.shape = shape(opcode);
                access.proxy = match name {
                    _ if !access.asynchronous => Proxy::Generic,
                    "cp" if !opcode.contains(".bulk") => Proxy::Generic,
                    "cp" | "wgmma" => Proxy::Async,
                    _ => Proxy::Either,
                };
            }
            Op::ProxyFence(fence) => {
                fence.kind = find(opcode, PROXY_KINDS);
                fence.space = ProxySpace::of_opcode(opcode);
            }
            Op::Barrier(Barrier::Block { joins, .. }) => {
                *joins = in_step(name == "bar" || opcode.contains(".aligned"));
            }
            Op::Barrier(Barrier::Warp(joins)) => *joins = in_step(COLLECTIVES.contains(&name)),
            Op::Barrier(Barrier::Mbarrier {
                for_copy,
                is_implicit,
                ..
            }) => {
                *for_copy = matches!(name, "cp" | "tcgen05") || opcode.contains("_tx");
                let is_own = |it| matches!(it, "arrive" | "arrive_drop" | "test_wait" | "try_wait");
                *is_implicit = name != "mbarrier" || !opcode.split('.').any(is_own);
            }
            _ => {}
        }
    }
}

impl Site {
    /// Whether it is an alias fence or a `multimem` instruction, even one that is opaque.
    pub fn uses_alias(&self) -> bool {
        let opcode = &self.origin.instruction;
        self.op.is_proxy_fence(ProxyKind::Alias)
            || opcode.starts_with("multimem.")
            || opcode.starts_with("LDGMC.")
    }
}

const COLLECTIVES: [&str; 6] = ["shfl", "vote", "match", "redux", "mma", "wmma"];

const ATOMIC_OPS: &[(&str, AtomicOp)] = &[
    ("add", AtomicOp::Add),
    ("min", AtomicOp::Min),
    ("max", AtomicOp::Max),
    ("and", AtomicOp::And),
    ("or", AtomicOp::Or),
    ("xor", AtomicOp::Xor),
    ("inc", AtomicOp::Inc),
    ("dec", AtomicOp::Dec),
    ("exch", AtomicOp::Exch),
    ("cas", AtomicOp::Cas),
];

const PROXY_KINDS: &[(&str, ProxyKind)] = &[
    ("async", ProxyKind::Async),
    ("tensormap", ProxyKind::TensorMap),
    ("utmacctl", ProxyKind::TensorMap),
    ("alias", ProxyKind::Alias),
    ("mbarrier_init", ProxyKind::MbarrierInit),
    ("sync_restrict", ProxyKind::SharedOnly),
];

/// The first part of the opcode that the table has, in either case, and without any `::` suffix.
fn find<T: Copy>(opcode: &str, table: &[(&str, T)]) -> Option<T> {
    opcode.split('.').find_map(|part| {
        let part = part.split("::").next()?;
        let entry = table.iter().find(|it| it.0.eq_ignore_ascii_case(part));
        entry.map(|it| it.1)
    })
}

fn shape(opcode: &str) -> Shape {
    let has_elements = |part: &str| {
        let is_packed = ["x2", "x4", "x8"].iter().any(|end| part.ends_with(end));
        is_packed || matches!(part, "v2" | "v4" | "v8")
    };
    if opcode.contains(".tensor.") {
        Shape::Tensor
    } else if opcode.starts_with("mbarrier.init") {
        Shape::NewMbarrier
    } else if opcode.to_ascii_lowercase().split('.').any(has_elements) {
        Shape::Elements
    } else {
        Shape::Scalar
    }
}
