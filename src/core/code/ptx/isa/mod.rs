//! The instruction set, PTX ISA 9.5. `docs/instructions.md` is this module as a table.
//!
//! An instruction is harmless only if it is listed as such. An unknown opcode, or a known one in an
//! unknown form, is opaque.

mod effect;
mod memory;
mod qualifiers;
mod sync;
mod tensor_memory;

use super::syntax::{Body, Instruction, Module, StateSpace, Statement, SymbolKind, text};
use crate::code::traits::launches_child;
use crate::model::{AccessKind, Op, SiteKind, Strength};
use effect::WARP;

pub use effect::{Completion, Effect, Extent, Step, Touch};
pub use sync::{is_scope_or_order, order_named, scope_named, semantics_or};

/// These touch no memory that another thread can see, and order nothing.
const HARMLESS: &str = "abs activemask add addc alloca and applypriority bfe bfi bfind bmsk brev \
    brkpt clz cnot copysign cos createpolicy cvt cvta div dp2a dp4a ex2 fma fns getctarank isspacep \
    istypep lg2 lop3 mad mad24 madc mapa max min mov mul mul24 nanosleep neg not or pmevent popc \
    prefetch prefetchu prmt rcp rem rsqrt sad selp set setp shf shl shr sin slct spcompress \
    spdecompress sqrt stackrestore stacksave sub subc suq szext tanh testp trace txq xor \
    vabsdiff vabsdiff2 vabsdiff4 vadd vadd2 vadd4 \
    vavrg2 vavrg4 vmad vmax vmax2 vmax4 vmin vmin2 vmin4 vset vset2 vset4 vshl vshr vsub vsub2 vsub4";

fn is_harmless(name: &str) -> bool {
    use std::{collections::HashSet, sync::LazyLock};
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| HARMLESS.split(' ').collect());
    NAMES.contains(name)
}

pub fn effect(module: &Module, body: &Body, instruction: &Instruction) -> Effect {
    let known = match instruction.name() {
        "bra" => label(body, instruction, 0).map(|target| Effect::Branch(vec![target])),
        "brx" => label(body, instruction, 1).and_then(|list| match body.statements.get(list + 1) {
            Some(Statement::BranchTargets(_, targets)) => Some(Effect::Branch(targets.clone())),
            _ => None,
        }),
        "call" => {
            let callee = usize::from(instruction.destination().is_some());
            (callee < instruction.operands.len()).then_some(Effect::Call { callee })
        }
        "ret" => Some(Effect::Return),
        "exit" => Some(Effect::Exit),
        "trap" => Some(Effect::Trap),
        _ => steps(body, instruction)
            .filter(|steps| steps.iter().all(|step| has_operands(instruction, step)))
            .map(|steps| in_named_spaces(module, body, instruction, steps))
            .map(Effect::Steps),
    };
    known.unwrap_or_else(|| {
        Effect::Steps(opaque(instruction, "an instruction that is not understood"))
    })
}

fn opaque(instruction: &Instruction, what: &str) -> Vec<Step> {
    vec![Step::opaque(format!("`{}`, {what}", instruction.opcode))]
}

fn label(body: &Body, instruction: &Instruction, operand: usize) -> Option<usize> {
    match body.kind_of(instruction.operands.get(operand)?)? {
        SymbolKind::Label { statement } => Some(statement),
        _ => None,
    }
}

fn steps(body: &Body, instruction: &Instruction) -> Option<Vec<Step>> {
    let opaque = |what| Some(opaque(instruction, what));
    match instruction.name() {
        name if is_harmless(name) => Some(Vec::new()),
        _ if !qualifiers::are_known(instruction) => None,
        "st" | "red" if instruction.has("async") => memory::remote_write(instruction),
        "st" if instruction.has("bulk") => memory::shared_fill(),
        "ld" | "ldu" | "st" | "atom" | "red" => memory::ordinary(instruction),
        "multimem" => memory::multicast(instruction),
        "cp" => memory::copy(body, instruction),
        "discard" | "tensormap" => memory::whole_line(instruction),
        "wmma" | "ldmatrix" | "stmatrix" | "wgmma" => memory::matrix(instruction),
        "clusterlaunchcontrol" => memory::launch_control(instruction),
        "fence" | "membar" if instruction.has("alias") => memory::alias_fence(instruction),
        "fence" | "membar" => sync::fence(instruction),
        "bar" | "barrier" => sync::barrier(instruction),
        "mbarrier" => sync::mbarrier(instruction),
        "shfl" | "vote" | "match" | "redux" | "elect" | "mma" | "movmatrix" | "setmaxnreg" => {
            Some(vec![WARP])
        }
        "griddepcontrol" if instruction.has("wait") => Some(vec![Step::Other(Op::WaitForGrid)]),
        "griddepcontrol" => Some(vec![to_another_grid()]),
        "tex" | "tld4" => opaque("a texture read, whose address is not known"),
        "suld" | "sust" | "sured" => opaque("a surface access, whose address is not known"),
        "fabric" => opaque("an operation on another GPU's memory"),
        "tcgen05" => tensor_memory::steps(instruction),
        _ => None,
    }
}

/// A generic access that names a variable goes to that variable's state space.
fn in_named_spaces(
    module: &Module,
    body: &Body,
    instruction: &Instruction,
    mut steps: Vec<Step>,
) -> Vec<Step> {
    for step in &mut steps {
        if let Step::Touch(touch @ Touch { space: None, .. }) = step {
            let address = instruction.operands.get(touch.address);
            touch.space = match address.and_then(|own| body.kind_of(own)) {
                Some(SymbolKind::Variable(space)) => Some(space),
                Some(SymbolKind::ModuleVariable(index)) => Some(module.variables[index].space),
                _ => None,
            };
        }
    }
    steps
}

/// Whether the operands that a step names are there, in a form that a hook can use.
fn has_operands(instruction: &Instruction, step: &Step) -> bool {
    let Step::Touch(touch) = step else {
        return true;
    };
    let operand = |index: usize| instruction.operands.get(index);
    let address = operand(touch.address)
        .filter(|it| it.text.starts_with('['))
        .and_then(|it| it.address());
    match touch.extent {
        Extent::Unaddressed => true,
        _ if !matches!(touch.space, None | Some(StateSpace::Global)) => true,
        Extent::Sized { size, .. } => address.is_some() && operand(size).is_some(),
        Extent::Tensor { .. } => (address.and_then(|address| address.coordinates))
            .is_some_and(|list| (1..=5).contains(&text::elements(list).len())),
        _ => address.is_some(),
    }
}

/// A signal that lets another grid start. As a strong access it keeps the fences before it, on the
/// worst-case facts that such a launch gets.
fn to_another_grid() -> Step {
    let space = Some(StateSpace::Global);
    let touch = Touch::plain(AccessKind::Store, space, 0, Extent::Unaddressed);
    Step::Touch(touch.with(Strength::Volatile))
}

/// Whether an opcode may be a fence, an atomic or an ordered access. If it `goes_on`, further
/// qualifiers follow.
pub fn may_be_scoped(opcode: &str, goes_on: bool) -> bool {
    let mut parts = opcode.split('.');
    match parts.next() {
        Some("atom" | "red") => true,
        Some("fence" | "membar") => !parts.any(sync::restricts_fence),
        Some("ld" | "st") => goes_on || parts.any(|part| order_named(part).is_some()),
        Some("multimem") => true,
        _ => false,
    }
}

/// Which of Hopper's operations an opcode may be, of those that get advice.
pub fn hoppers_kind(opcode: &str) -> Option<SiteKind> {
    let has = |stem: &str| opcode.split('.').any(|part| part.starts_with(stem));
    match opcode.split('.').next()? {
        "fence" | "membar" if has("async") => Some(SiteKind::ProxyFence),
        "mbarrier" if has("arrive") => Some(SiteKind::MbarrierArrive),
        "mbarrier" if has("try_wait") || has("test_wait") => Some(SiteKind::MbarrierWait),
        "barrier" if has("cluster") && has("arrive") => Some(SiteKind::ClusterArrive),
        _ => None,
    }
}

pub fn may_be_async(opcode: &str) -> bool {
    (opcode.starts_with("cp.") && opcode.contains(".bulk")) || opcode.starts_with("wgmma.")
}

/// Functions that the driver supplies to any module.
pub fn is_system_call(name: &str) -> bool {
    matches!(name, "vprintf" | "__assertfail" | "malloc" | "free")
}

/// The effect of calling a function that the module only declares.
pub fn external_call(name: &str, may_print_strings: impl Fn() -> bool) -> Effect {
    let opaque = |why| vec![Step::opaque(format!("a call to `{name}`, {why}"))];
    Effect::Steps(match name {
        "vprintf" if may_print_strings() => {
            vec![Step::opaque("a `printf` that may read a string for `%s`")]
        }
        "vprintf" => Vec::new(),
        "__assertfail" => return Effect::Trap,
        "malloc" | "free" => opaque("which passes memory between threads unseen"),
        _ if launches_child(name) => vec![to_another_grid()],
        _ => opaque("whose code is not in the PTX"),
    })
}
