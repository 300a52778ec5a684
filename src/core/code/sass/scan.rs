//! A quick look at the instruction encodings, to pass over kernels without running nvdisasm.
//!
//! It may say yes for a kernel with nothing to advise on. It says no only if no scope or order in the
//! kernel costs anything: atomics on shared memory, for one, are the same code at every scope.

use super::{Error, INSTRUCTION_BYTES, parse};
use crate::code::image::{Cubin, Function};
use crate::code::traits::{Traits, launches_child};
use crate::model::{Scope, SiteKind};
use std::collections::BTreeSet;

/// The bits of an instruction that matter here. The low nine give the operation, and the next three
/// the form of its operands.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    /// `ATOM`, `ATOMG`, `RED`, `REDG`, `LDGMC`.
    Atomic,
    /// `ATOMG` with no scope, as in cuBLAS's own kernels. It has nothing to weaken.
    WeakAtomic,
    /// `LD`, `LDG`, `ST` or `STG` with `.STRONG`.
    Strong,
    Membar,
    /// `MEMBAR.ALL.CTA`, which can be the first part of a wider one.
    BlockMembar,
    /// `CCTL.IVALL`.
    Invalidate,
    /// `FENCE.VIEW` or `UCGABAR_ARV`, to which a `MEMBAR` just before it belongs.
    EndsRelease,
    /// `UCGABAR_WAIT`, to which a `CCTL` just after it belongs.
    ClusterWait,
    IndirectCall,
    /// Any other access, or a jump.
    Separator,
    Other,
}

/// For a load or a store.
pub(super) fn is_strong(bits: u128, arch: u32) -> bool {
    match (arch, bits >> 77 & 0xf) {
        (..80, semantics) => semantics >= 8,
        (_, semantics) => semantics > 4,
    }
}

fn kind(bits: u128, arch: u32) -> Kind {
    let is_never_run = bits >> 12 & 0xf == 0xf;
    match (bits & 0x1ff, bits & 0xfff) {
        _ if is_never_run => Kind::Other,
        (0x1a8, _) if arch >= 80 && bits >> 77 & 0xf == 0 => Kind::WeakAtomic,
        (0x18a | 0x18b | 0x18e | 0x1a2..=0x1a4 | 0x1a6 | 0x1a8 | 0x1a9, _) => Kind::Atomic,
        (0x180 | 0x181 | 0x185 | 0x186, _) if is_strong(bits, arch) => Kind::Strong,
        (0x192, _) if bits >> 76 & 0xf == 8 => Kind::BlockMembar,
        (0x192, _) => Kind::Membar,
        (0x18f, _) if bits >> 87 & 0xf == 4 => Kind::Invalidate,
        (_, 0x3c6 | 0x9c7) => Kind::EndsRelease,
        (_, 0xdc7) => Kind::ClusterWait,
        // `ERRBAR` and `CGAERRBAR` separate nothing.
        (0x1ab, _) => Kind::Other,
        (_, 0x343) => Kind::IndirectCall,
        (0x143..=0x150 | 0x180..=0x1ff, _) => Kind::Separator,
        _ => Kind::Other,
    }
}

struct Scanner<'a> {
    cubin: Cubin<'a>,
    arch: u32,
    /// Without the PTX, a strong load or store on its own counts as volatile.
    has_ptx: bool,
}

impl<'a> Scanner<'a> {
    fn new(bytes: &'a [u8]) -> Result<Scanner<'a>, Error> {
        let cubin = parse(bytes)?;
        Ok(Scanner {
            arch: cubin.arch().number,
            has_ptx: cubin.has_ptx(),
            cubin,
        })
    }

    /// The kernel and all that it may call.
    fn reachable(&self, kernel: Function<'a>) -> Vec<Function<'a>> {
        let mut functions = self.cubin.with_callees([kernel]);
        let mut kinds = functions.iter().flat_map(|it| it.kinds(self.arch));
        if kinds.any(|kind| kind == Kind::IndirectCall) {
            functions.extend(self.cubin.functions().filter(|it| !it.is_kernel));
        }
        functions
    }

    fn kernel_synchronizes(&self, kernel: Function<'a>) -> bool {
        self.reachable(kernel)
            .iter()
            .any(|function| self.synchronizes(function))
    }

    fn synchronizes(&self, function: &Function<'_>) -> bool {
        let mut previous = Kind::Separator;
        function.kinds(self.arch).any(
            |kind| match (std::mem::replace(&mut previous, kind), kind) {
                (Kind::Membar | Kind::BlockMembar, Kind::EndsRelease)
                | (Kind::BlockMembar, Kind::Membar)
                | (Kind::ClusterWait, Kind::Invalidate) => false,
                (Kind::Membar | Kind::BlockMembar, _) | (_, Kind::Atomic | Kind::Invalidate) => {
                    true
                }
                (_, Kind::Strong | Kind::WeakAtomic) => self.has_ptx,
                _ => false,
            },
        )
    }
}

impl<'a> Function<'a> {
    /// The bits of each instruction.
    pub(super) fn encodings(&self) -> impl Iterator<Item = u128> + use<'a> {
        let (instructions, _) = self.code.as_chunks::<INSTRUCTION_BYTES>();
        instructions.iter().copied().map(u128::from_le_bytes)
    }

    fn kinds(&self, arch: u32) -> impl Iterator<Item = Kind> + use<'a> {
        let kinds = self.encodings().map(move |bits| kind(bits, arch));
        kinds.filter(|kind| *kind != Kind::Other)
    }

    /// `BRX`, `JMX`, or their forms for a uniform register.
    pub(super) fn has_jump_table(&self) -> bool {
        self.encodings()
            .any(|bits| matches!(bits & 0x1ff, 0x149 | 0x14c | 0x158 | 0x159))
    }

    /// The kinds of operation that its own code may hold. Their scopes are not known.
    pub(crate) fn operations(&self, arch: u32) -> BTreeSet<(SiteKind, Option<Scope>)> {
        let each = self.kinds(arch).flat_map(|kind| match kind {
            Kind::Atomic | Kind::WeakAtomic => &[SiteKind::Atomic][..],
            Kind::Strong => &[SiteKind::Load, SiteKind::Store],
            Kind::Membar => &[SiteKind::Fence, SiteKind::MbarrierArrive],
            Kind::Invalidate => &[SiteKind::Fence, SiteKind::MbarrierWait],
            Kind::EndsRelease => &[SiteKind::ProxyFence, SiteKind::ClusterArrive],
            _ => &[],
        });
        each.map(|&kind| (kind, None)).collect()
    }
}

/// Whether the kernel may hold a fence, an atomic or an ordered access.
pub fn may_synchronize(cubin: &[u8], kernel: &str) -> Result<bool, Error> {
    let scanner = Scanner::new(cubin)?;
    Ok(scanner.kernel_synchronizes(scanner.cubin.kernel(kernel)?))
}

pub fn traits(cubin: &[u8], kernel: &str) -> Result<Traits, Error> {
    const PREEXIT: u128 = 0x82d;
    const ACQBULK: u128 = 0x82e;
    let scanner = Scanner::new(cubin)?;
    let mut traits = Traits {
        may_overtake: true,
        ..Traits::default()
    };
    for function in scanner.reachable(scanner.cubin.kernel(kernel)?) {
        traits.may_launch |= launches_child(function.name);
        for bits in function.encodings() {
            let kind = kind(bits, scanner.arch);
            let is_strong_load = kind == Kind::Strong && matches!(bits & 0x1ff, 0x180 | 0x181);
            let is_atomic = matches!(kind, Kind::Atomic | Kind::WeakAtomic);
            traits.may_poll |= is_strong_load || is_atomic;
            traits.has_strong_access |= kind == Kind::Strong || is_atomic;
            traits.triggers_dependents |= bits & 0xfff == PREEXIT;
            traits.may_overtake &= bits & 0xfff != ACQBULK;
        }
    }
    // Its children may do anything.
    traits.may_poll |= traits.may_launch;
    traits.has_strong_access |= traits.may_launch;
    Ok(traits)
}

/// Whether the kernel may read `__constant__` memory.
pub fn reads_constants(cubin: &[u8], kernel: &str) -> Result<bool, Error> {
    const USERS_BANK: u128 = 3;
    let scanner = Scanner::new(cubin)?;
    // In these two forms an operand is a constant.
    let reads = |bits: u128| matches!(bits >> 9 & 7, 3 | 5) && bits >> 54 & 0x1f == USERS_BANK;
    let functions = scanner.reachable(scanner.cubin.kernel(kernel)?);
    let has_bank = scanner.cubin.section(".nv.constant3").is_some();
    Ok(has_bank && functions.iter().flat_map(Function::encodings).any(reads))
}

/// The names of the kernels for which [`may_synchronize`] holds.
pub fn synchronizing_kernels(cubin: &[u8]) -> Result<Vec<&str>, Error> {
    let scanner = Scanner::new(cubin)?;
    let kernels = scanner
        .cubin
        .kernels()
        .filter(|kernel| scanner.kernel_synchronizes(*kernel));
    Ok(kernels.map(|kernel| kernel.name).collect())
}
