//! Chooses whether a kernel is read from PTX or from machine code, for the recorder and for `inspect`.
//!
//! PTX comes first, as it has scopes, orders and source lines as they were written. A kernel that neither
//! can show whole is unknown, and never "nothing to advise on".

use super::image::{self, Code};
use super::ptx::{self, KernelCode, Module};
use super::{sass, source};
use crate::config::RecorderKind;
use crate::model::{CodeKind, Kernel, Op, SiteGraph};
use std::sync::{Arc, OnceLock};

/// Why some of an image's PTX is not among its modules.
#[derive(Clone, Debug, thiserror::Error)]
pub enum BadPtx {
    #[error(transparent)]
    Packed(#[from] image::Error),
    #[error(transparent)]
    Syntax(#[from] ptx::Error),
}

/// Why a kernel's PTX cannot stand for the code that runs.
#[derive(Clone, Debug, thiserror::Error)]
pub enum NoPtx {
    #[error("it has no PTX for this GPU")]
    Absent,
    #[error("its PTX cannot be read ({0})")]
    Bad(BadPtx),
    #[error("it calls a function of another unit")]
    CallsOtherUnit,
    #[error("it was linked from units with different ptxas options")]
    MixedOptions,
    #[error("its cubin does not say which cache options ptxas was given")]
    HiddenCacheOption,
}

/// Why a kernel's synchronization cannot be seen.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Unreadable {
    #[error(transparent)]
    Ptx(NoPtx),
    #[error("{0}, and `--recorder ptx` leaves machine code alone")]
    SassIsOff(NoPtx),
    #[error("its machine code cannot be read: {0}")]
    Sass(sass::Error),
    #[error("it calls a function that may synchronize, through a pointer")]
    Callee(CodeKind),
}

impl Unreadable {
    pub fn code(&self) -> CodeKind {
        match self {
            Unreadable::Ptx(_) => CodeKind::Ptx,
            Unreadable::SassIsOff(_) | Unreadable::Sass(_) => CodeKind::Sass,
            Unreadable::Callee(code) => *code,
        }
    }
}

pub enum Choice<'a, T> {
    NothingToAdvise,
    Ptx(T),
    /// The cubin to disassemble, if the kernel may synchronize. [`check_disassembled`] takes the result.
    Sass(&'a [u8]),
    /// It calls through pointers, which only a recorded launch of this cubin can follow. Failing that, it is
    /// what its PTX shows.
    SassFirst(&'a [u8], Result<T, Unreadable>),
}

/// What one GPU runs of one image. Its PTX is parsed when it is first needed.
pub struct Reader {
    pub code: Code,
    ptx: OnceLock<(Vec<Arc<Module>>, Option<BadPtx>)>,
}

impl Reader {
    pub fn new(code: Code) -> Reader {
        let ptx = OnceLock::new();
        Reader { code, ptx }
    }

    fn ptx(&self) -> &(Vec<Arc<Module>>, Option<BadPtx>) {
        self.ptx.get_or_init(|| {
            let mut problem = self.code.ptx_error().cloned().map(BadPtx::from);
            let mut modules = Vec::new();
            for text in self.code.ptx() {
                match Module::parse(text) {
                    Ok(module) => modules.push(Arc::new(module)),
                    Err(error) => problem = Some(error.into()),
                }
            }
            (modules, problem)
        })
    }

    pub fn modules(&self) -> &[Arc<Module>] {
        &self.ptx().0
    }

    pub fn ptx_problem(&self) -> Option<&BadPtx> {
        self.ptx().1.as_ref()
    }

    pub fn module_of(&self, kernel: &str) -> Option<&Arc<Module>> {
        self.modules().iter().find(|it| it.has_kernel(kernel))
    }

    /// `accept` may turn the PTX down for a reason of the caller's own.
    pub fn choose<T>(
        &self,
        kernel: &str,
        recorder: RecorderKind,
        accept: impl FnOnce(&Arc<Module>, KernelCode) -> Result<T, NoPtx>,
    ) -> Result<Choice<'_, T>, Unreadable> {
        let cubin = self.code.cubin_of(kernel);
        if let (RecorderKind::Sass, Some(cubin)) = (recorder, cubin) {
            return Ok(Choice::Sass(cubin));
        }
        let lacking_callees = |of_ptx: Result<T, _>| match cubin {
            Some(cubin) if recorder == RecorderKind::Auto => Ok(Choice::SassFirst(cubin, of_ptx)),
            _ => of_ptx.map(Choice::Ptx),
        };
        let no_ptx = match self.read_ptx(kernel) {
            Ok(None) => return Ok(Choice::NothingToAdvise),
            Ok(Some((_, code))) if !code.graph.has_scoped_sites() && !code.launches_children => {
                return match calls_unread_code(&code.graph) && self.has_pointer_targets() {
                    true => lacking_callees(Err(Unreadable::Callee(CodeKind::Ptx))),
                    false => Ok(Choice::NothingToAdvise),
                };
            }
            Ok(Some((module, code))) => {
                // With child grids, no recorder can do more.
                let lacks_callees = calls_unread_code(&code.graph) && !code.launches_children;
                match accept(module, code) {
                    Ok(accepted) if lacks_callees => return lacking_callees(Ok(accepted)),
                    Ok(accepted) => return Ok(Choice::Ptx(accepted)),
                    Err(no_ptx) => no_ptx,
                }
            }
            Err(no_ptx) => no_ptx,
        };
        match cubin {
            Some(cubin) if recorder == RecorderKind::Auto => Ok(Choice::Sass(cubin)),
            Some(cubin) if matches!(sass::may_synchronize(cubin, kernel), Ok(false)) => {
                Ok(Choice::NothingToAdvise)
            }
            Some(_) => Err(Unreadable::SassIsOff(no_ptx)),
            None => Err(Unreadable::Ptx(no_ptx)),
        }
    }

    /// After a device link, the fences can be in a function that this PTX only declares. With no cubin
    /// to show them, the kernel's own operations are still worth listing.
    pub fn is_best_read_as_ptx(&self, code: &KernelCode) -> bool {
        code.is_self_contained()
            || (self.code.cubin_of(&code.name).is_none() && code.graph.has_scoped_sites())
    }

    /// Whether a function that synchronizes may be called through a pointer.
    fn has_pointer_targets(&self) -> bool {
        let mut modules = self.modules().iter();
        self.ptx_problem().is_some() || modules.any(|it| it.may_synchronize_by_pointer())
    }

    /// `None` if a quick look finds no synchronization.
    fn read_ptx(&self, kernel: &str) -> Result<Option<(&Arc<Module>, KernelCode)>, NoPtx> {
        let absent = || {
            self.ptx_problem()
                .cloned()
                .map_or(NoPtx::Absent, NoPtx::Bad)
        };
        let module = self.module_of(kernel).ok_or_else(absent)?;
        if !module.may_synchronize(kernel) {
            return Ok(None);
        }
        let code = (module.read_kernel(kernel)).map_err(|error| NoPtx::Bad(error.into()))?;
        match code.launches_children || self.is_best_read_as_ptx(&code) {
            true => Ok(Some((module, code))),
            false => Err(NoPtx::CallsOtherUnit),
        }
    }
}

/// Whether it calls code that the graph lacks, through a pointer or in another unit.
fn calls_unread_code(graph: &SiteGraph) -> bool {
    graph.sites.iter().any(|site| {
        matches!(&site.op, Op::Opaque(what) if !what.contains("`printf`"))
            && (site.origin.instruction.to_ascii_lowercase()).starts_with("call")
    })
}

/// `None` if the kernel has nothing to advise on.
pub fn check_disassembled(read: Result<Kernel, sass::Error>) -> Result<Option<Kernel>, Unreadable> {
    match read.map_err(Unreadable::Sass)? {
        kernel if kernel.graph.has_scoped_sites() => Ok(Some(kernel)),
        kernel if calls_unread_code(&kernel.graph) => Err(Unreadable::Callee(CodeKind::Sass)),
        _ => Ok(None),
    }
}

/// Stands in a recording for a kernel that could not be read.
pub fn kernel_without_sites(name: &str, code: CodeKind, arch: u32) -> Kernel {
    Kernel {
        name: name.into(),
        module: None,
        build: String::new(),
        code,
        arch,
        ptx_version: None,
        graph: SiteGraph::default(),
        launched_from: None,
        facts: Vec::new(),
        gaps: Vec::new(),
    }
}

/// Whether `--kernel` with these parts of names asks for a kernel.
pub fn is_selected(parts: &[String], kernel: &str) -> bool {
    let has_part = |name: &str| parts.iter().any(|part| name.contains(part));
    parts.is_empty() || has_part(kernel) || has_part(&source::demangle(kernel))
}
