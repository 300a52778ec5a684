//! What one instruction does to memory. `sequences` adds the fences and the orders.
//!
//! An opcode is harmless only if it is listed as such.

use super::hint::Hint;
use super::listing::{Instruction, integer};
use crate::model::AccessKind::{self, Atomic, Load, Reduction, Store};
use crate::model::{Access, Barrier, Joins, Op, Order, Scope, Semantics, Space, Strength};
use std::collections::HashSet;
use std::sync::LazyLock;

/// These touch no memory that another thread can see, and order nothing. The uniform datapath's
/// opcodes are the same with a `U` before them.
const HARMLESS: &str = "ACQBULK ACQSHMINIT B2R BMOV BMSK BPT BRA BREAK BREV BRX BRXU BSSY BSYNC CALL \
    CCTLL CCTLT CGAERRBAR CLEA CS2R CS2UR DADD DFMA DMNMX DMUL DSETP ENDCOLLECTIVE ERRBAR EXIT F2F \
    F2FP F2I F2IP FADD FADD2 FADD32I FCHK FFMA FFMA2 FFMA32I FHADD FHFMA FLO FMNMX FMNMX3 FMUL FMUL2 \
    FMUL32I FRND FSEL FSET FSETP GETLMEMBASE HADD2 HADD2_32I HFMA2 HFMA2_32I HMNMX2 HMUL2 HMUL2_32I \
    HSET2 HSETP2 I2F I2FP I2I I2IP IABS IADD IADD3 IADD32I IDP IDP4A IMAD IMNMX IMUL IMUL32I ISCADD \
    ISCADD32I ISETP JMP JMX JMXU KILL LDC LDCU LDGDEPBAR LDL LEA LEPC LOP LOP3 LOP32I MOV MOV32I MUFU \
    NANOSLEEP NOP P2R P2UR PLOP3 PMTRIG POPC PRMT PSETP QSPC R2B R2P R2UP R2UR RET RPCMOV S2R S2UR \
    SEL SETCTAID SETLMEMBASE SGXT SHF SHL SHR STL SUQUERY TXQ UBLKPF UCGABAR_GET UCGABAR_SET \
    USETSHMSZ UTMACMDFLUSH UTMAPF UVIRTCOUNT VABSDIFF VABSDIFF4 VHMNMX VIADD VIADDMNMX VIMNMX VIMNMX3 \
    YIELD";

const COLLECTIVE: &str = "BMMA CREDUX DMMA ELECT FSWZADD HMMA IMMA MATCH MOVM OMMA QMMA REDUX SHFL \
    USETMAXREG VOTE VOTEU WARPGROUP WARPGROUPSET WARPSYNC";

/// How a thread learns that an asynchronous operation has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Completion {
    Scoreboard,
    MatrixGroup,
    Mbarrier,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Step {
    Site(Op),
    /// A fence that the source may not have. Orderings may be required of it, but there is a path
    /// around it, so it subsumes no other.
    Doubtful(Semantics),
    Asynchronous(Access, Completion),
    /// Asynchronous operations may end here.
    Await(Completion),
}

pub const WARP: Step = Step::Site(Op::WARP_BARRIER);

fn is_harmless(name: &str) -> bool {
    static NAMES: LazyLock<HashSet<&str>> = LazyLock::new(|| HARMLESS.split_whitespace().collect());
    NAMES.contains(name) || name.strip_prefix('U').is_some_and(|it| NAMES.contains(it))
}

fn site(op: Op) -> Vec<Step> {
    vec![Step::Site(op)]
}

fn access(kind: AccessKind, space: Space, strength: Strength) -> Step {
    Step::Site(Op::Access(Access::new(kind, space, strength)))
}

pub fn steps(instruction: &Instruction<'_>, hint: Option<Hint<'_>>) -> Vec<Step> {
    static COLLECTIVES: LazyLock<HashSet<&str>> =
        LazyLock::new(|| COLLECTIVE.split_whitespace().collect());
    let opaque = |what: &str| site(Op::Opaque(format!("`{}`, {what}", instruction.opcode)));
    let hinted = |name| hint.is_some_and(|hint| hint.name() == name);
    let ordinary = |kind, space| site(Op::Access(ordinary(instruction, hint, kind, space)));
    let in_shared = |kind| access(kind, Space::Shared, Strength::Plain);
    let arrival = || access(Reduction, Space::Shared, Strength::Volatile);
    match instruction.name() {
        _ if instruction.never_runs() => Vec::new(),
        // Before sm_90 an mbarrier is a word of shared memory, and a wait may look like any load.
        "LDS" if hinted("mbarrier") => mbarrier_wait(hint),
        "ATOMS" if instruction.has("ARRIVE") => {
            vec![mbarrier(false, hint, Order::Release), arrival()]
        }
        "ARRIVES" => vec![
            Step::Await(Completion::Scoreboard),
            completion(Scope::Block),
            arrival(),
        ],

        "LD" => ordinary(Load, Space::Generic),
        "LDG" | "LDGMC" => ordinary(Load, Space::Global),
        "LDS" => ordinary(Load, Space::Shared),
        "ST" => ordinary(Store, Space::Generic),
        "STG" => ordinary(Store, Space::Global),
        "STS" => ordinary(Store, Space::Shared),
        // An `atom` whose result is unused becomes `RED`, and it is still a read.
        "ATOM" => ordinary(Atomic, Space::Generic),
        "ATOMG" | "RED" | "REDG" => ordinary(Atomic, Space::Global),
        "ATOMS" => ordinary(Atomic, Space::Shared),
        "LDSM" => vec![WARP, in_shared(Load), WARP],
        "STSM" => vec![WARP, in_shared(Store), WARP],
        "BGMMA" | "HGMMA" | "IGMMA" | "QGMMA" => {
            let load = Access::new(Load, Space::Shared, Strength::Plain);
            vec![
                WARP,
                Step::Asynchronous(load, Completion::MatrixGroup),
                WARP,
            ]
        }
        "WARPGROUP" if instruction.has("DEPBAR") => {
            vec![WARP, Step::Await(Completion::MatrixGroup), WARP]
        }

        "LDGSTS" => [(Load, Space::Global), (Store, Space::Shared)]
            .map(|(kind, space)| {
                let access = Access {
                    width: Some(width(instruction)),
                    ..Access::new(kind, space, Strength::Plain)
                };
                Step::Asynchronous(access, Completion::Scoreboard)
            })
            .into(),
        "DEPBAR" => vec![Step::Await(Completion::Scoreboard)],
        "UTMALDG" => bulk_copy(Store, Space::ClusterShared, Space::Global),
        "UTMASTG" => bulk_copy(Store, Space::Global, Space::Shared),
        "UTMAREDG" => bulk_copy(Reduction, Space::Global, Space::Shared),
        name @ ("UBLKCP" | "UBLKRED") => {
            let kind = if name == "UBLKCP" { Store } else { Reduction };
            match instruction.modifiers().take(2).collect::<Vec<_>>()[..] {
                ["S", "G"] => bulk_copy(kind, Space::ClusterShared, Space::Global),
                ["G", "S"] => bulk_copy(kind, Space::Global, Space::Shared),
                ["S", "S"] => bulk_copy(kind, Space::ClusterShared, Space::Shared),
                _ => opaque("a copy that is not understood"),
            }
        }
        "STAS" => bulk_copy(Store, Space::ClusterShared, Space::Shared).split_off(1),
        "REDAS" => bulk_copy(Reduction, Space::ClusterShared, Space::Shared).split_off(1),

        "BAR" => match instruction.modifiers().next() {
            Some("SYNC" | "RED" | "SYNCALL") => site(block_barrier(instruction, true)),
            Some("ARV") => site(block_barrier(instruction, false)),
            _ => opaque("a barrier that is not understood"),
        },
        "UCGABAR_ARV" | "UCGABAR_WAIT" => {
            let waits = instruction.name() == "UCGABAR_WAIT";
            let order = match hint.filter(|hint| hint.name() == "barrier") {
                Some(hint) => hint.order().unwrap_or(Order::from_halves(waits, !waits)),
                None => Order::from_halves(waits, false),
            };
            site(Op::Barrier(Barrier::Cluster { waits, order }))
        }
        "SYNCS" if instruction.has("PHASECHK") => mbarrier_wait(hint),
        "SYNCS" if instruction.modifiers().any(|name| name.starts_with("A0")) => {
            vec![mbarrier(false, hint, Order::Relaxed)]
        }
        "SYNCS" if instruction.has("ARRIVE") => vec![mbarrier(false, hint, Order::Release)],
        "SYNCS" if instruction.has_any(&["EXCH", "CCTL"]) => vec![in_shared(Store)],
        // It lets another grid start. As a strong access it keeps the fences before it.
        "PREEXIT" => vec![access(Store, Space::Global, Strength::Volatile)],

        "MEMBAR" => Vec::new(),
        "CCTL" if instruction.has_any(&["IVALL", "PF1", "PF2", "LDCU"]) => Vec::new(),
        "UTMACCTL" if instruction.has("PF") => Vec::new(),
        "FENCE" | "UTMACCTL" if instruction.has("S") => site(Op::proxy_fence(Scope::Block)),
        "FENCE" | "UTMACCTL" => site(Op::proxy_fence(Scope::Gpu)),

        // All that is left of a `bar.warp.sync` in converged code.
        "NOP" if hint.is_none_or(|hint| hint.has("warp")) => vec![WARP],
        // ptxas reads the active mask, and sums over the warp, to issue one atomic for all lanes.
        "VOTE" | "VOTEU" if instruction.operands.ends_with("PT") => Vec::new(),
        name if COLLECTIVES.contains(name) => match hinted("atom") || hinted("red") {
            true => Vec::new(),
            false => vec![WARP],
        },
        name if is_harmless(name) => Vec::new(),

        "TEX" | "TLD" | "TLD4" | "TMML" | "TXD" => {
            opaque("a texture read, whose address is not known")
        }
        "SUATOM" | "SULD" | "SURED" | "SUST" => {
            opaque("a surface access, whose address is not known")
        }
        _ => opaque("an instruction that is not understood"),
    }
}

/// The scope that a `MEMBAR` or a strong access has in the machine code, where cluster is gpu.
pub fn machine_scope(instruction: &Instruction<'_>) -> Option<Scope> {
    if instruction.name() != "MEMBAR" && !instruction.has_any(&["STRONG", "MMIO"]) {
        return None;
    }
    instruction.modifiers().find_map(|modifier| match modifier {
        "CTA" | "SM" => Some(Scope::Block),
        "GPU" => Some(Scope::Gpu),
        "SYS" | "VC" => Some(Scope::Sys),
        _ => None,
    })
}

/// Whether PTX of this scope is compiled to that machine scope.
pub fn lowers_to(scope: Scope, machine: Scope) -> bool {
    scope == machine || (scope, machine) == (Scope::Cluster, Scope::Gpu)
}

fn ordinary(
    instruction: &Instruction<'_>,
    hint: Option<Hint<'_>>,
    kind: AccessKind,
    space: Space,
) -> Access {
    let machine = machine_scope(instruction);
    let order = Order::Relaxed;
    let unhinted = match (kind, machine) {
        (Atomic, Some(scope)) => Strength::Scoped(Semantics { scope, order }),
        (Load | Store, None) if space != Space::Shared => Strength::Plain,
        // Relaxed, volatile and cache-hinted accesses look alike, and in shared memory plain ones too.
        _ => Strength::Volatile,
    };
    let written = hint.and_then(|hint| as_written(hint, kind, machine));
    let (kind, strength) = written.unwrap_or((kind, unhinted));
    let space = match space {
        Space::Generic if hint.is_some_and(|it| it.has("shared::cluster")) => Space::ClusterShared,
        _ => space,
    };
    let result = instruction
        .operands()
        .find(|operand| !operand.starts_with('P'));
    Access {
        width: Some(width(instruction)),
        value_used: kind.reads()
            && result.is_some_and(|result| result.starts_with('R') && result != "RZ"),
        ..Access::new(kind, space, strength)
    }
}

/// `None` if the statement cannot be what this instruction stands for.
fn as_written(
    hint: Hint<'_>,
    kind: AccessKind,
    machine: Option<Scope>,
) -> Option<(AccessKind, Strength)> {
    let kind = match (hint.name(), kind) {
        ("ld" | "ldu", Load) | ("st" | "mbarrier", Store) | ("atom", Atomic) => kind,
        ("red", Atomic) => Reduction,
        // A part of the loop that stands in for an atomic which the hardware lacks.
        ("atom" | "red", _) if machine.is_none() => return Some((kind, Strength::Plain)),
        _ => return None,
    };
    if hint.has_any(&["volatile", "mmio"]) {
        return Some((kind, Strength::Volatile));
    }
    if hint.order().is_none() && matches!(kind, Load | Store) {
        let has_cache_hint = hint.has_any(&["ca", "cg", "cv", "wb", "wt"]);
        return (machine.is_none() || has_cache_hint).then_some((kind, Strength::Plain));
    }
    let semantics = hint.semantics_or(Scope::Gpu, Order::Relaxed);
    let fits = machine.is_none_or(|machine| lowers_to(semantics.scope, machine));
    fits.then_some((kind, Strength::Scoped(semantics)))
}

pub fn width(instruction: &Instruction<'_>) -> u32 {
    let bytes = instruction.modifiers().find_map(|modifier| {
        let name = modifier.trim_start_matches(['U', 'S', 'B', 'F']);
        let (bits, lanes) = name.split_once('x').unwrap_or((name, "1"));
        let bits = bits.parse::<u16>().ok().filter(|bits| *bits >= 8)?;
        Some(u32::from(bits) / 8 * u32::from(lanes.parse::<u8>().ok()?))
    });
    bytes.unwrap_or(4)
}

/// The read, the write and, for a copy into shared memory, the arrival that announces it.
fn bulk_copy(kind: AccessKind, to: Space, from: Space) -> Vec<Step> {
    let ends = match to {
        Space::Global => Completion::Scoreboard,
        _ => Completion::Mbarrier,
    };
    let strength = match kind {
        Reduction => Strength::Volatile,
        _ => Strength::Plain,
    };
    let mut steps = vec![
        Step::Asynchronous(Access::new(Load, from, Strength::Plain), ends),
        Step::Asynchronous(Access::new(kind, to, strength), ends),
    ];
    steps.extend((ends == Completion::Mbarrier).then(|| completion(Scope::Cluster)));
    steps
}

/// The arrival that ends an asynchronous operation publishes nothing else of the thread's.
fn completion(scope: Scope) -> Step {
    let semantics = Semantics {
        scope,
        order: Order::Relaxed,
    };
    Step::Site(Op::mbarrier(false, semantics))
}

fn mbarrier(waits: bool, hint: Option<Hint<'_>>, order: Order) -> Step {
    let scope = Scope::Block;
    let semantics = match hint.filter(|hint| hint.name() == "mbarrier") {
        Some(hint) => hint.semantics_or(scope, order),
        None => Semantics { scope, order },
    };
    Step::Site(Op::mbarrier(waits, semantics))
}

fn mbarrier_wait(hint: Option<Hint<'_>>) -> Vec<Step> {
    let wait = mbarrier(true, hint, Order::Acquire);
    vec![Step::Await(Completion::Mbarrier), wait]
}

fn block_barrier(instruction: &Instruction<'_>, waits: bool) -> Op {
    let numbers = instruction
        .operands()
        .filter(|operand| !operand.contains('P'));
    Op::Barrier(Barrier::Block {
        id: instruction.operand(0).and_then(integer),
        whole_block: numbers.count() <= 1,
        waits,
        joins: Joins::AnyInstruction,
    })
}
