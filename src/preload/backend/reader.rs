//! Reads a kernel at its first launch, and enters it in the journal.

use super::copies::{self, Launched, Search};
use super::disassembler::CachedDisassembler;
use super::jobs::BackgroundJobs;
use super::kernel::{Method, SyncKernel};
use super::pointer_calls::{self, Numbered, PointerCalls};
use super::ptx::PtxKernel;
use super::sass::SassKernel;
use crate::record::KernelInfo;
use crate::state::Program;
use crate::state::modules::{Image, Origin};
use crate::sys::objects;
use scope_advice_core::code::image::{Code, Cubin};
use scope_advice_core::code::ptx::{KernelCode, Module};
use scope_advice_core::code::reader::{self, Choice, NoPtx, Reader, Unreadable};
use scope_advice_core::code::sass::{self, Numbering};
use scope_advice_core::code::{copies::lines, source, traits::Traits};
use scope_advice_core::model::{CodeKind, GapCause, Kernel, Scope};
use scope_advice_core::recording::{GapReason, kernel_name};
use scope_advice_core::shadow::FixedDimensions;
use std::sync::Arc;
use std::time::Instant;

enum Reading {
    NothingToAdvise,
    /// The user has left it out. The search for copies of a line still finds it.
    NotSelected,
    /// With a numbering if its calls through pointers are followed.
    Synchronizes(Box<Kernel>, Method, Option<Arc<Numbering>>),
}

impl Reading {
    fn unknown(name: &str, code: CodeKind, arch: u32, reason: String) -> Reading {
        let kernel = reader::kernel_without_sites(name, code, arch);
        Reading::Synchronizes(
            kernel.into(),
            Method::None(GapReason::unknown(reason)),
            None,
        )
    }
}

pub(super) fn name_of(origin: &Origin) -> &str {
    origin
        .name
        .as_deref()
        .unwrap_or("(a kernel without a name)")
}

fn has_lines(cubin: &[u8]) -> bool {
    Cubin::parse(cubin).is_ok_and(|it| it.section(".debug_line").is_some())
}

type Unpacked = (Arc<Image>, Arc<Reader>);

pub struct KernelReader {
    program: &'static Program,
    machine_code: CachedDisassembler,
    pointer_calls: PointerCalls,
    jobs: BackgroundJobs,
    pub(super) copies: Search,
}

impl KernelReader {
    pub(super) fn new(program: &'static Program) -> KernelReader {
        let (machine_code, pointer_calls, jobs, copies) = Default::default();
        KernelReader {
            program,
            machine_code,
            pointer_calls,
            jobs,
            copies,
        }
    }

    /// Does all reading that was put off, and searches what has been loaded since.
    pub fn finish(&self) {
        let journal = self.program.journal;
        self.jobs.finish(journal);
        for launched in self.pointer_calls.read(journal, &self.machine_code) {
            self.copies.run(self.program, Some(&launched));
        }
        self.copies.run(self.program, None);
    }

    /// `None` if the kernel runs untouched.
    pub(super) fn read(
        &'static self,
        origin: &Origin,
        arch: u32,
        traits: Traits,
    ) -> Option<SyncKernel> {
        let start = Instant::now();
        let name = name_of(origin);
        if (self.program.journal.mode.tuner()).is_some_and(|it| !it.has_name(name)) {
            return None;
        }
        let _waiting = self.program.journal.progress.of("reading", name);
        let unpacked = self.program.modules.unpack(origin, arch);
        let reading = match &unpacked {
            Ok(unpacked) => self
                .read_code(name, unpacked)
                .unwrap_or_else(|why| Reading::unknown(name, why.code(), arch, why.to_string())),
            Err(problem) => {
                let reason = format!("its code was not found: {problem}");
                Reading::unknown(name, CodeKind::Sass, arch, reason)
            }
        };
        let has_hidden_calls =
            matches!(&reading, Reading::Synchronizes(kernel, ..) if !kernel.graph.is_understood());
        if let (true, Ok((_, reader))) = (has_hidden_calls && !traits.may_launch, &unpacked) {
            self.note_children(name, reader);
        }
        self.enter(name, reading, unpacked.ok(), (arch, traits), start)
    }

    /// `None` if its machine code cannot be recorded.
    pub(super) fn read_as_sass(
        &'static self,
        origin: &Origin,
        arch: u32,
        traits: Traits,
    ) -> Option<SyncKernel> {
        let (start, name) = (Instant::now(), origin.name.as_ref()?);
        let unpacked = self.program.modules.unpack(origin, arch).ok()?;
        match self.read_sass(name, unpacked.1.code.cubin_of(name)?) {
            Ok(reading @ Reading::Synchronizes(_, Method::Sass(_), _)) => {
                self.enter(name, reading, Some(unpacked), (arch, traits), start)
            }
            _ => None,
        }
    }

    pub(super) fn traits(&self, origin: &Origin, arch: u32) -> Traits {
        let scan = || {
            let name = origin.name.as_ref()?;
            let (_, reader) = self.program.modules.unpack(origin, arch).ok()?;
            let traits = match reader.code.cubin_of(name) {
                Some(cubin) => sass::traits(cubin, name).ok()?,
                None => reader.module_of(name)?.traits(name),
            };
            // The parent itself may never be read.
            if traits.may_launch {
                self.note_children(name, &reader);
            }
            Some(traits)
        };
        scan().unwrap_or(Traits::ANY)
    }

    /// A kernel that makes calls which we cannot follow may launch those of its module whose address is taken.
    fn note_children(&self, parent: &str, reader: &Reader) {
        let launches =
            |it: &Arc<Module>| it.read_kernel(parent).is_ok_and(|it| it.launches_children);
        let children = match reader.code.cubin_of(parent).map(Cubin::parse) {
            Some(Ok(cubin)) => cubin
                .kernels_with_address_taken()
                .into_iter()
                .map(String::from)
                .collect(),
            _ if reader.module_of(parent).is_some_and(launches) => (reader.modules().iter())
                .flat_map(|it| it.kernel_names().map(String::from))
                .collect(),
            _ => Vec::new(),
        };
        let journal = self.program.journal;
        for child in &children {
            let [parent, child] = [parent, child].map(kernel_name);
            journal.note(format!(
                "Launches on the GPU are not seen, and {parent} can launch {child} there."
            ));
        }
        journal.child_kernels.lock().extend(children);
    }

    fn read_code(&self, name: &str, (image, reader): &Unpacked) -> Result<Reading, Unreadable> {
        let accept =
            |module: &Arc<Module>, code| self.accept_ptx(module, code, &reader.code, image);
        let journal = self.program.journal;
        match reader.choose(name, journal.config.recording.recorder, accept)? {
            Choice::NothingToAdvise => Ok(Reading::NothingToAdvise),
            Choice::Ptx(reading) | Choice::SassFirst(_, Ok(reading @ Reading::NotSelected)) => {
                Ok(reading)
            }
            Choice::Sass(cubin) => self.read_sass(name, cubin),
            // The SASS recorder has no trace.
            Choice::SassFirst(_, of_ptx) if journal.mode.tracing().is_some() => of_ptx,
            Choice::SassFirst(cubin, of_ptx) => match self.read_sass(name, cubin) {
                numbered @ Ok(Reading::Synchronizes(.., Some(_))) => numbered,
                _ => of_ptx,
            },
        }
    }

    /// The PTX must compile to a kernel that behaves as the program's own does.
    fn accept_ptx(
        &self,
        module: &Arc<Module>,
        code: KernelCode,
        built: &Code,
        image: &Image,
    ) -> Result<Reading, NoPtx> {
        let (name, kernel) = (&code.name, Box::new(code.to_kernel()));
        let selection = &self.program.journal.selection;
        if selection.passes_over(name, || !lines(&code.graph).is_empty()) {
            return Ok(Reading::NotSelected);
        }
        if code.launches_children {
            let reason = "its child grids can run beside it";
            let why = GapReason::worst_case(Scope::Sys, GapCause::Overlap, reason);
            return Ok(Reading::Synchronizes(kernel, Method::None(why), None));
        }
        if !code.is_self_contained() {
            return Err(NoPtx::CallsOtherUnit);
        }
        let options = (built.ptxas_options(name, &image.jit_options)).ok_or(NoPtx::MixedOptions)?;
        let cubin = built
            .cubin_of(name)
            .filter(|_| options == Default::default());
        if cubin.is_some_and(|cubin| sass::hides_cache_option(cubin, name, &code.graph)) {
            return Err(NoPtx::HiddenCacheOption);
        }
        let ptx = PtxKernel::new(module.clone(), code, options);
        Ok(Reading::Synchronizes(kernel, Method::Ptx(ptx.into()), None))
    }

    fn read_sass(&self, name: &str, cubin: &[u8]) -> Result<Reading, Unreadable> {
        if matches!(sass::may_synchronize(cubin, name), Ok(false)) {
            return Ok(Reading::NothingToAdvise);
        }
        let journal = self.program.journal;
        if !journal.filter.selects(name) || journal.selection.passes_over(name, || has_lines(cubin))
        {
            return Ok(Reading::NotSelected);
        }
        let (kernel, numbering) = match self.machine_code.read(cubin, name, None) {
            Ok(kernel) if Numbering::suits(&kernel.graph) => {
                let numbering = Numbering::new(cubin, name).map_err(Unreadable::Sass)?;
                (
                    pointer_calls::until_read(kernel, cubin),
                    Some(Arc::new(numbering)),
                )
            }
            read => match reader::check_disassembled(read)? {
                Some(kernel) => (kernel, None),
                None => return Ok(Reading::NothingToAdvise),
            },
        };
        let (method, numbering) = match self.program.sanitizer.library() {
            Ok(_) => (
                Method::Sass(SassKernel::new(&kernel, numbering.as_deref()).into()),
                numbering,
            ),
            Err(why) => (Method::None(GapReason::unknown(why.to_string())), None),
        };
        Ok(Reading::Synchronizes(kernel.into(), method, numbering))
    }

    fn enter(
        &'static self,
        name: &str,
        reading: Reading,
        from: Option<Unpacked>,
        (arch, traits): (u32, Traits),
        start: Instant,
    ) -> Option<SyncKernel> {
        let journal = self.program.journal;
        match reading {
            Reading::NothingToAdvise => journal.run.lock().kernels_without_sync += 1,
            _ => journal.filter.note_launch(name),
        }
        let kernel = match reading {
            Reading::Synchronizes(kernel, method, numbering) => {
                self.register(*kernel, method, numbering, from, arch, traits)
            }
            _ => None,
        };
        journal.add_cost(|costs| &mut costs.instrumentation_ms, start);
        let outcome = match kernel.as_ref().map(|it| &it.method) {
            None => "runs untouched",
            Some(Method::Ptx(_)) => "is recorded through PTX",
            Some(Method::Sass(_)) => "is recorded through SASS",
            Some(Method::None(why)) => &format!("is not recorded: {}", why.reason),
        };
        let took_ms = start.elapsed().as_secs_f64() * 1e3;
        journal.log(format_args!("{name} {outcome} (read in {took_ms:.1} ms)"));
        kernel
    }

    fn register(
        &'static self,
        mut kernel: Kernel,
        method: Method,
        numbering: Option<Arc<Numbering>>,
        from: Option<Unpacked>,
        arch: u32,
        traits: Traits,
    ) -> Option<SyncKernel> {
        let (journal, (image, reader)) = (self.program.journal, from.unzip());
        let (name, graph) = (kernel.name.clone(), kernel.graph.clone());
        let in_cubin = || {
            let cubin = Cubin::parse(reader.as_ref()?.code.cubin_of(&name)?).ok()?;
            Some(FixedDimensions::in_cubin(&cubin, &name))
        };
        let dimensions = match &method {
            Method::Ptx(ptx) => ptx.code.fixed_dimensions(&ptx.module),
            _ => in_cubin().unwrap_or_default(),
        };
        let is_selected = journal.filter.selects(&name);
        kernel.module = image.as_ref().and_then(|it| it.binary());
        let id = journal.add_kernel(kernel, !is_selected || !journal.selection.is_in_range())?;
        let launched = |has_lines: bool| {
            let image = image.as_ref().filter(|_| has_lines)?.detached()?;
            Some(Launched {
                image,
                name: name.clone(),
                id,
                arch,
            })
        };
        if let Some((numbering, reader)) = numbering.clone().zip(reader) {
            let numbered = Numbered {
                name: name.clone(),
                numbering,
                launched: launched(reader.code.cubin_of(&name).is_some_and(has_lines)),
                reader,
            };
            self.pointer_calls.add(journal, id, numbered);
        }
        if journal.mode.observes_memory() {
            if let Some(launched) = launched(!lines(&graph).is_empty()) {
                (self.jobs).add(journal, move || {
                    self.copies.run(self.program, Some(&launched))
                });
            }
            let stack = objects::call_stack();
            self.jobs.add(journal, move || {
                if let Some(line) = source::host_line(&stack) {
                    journal.builder.lock().set_launched_from(id, line);
                }
            });
        }
        Some(SyncKernel {
            info: Arc::new(KernelInfo::new(
                id, name, graph, numbering, dimensions, traits,
            )),
            method: match is_selected {
                true => method,
                false => Method::None(copies::filtered()),
            },
        })
    }
}
