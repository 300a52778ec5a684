//! A quick look at the instruction encodings, to pass over kernels without running nvdisasm.
//!
//! It may say yes for a kernel with nothing to advise on. It says no only if no scope or order in the
//! kernel costs anything: atomics on shared memory, for one, are the same code at every scope.

use super::{Error, INSTRUCTION_BYTES, parse};
use crate::code::image::{Cubin, Function};
use crate::code::traits::{Traits, launches_child};
use crate::model::SiteKind;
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
    /// `ERRBAR`, `CGAERRBAR`.
    Filler,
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

fn kind(instruction: &[u8; INSTRUCTION_BYTES], arch: u32) -> Kind {
    let bits = u128::from_le_bytes(*instruction);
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
        (0x1ab, _) => Kind::Filler,
        (_, 0x343) => Kind::IndirectCall,
        (0x143..=0x150 | 0x180..=0x1ff, _) => Kind::Separator,
        _ => Kind::Other,
    }
}

fn kinds(code: &[u8], arch: u32) -> impl Iterator<Item = Kind> + '_ {
    let (instructions, _) = code.as_chunks();
    let kinds = instructions
        .iter()
        .map(move |instruction| kind(instruction, arch));
    kinds.filter(|kind| !matches!(kind, Kind::Other | Kind::Filler))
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
        let calls_by_pointer = |function: &Function<'_>| {
            kinds(function.code, self.arch).any(|kind| kind == Kind::IndirectCall)
        };
        if functions.iter().any(calls_by_pointer) {
            functions.extend(
                self.cubin
                    .functions()
                    .filter(|function| !function.is_kernel),
            );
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
        kinds(function.code, self.arch).any(|kind| {
            match (std::mem::replace(&mut previous, kind), kind) {
                (Kind::Membar | Kind::BlockMembar, Kind::EndsRelease)
                | (Kind::BlockMembar, Kind::Membar)
                | (Kind::ClusterWait, Kind::Invalidate) => false,
                (Kind::Membar | Kind::BlockMembar, _) | (_, Kind::Atomic | Kind::Invalidate) => {
                    true
                }
                (_, Kind::Strong | Kind::WeakAtomic) => self.has_ptx,
                _ => false,
            }
        })
    }
}

impl Function<'_> {
    /// `BRX`, `JMX`, or their forms for a uniform register.
    pub(super) fn has_jump_table(&self) -> bool {
        let is_table_jump = |it: &[u8; INSTRUCTION_BYTES]| {
            matches!(
                u128::from_le_bytes(*it) & 0x1ff,
                0x149 | 0x14c | 0x158 | 0x159
            )
        };
        self.code.as_chunks().0.iter().any(is_table_jump)
    }

    /// The kinds of operation that its own code may hold.
    pub(crate) fn operations(&self, arch: u32) -> BTreeSet<SiteKind> {
        let each = kinds(self.code, arch).flat_map(|kind| match kind {
            Kind::Atomic | Kind::WeakAtomic => &[SiteKind::Atomic][..],
            Kind::Strong => &[SiteKind::Load, SiteKind::Store],
            Kind::Membar => &[SiteKind::Fence, SiteKind::MbarrierArrive],
            Kind::Invalidate => &[SiteKind::Fence, SiteKind::MbarrierWait],
            Kind::EndsRelease => &[SiteKind::ProxyFence, SiteKind::ClusterArrive],
            _ => &[],
        });
        each.copied().collect()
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
    let (mut traits, arch) = (
        Traits {
            may_overtake: true,
            ..Traits::default()
        },
        scanner.arch,
    );
    for function in scanner.reachable(scanner.cubin.kernel(kernel)?) {
        traits.may_launch |= launches_child(function.name);
        for instruction in function.code.as_chunks().0 {
            let (kind, bits) = (kind(instruction, arch), u128::from_le_bytes(*instruction));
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
    let reads = |instruction: &[u8; INSTRUCTION_BYTES]| {
        let bits = u128::from_le_bytes(*instruction);
        // In these two forms an operand is a constant.
        matches!(bits >> 9 & 7, 3 | 5) && bits >> 54 & 0x1f == USERS_BANK
    };
    let functions = scanner.reachable(scanner.cubin.kernel(kernel)?);
    let has_bank = scanner.cubin.section(".nv.constant3").is_some();
    Ok(has_bank
        && functions
            .iter()
            .any(|it| it.code.as_chunks().0.iter().any(reads)))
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
