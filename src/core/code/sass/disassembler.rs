//! Finds and runs NVIDIA's `nvdisasm`, and makes kernels of what it prints.

use super::listing::Listing;
use super::routine::{Routine, Surroundings};
use super::{Error, INSTRUCTION_BYTES, MAX_KERNEL_BYTES, graph, parse};
use crate::code::image::{Callee, Function, SourceLines};
use crate::model::{CodeKind, Kernel, SiteGraph};
use crate::{code::source, config};
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

/// One run of nvdisasm reads about this much code at most. Its start takes up to half a second, and its
/// memory grows with the code.
const BATCH_BYTES: usize = 4 << 20;
const TIME_LIMIT: Duration = Duration::from_secs(300);

/// Calls the function that starts nvdisasm and waits for it. That function opens and closes its own files.
pub type Surrounding = fn(&mut dyn FnMut()) -> io::Result<()>;

#[derive(Clone, Debug)]
pub struct Disassembler {
    program: PathBuf,
    surrounding: Surrounding,
}

/// A kernel, then its callees.
type Functions<'a> = Vec<Function<'a>>;

impl Disassembler {
    /// `SCOPE_ADVICE_NVDISASM` if it is set; else the first on `PATH`, in the toolkit, in a conda
    /// environment, or in NVIDIA's or Triton's Python package.
    pub fn find() -> Result<Disassembler, Error> {
        let chosen = std::env::var_os(config::variable::NVDISASM).filter(|value| !value.is_empty());
        let path = chosen
            .map(PathBuf::from)
            .or_else(|| config::toolkit_program("nvdisasm"));
        Disassembler::at(&path.ok_or(Error::NoDisassembler)?)
    }

    /// The program at `path`, or in that folder.
    pub fn at(path: &Path) -> Result<Disassembler, Error> {
        let found = [path.join("nvdisasm"), path.to_owned()]
            .into_iter()
            .find(|file| file.is_file());
        let program = found.and_then(|file| std::path::absolute(file).ok());
        Ok(Disassembler {
            program: program.ok_or_else(|| Error::WrongDisassembler(path.to_owned()))?,
            surrounding: |run| {
                run();
                Ok(())
            },
        })
    }

    /// For a caller whose process must not become nvdisasm's parent.
    pub fn started_in(mut self, surrounding: Surrounding) -> Disassembler {
        self.surrounding = surrounding;
        self
    }

    pub fn path(&self) -> &Path {
        &self.program
    }

    /// The kernel has no module, facts or gaps. A site's offset is within the section that its
    /// function names, and one instruction can have several sites, of which at most one class.
    pub fn read_kernel(&self, cubin: &[u8], kernel: &str) -> Result<Kernel, Error> {
        self.read_kernels(cubin, &[kernel])?.remove(0)
    }

    /// As [`Self::read_kernel`], but each call through a pointer is read as one to any of `callees`.
    pub fn read_with_callees(
        &self,
        cubin: &[u8],
        kernel: &str,
        callees: &[Callee],
    ) -> Result<Kernel, Error> {
        self.read(cubin, &[kernel], Some(callees))?.remove(0)
    }

    /// One result for each name. Much faster than one at a time.
    pub fn read_kernels(
        &self,
        cubin: &[u8],
        kernels: &[&str],
    ) -> Result<Vec<Result<Kernel, Error>>, Error> {
        self.read(cubin, kernels, None)
    }

    fn read(
        &self,
        cubin: &[u8],
        kernels: &[&str],
        callees: Option<&[Callee]>,
    ) -> Result<Vec<Result<Kernel, Error>>, Error> {
        let parsed = parse(cubin)?;
        let sections = BTreeSet::from_iter(callees.unwrap_or_default().iter().map(|it| it.section));
        let is_called = |it: &Function| !it.is_kernel && sections.contains(&it.section);
        let called = Vec::from_iter(parsed.functions().filter(is_called));
        let around = Surroundings {
            arch: parsed.arch().number,
            lines: SourceLines::read(&parsed),
            addresses: parsed.address_table(),
            callees,
        };
        let write = || {
            let mut file = tempfile::Builder::new().suffix(".cubin").tempfile()?;
            file.write_all(cubin).map(|()| file)
        };
        let file = write().map_err(|cause: io::Error| {
            self.failure(format!("cannot write a temporary file: {cause}"))
        })?;

        let mut results = Vec::new();
        let mut batch = Vec::new();
        let mut batch_bytes = 0;
        for name in kernels {
            let functions = parsed.with_callees([&[parsed.kernel(name)?], &called[..]].concat());
            let bytes: usize = functions.iter().map(|function| function.code.len()).sum();
            if batch_bytes + bytes > BATCH_BYTES {
                results.extend(self.read_batch(file.path(), &std::mem::take(&mut batch), &around));
                batch_bytes = 0;
            }
            if bytes > MAX_KERNEL_BYTES {
                results.push(Err(Error::TooLarge));
                continue;
            }
            batch.push(functions);
            batch_bytes += bytes;
        }
        results.extend(self.read_batch(file.path(), &batch, &around));
        Ok(results)
    }

    fn read_batch(
        &self,
        file: &Path,
        batch: &[Functions<'_>],
        around: &Surroundings<'_>,
    ) -> Vec<Result<Kernel, Error>> {
        if batch.is_empty() {
            return Vec::new();
        }
        let text = self.run(file, batch);
        let listing = text
            .as_deref()
            .map_err(Error::clone)
            .and_then(Listing::parse);
        let listed = BTreeSet::from_iter(batch.iter().flatten().map(|it| (it.name, it.section)));
        match listing {
            Ok(listing) => batch
                .iter()
                .map(|functions| kernel(functions, &listing, &listed, around))
                .collect(),
            // One instruction that nvdisasm does not know fails the whole run.
            Err(Error::Disassembly { cause, .. })
                if batch.len() > 1 && cause.contains("instruction") =>
            {
                let halves = batch.chunks(batch.len().div_ceil(2));
                halves
                    .flat_map(|half| self.read_batch(file, half, around))
                    .collect()
            }
            Err(error) => vec![Err(error); batch.len()],
        }
    }

    fn run(&self, file: &Path, batch: &[Functions<'_>]) -> Result<String, Error> {
        let functions = batch.iter().flatten();
        // That analysis is a third of nvdisasm's start, and adds only the targets of such jumps.
        let no_dataflow =
            (!functions.clone().any(Function::has_jump_table)).then_some("--no-dataflow");
        let symbols = BTreeSet::from_iter(functions.map(|function| function.symbol.to_string()));
        let symbols = Vec::from_iter(symbols).join(",");
        let mut output = Err(io::Error::other("it was killed"));
        let mut run = || {
            let mut command = Command::new(&self.program);
            command
                .args(["--print-code", "--cuda-function-index", &symbols])
                .args(no_dataflow)
                .arg(file)
                .env_remove("LD_PRELOAD")
                .env_remove("CUDA_INJECTION64_PATH");
            output = output_of(command);
        };
        (self.surrounding)(&mut run)
            .and(output)
            .map_err(|cause| self.failure(cause.to_string()))
    }

    fn failure(&self, cause: String) -> Error {
        Error::Disassembly {
            program: self.program.clone(),
            cause,
        }
    }
}

fn output_of(mut command: Command) -> io::Result<String> {
    let (stdout, stderr) = (tempfile::tempfile()?, tempfile::tempfile()?);
    command
        .stdin(Stdio::null())
        .stdout(stdout.try_clone()?)
        .stderr(stderr.try_clone()?);
    let mut child = command.spawn()?;
    let started = Instant::now();
    let status = loop {
        match child.try_wait()? {
            Some(status) => break status,
            None if started.elapsed() < TIME_LIMIT => std::thread::sleep(Duration::from_millis(5)),
            None => {
                child.kill()?;
                child.wait()?;
                return Err(io::Error::other(format!(
                    "it ran past the limit of {TIME_LIMIT:?}"
                )));
            }
        }
    };
    let text = |mut file: File| -> io::Result<String> {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        Ok(String::from_utf8(bytes)
            .unwrap_or_else(|text| String::from_utf8_lossy(text.as_bytes()).into_owned()))
    };
    if status.success() {
        return text(stdout);
    }
    let message = text(stderr)?
        .lines()
        .next()
        .map(|line| line.chars().take(300).collect());
    Err(io::Error::other(
        message.unwrap_or_else(|| status.to_string()),
    ))
}

/// `listed` has the name and the section of each function in the listing.
fn kernel(
    functions: &[Function<'_>],
    listing: &Listing<'_>,
    listed: &BTreeSet<(&str, usize)>,
    around: &Surroundings<'_>,
) -> Result<Kernel, Error> {
    let mut routines = Vec::new();
    for function in functions {
        let earlier = listed
            .range((function.name, 0)..(function.name, function.section))
            .count();
        let whole = listing
            .section_of(function.name, earlier)
            .filter(|(_, section)| {
                section.instructions.len() == function.code.len() / INSTRUCTION_BYTES
            });
        let (label, section) =
            whole.ok_or_else(|| Error::Listing(format!("it lacks code of {}", function.name)))?;
        let mut routine = Routine::new(function, label, section, around);
        // The Sanitizer finds code by its name, and must take neither for the other.
        let namesakes = functions.iter().filter(|it| it.name == function.name);
        if namesakes.count() > 1 {
            routine.name = format!("{}.{}", function.name, function.section).into();
        }
        routines.push(routine);
    }
    let graph = graph::build(&routines, around.callees.is_some())?;
    Ok(Kernel {
        name: functions[0].name.to_owned(),
        module: None,
        build: build_hash(functions, around.callees, &graph),
        code: CodeKind::Sass,
        arch: around.arch,
        ptx_version: None,
        graph,
        launched_from: None,
        facts: Vec::new(),
        gaps: Vec::new(),
    })
}

/// Equal hashes mean equal graphs, so the hash also covers what the line tables told.
fn build_hash(functions: &[Function<'_>], callees: Option<&[Callee]>, graph: &SiteGraph) -> String {
    let mut bytes = Vec::new();
    for function in functions {
        bytes.extend(function.code);
    }
    bytes.extend(callees.iter().flat_map(|it| format!("{it:?}").into_bytes()));
    for frame in graph.sites.iter().flat_map(|site| &site.origin.frames) {
        bytes.extend(frame.file.bytes().chain(frame.line.to_le_bytes()));
    }
    source::sha256_hex(&bytes)[..16].to_owned()
}
