//! `inspect`: the synchronizing sites in a file, and the advice that holds for any input.
//!
//! The file is mapped, and each worker unpacks one image at a time.

mod reader;

use crate::console::{self, counted};
use crate::kernel_filter::KernelFilter;
use crate::options::{self, Options};
use crate::{Exit, outputs, report};
use anyhow::{Context, anyhow, bail, ensure};
use memmap2::Mmap;
use reader::{Found, Reader};
use scope_advice_core::code::image::{self, Arch, Code};
use scope_advice_core::model::{Kernel, Recording};
use scope_advice_core::{code::copies, code::source, recording};
use std::collections::{BTreeSet, HashSet};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The target that is read if the file has it and `--arch` names none.
const PREFERRED_ARCH: u32 = 90;
/// Each runs its own nvdisasm.
const MAX_WORKERS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice inspect ./app
  scope-advice inspect libsolver.so --arch sm_86 --kernel reduce")]
pub struct Args {
    /// An executable, library, object, archive, fatbin, cubin or PTX file
    #[arg(value_hint = clap::ValueHint::FilePath)]
    file: PathBuf,
    /// Read the code that this GPU would run, such as sm_86 (default: the file's newest up to sm_90)
    #[arg(long)]
    arch: Option<Arch>,
    #[command(flatten)]
    kernels: KernelFilter,
    #[command(flatten)]
    options: Options<{ options::REPORT }>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    let inputs = [args.file.clone()]
        .into_iter()
        .chain(reporting.baseline.clone());
    outputs::check(outputs::report_files(&reporting), inputs)?;
    let recording =
        read_file(&args).with_context(|| format!("cannot inspect {}", args.file.display()))?;
    report::print(&recording, &reporting)
}

fn map(path: &Path) -> anyhow::Result<Mmap> {
    // Checked first, because opening a pipe would block.
    let metadata = std::fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not an ordinary file");
    ensure!(metadata.len() > 0, "it is empty");
    let file = std::fs::File::open(path)?;
    // SAFETY: the map is only read. If another process rewrites the file meanwhile, this one can
    // fault, as any tool that maps its input can.
    Ok(unsafe { Mmap::map(&file) }?)
}

fn read_file(args: &Args) -> anyhow::Result<Recording> {
    let file = map(&args.file)?;
    let images = image::images_in(&file).map_err(|error| match error {
        image::Error::UnknownFormat => anyhow!("{error}\n{}", what_to_give(&args.file)),
        other => other.into(),
    })?;
    let device = choose_device(&images, args.arch)?;
    let parts = args.kernels.parts();
    let reader = Reader::new(device, &parts);

    let mut all = Found::default();
    let mut images_without_code = 0;
    for found in in_parallel(&images, |image| reader.read_image(image)) {
        match found {
            Ok(found) => {
                all.matching += found.matching;
                all.kernels.extend(found.kernels);
            }
            Err(error) if matches!(error.downcast_ref(), Some(image::Error::NoCode { .. })) => {
                images_without_code += 1
            }
            Err(error) => return Err(error),
        }
    }
    if let Some(missing) = reader.missing_disassembler() {
        if all.kernels.iter().all(|kernel| !kernel.gaps.is_empty()) {
            bail!("its kernels come as machine code alone, and {missing}");
        }
        console::warning(missing);
    }
    if all.matching == 0 && !parts.is_empty() {
        bail!((args.kernels).no_match(&reader.into_passed_over(), "it has no kernels"));
    }

    let mut seen = HashSet::new();
    all.kernels
        .retain(|kernel| seen.insert((kernel.name.clone(), kernel.build.clone())));
    let binary = args.file.display().to_string();
    for kernel in &mut all.kernels {
        kernel.module = Some(binary.clone());
    }
    let mut summary = format!("read {} for sm_{}", counted(all.matching, "kernel"), device);
    if images_without_code > 0 {
        summary += &format!(
            ", and passed over {} for other GPUs",
            counted(images_without_code, "module")
        );
    }
    console::note(summary);

    let has_lines = |kernel: &Kernel| !copies::lines(&kernel.graph).is_empty();
    let searched = match all.kernels.iter().any(has_lines) {
        true => &images[..],
        false => &[],
    };
    let (mut kernels, mut suspects) = (all.kernels, Vec::new());
    let asked = kernels.len();
    for found in in_parallel(searched, |image| reader.other_copies(image, &binary)) {
        let found = found?;
        kernels.extend(found.kernels);
        suspects.extend(found.suspects);
    }
    let sources = source::collect(&kernels);
    let others = kernels.split_off(asked);
    let mut recording = Recording {
        runs: Vec::new(),
        kernels,
        sources,
    };
    copies::account(&mut recording, others, &suspects);
    Ok(recording)
}

/// The command that suits a file which holds no compiled code.
fn what_to_give(file: &Path) -> String {
    let path = console::quoted(file);
    match file.extension().and_then(|extension| extension.to_str()) {
        Some("py" | "sh") => {
            "A script makes its kernels as it runs: put `scope-advice run --` before its command."
                .into()
        }
        Some(recording::EXTENSION) => format!("For a recording, use `scope-advice report {path}`."),
        Some("cu") => format!(
            "Compile it first: `nvcc -lineinfo -c {path} -o kernels.o && scope-advice inspect kernels.o`."
        ),
        _ => {
            "Give a file that nvcc made, or record a run with `scope-advice run -- PROGRAM`.".into()
        }
    }
}

fn choose_device(images: &[&[u8]], wanted: Option<Arch>) -> anyhow::Result<u32> {
    let mut archs = BTreeSet::new();
    for image in images {
        archs.extend(image::archs_in(image)?);
    }
    let Some(oldest) = archs.first() else {
        bail!("it holds no cubin and no PTX");
    };
    let Some(wanted) = wanted else {
        let preferred = archs.iter().rfind(|arch| arch.number <= PREFERRED_ARCH);
        return Ok(preferred.unwrap_or(oldest).number);
    };
    let has_code = |image: &&[u8]| {
        !matches!(
            Code::select(image, wanted.number),
            Err(image::Error::NoCode { .. })
        )
    };
    let names: Vec<_> = archs.iter().map(Arch::to_string).collect();
    ensure!(
        images.iter().any(has_code),
        "it has no code that runs on {wanted}, only for {}; give one of those to `--arch`",
        names.join(", ")
    );
    Ok(wanted.number)
}

/// The results in the order of the images, under a progress bar if stderr is a terminal.
fn in_parallel<T: Send + Sync>(images: &[&[u8]], work: impl Fn(&[u8]) -> T + Sync) -> Vec<T> {
    let bar = console::progress(images.len()).with_message("modules");
    let results: Vec<_> = images.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let workers = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::thread::scope(|scope| {
        for _ in 0..workers.min(MAX_WORKERS).min(images.len()) {
            scope.spawn(|| {
                let claim = || {
                    Some(next.fetch_add(1, Ordering::Relaxed)).filter(|index| *index < images.len())
                };
                while let Some(index) = claim() {
                    results[index].get_or_init(|| work(images[index]));
                    bar.inc(1);
                }
            });
        }
    });
    results
        .into_iter()
        .filter_map(OnceLock::into_inner)
        .collect()
}
