//! Reads all the kernels of one image.

use scope_advice_core::code::copies::{self, Unit};
use scope_advice_core::code::image::{Code, Cubin};
use scope_advice_core::code::ptx::KernelCode;
use scope_advice_core::code::reader::{self, Choice, NoPtx, Unreadable};
use scope_advice_core::code::sass::{self, Disassembler};
use scope_advice_core::config::RecorderKind;
use scope_advice_core::model::{Gap, GapCause, GapEffect, Kernel, RunId};
use std::collections::{BTreeSet, HashSet};
use std::sync::{Mutex, OnceLock, PoisonError};

#[derive(Default)]
pub struct Found {
    /// How many kernels passed the filter.
    pub matching: usize,
    /// Those that synchronize, or could not be read.
    pub kernels: Vec<Kernel>,
}

pub struct Reader<'a> {
    device: u32,
    filters: &'a [String],
    /// The kernels that no filter matched.
    passed_over: Mutex<BTreeSet<String>>,
    /// Looked for when machine code first has to be read.
    disassembler: OnceLock<Result<Disassembler, sass::Error>>,
}

impl<'a> Reader<'a> {
    pub fn new(device: u32, filters: &'a [String]) -> Reader<'a> {
        Reader {
            device,
            filters,
            passed_over: Mutex::default(),
            disassembler: OnceLock::new(),
        }
    }

    /// Why there is no nvdisasm, if one was needed.
    pub fn missing_disassembler(&self) -> Option<&sass::Error> {
        self.disassembler.get()?.as_ref().err()
    }

    pub fn into_passed_over(self) -> BTreeSet<String> {
        (self.passed_over.into_inner()).unwrap_or_else(PoisonError::into_inner)
    }

    pub fn read_image(&self, image: &[u8]) -> anyhow::Result<Found> {
        let image = reader::Reader::new(Code::select(image, self.device)?);
        let code = &image.code;
        let mut found = Found::default();
        if code.cubin().is_none() {
            if let Some(problem) = image.ptx_problem() {
                return Err(problem.clone().into());
            }
            let names = image.modules().iter().flat_map(|it| it.kernel_names());
            self.read_from_ptx(&image, names, &mut found);
        }
        for cubin in code.cubins() {
            let parsed = Cubin::parse(cubin)?;
            let left = self.read_from_ptx(&image, parsed.kernels().map(|it| it.name), &mut found);
            found.kernels.extend(self.disassemble(code, cubin, left));
        }
        Ok(found)
    }

    /// What else in the image an edit of a line may change.
    pub fn other_copies(&self, image: &[u8], binary: &str) -> anyhow::Result<copies::Found> {
        let Some(unit) = Unit::open(image, self.device, Some(binary))? else {
            return Ok(copies::Found::default());
        };
        let mut found = unit.read(|name| self.is_wanted(name));
        found.suspects.extend(unit.code_without_lines());
        Ok(found)
    }

    fn is_wanted(&self, name: &str) -> bool {
        let is_wanted = reader::is_selected(self.filters, name);
        if !is_wanted && let Ok(mut names) = self.passed_over.lock() {
            names.insert(name.to_owned());
        }
        is_wanted
    }

    /// Returns the kernels that are left for the disassembler.
    fn read_from_ptx<'n>(
        &self,
        image: &reader::Reader,
        names: impl Iterator<Item = &'n str>,
        found: &mut Found,
    ) -> Vec<&'n str> {
        // A kernel that launches child grids is offered as PTX even if that lacks a callee.
        let accept = |_: &_, code: KernelCode| match image.is_best_read_as_ptx(&code) {
            true => Ok(code.to_kernel()),
            false => Err(NoPtx::CallsOtherUnit),
        };
        let mut left = Vec::new();
        for name in names.filter(|name| self.is_wanted(name)) {
            found.matching += 1;
            match image.choose(name, RecorderKind::Auto, accept) {
                Ok(Choice::NothingToAdvise) => {}
                Ok(Choice::Ptx(kernel) | Choice::SassFirst(_, Ok(kernel))) => {
                    if kernel.graph.has_scoped_sites() {
                        found.kernels.push(kernel);
                    }
                }
                Ok(Choice::Sass(_)) => left.push(name),
                Err(why) | Ok(Choice::SassFirst(_, Err(why))) => {
                    found.kernels.push(unknown(name, &image.code, why))
                }
            }
        }
        left
    }

    fn disassemble(&self, code: &Code, cubin: &[u8], mut names: Vec<&str>) -> Vec<Kernel> {
        let mut read = || {
            let synchronizing: HashSet<_> = HashSet::from_iter(sass::synchronizing_kernels(cubin)?);
            names.retain(|name| synchronizing.contains(name));
            if names.is_empty() {
                return Ok(Vec::new());
            }
            let disassembler = self.disassembler.get_or_init(Disassembler::find);
            disassembler.clone()?.read_kernels(cubin, &names)
        };
        let results = read().unwrap_or_else(|error| vec![Err(error); names.len()]);
        let check = |(name, read): (&&str, _)| {
            reader::check_disassembled(read).unwrap_or_else(|why| Some(unknown(name, code, why)))
        };
        names.iter().zip(results).filter_map(check).collect()
    }
}

fn unknown(name: &str, code: &Code, why: Unreadable) -> Kernel {
    Kernel {
        gaps: vec![Gap {
            run: RunId(0),
            effect: GapEffect::Unknown,
            cause: GapCause::Code,
            reason: why.to_string(),
            launches: 0,
            blocks_per_cluster: 1,
        }],
        ..reader::kernel_without_sites(name, why.code(), code.arch().number)
    }
}
