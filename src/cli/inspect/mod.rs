//! `inspect`: the synchronizing sites in a file or a folder, and the advice that holds for any input.
//!
//! The files are mapped, and each worker unpacks one image at a time.

mod files;
mod outdated;
mod reader;

use crate::console::{self, counted};
use crate::kernel_filter::{self, KernelFilter};
use crate::options::{self, Options};
use crate::{Exit, outputs, report};
use anyhow::{Context, bail, ensure};
use files::File;
use reader::{Found, Reader};
use scope_advice_core::code::image::{self, Arch, Code};
use scope_advice_core::model::{Kernel, Recording};
use scope_advice_core::{code::copies, code::source, recording};
use std::collections::{BTreeSet, HashSet};
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The target that is read if the file has it and `--arch` names none.
const PREFERRED_ARCH: u32 = 90;
/// Each runs its own nvdisasm.
const MAX_WORKERS: usize = 8;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice inspect ./app
  scope-advice inspect libsolver.so --arch sm_86 --kernel reduce
  scope-advice inspect ~/.triton/cache --record cache.sarec   # then: scope-advice patch cache.sarec")]
pub struct Args {
    /// An executable, library, object, archive, fatbin, cubin or PTX file, or a folder with such files
    #[arg(value_hint = clap::ValueHint::AnyPath)]
    path: PathBuf,
    /// Keep what was read in this file, for `patch`, `explain`, `baseline` and `report`
    #[arg(long, value_name = "FILE")]
    record: Option<PathBuf>,
    /// Read the code that this GPU would run, such as sm_86 (default: the file's newest up to sm_90)
    #[arg(long)]
    arch: Option<Arch>,
    #[command(flatten)]
    kernels: KernelFilter,
    #[command(flatten)]
    options: Options<{ options::REPORT }>,
}

/// A fatbin, a cubin or PTX text.
struct Image<'a> {
    bytes: &'a [u8],
    file: String,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    let refusal = || format!("cannot inspect {}", args.path.display());
    let files = files::find(&args.path).with_context(refusal)?;
    let inputs = files.iter().map(|file| file.path.clone());
    outputs::check(&reporting, &args.record, inputs)?;
    let recording = read(&args, &files).with_context(refusal)?;
    if let Some(path) = &args.record {
        recording::write(&recording, path)?;
    }
    report::print(&recording, &reporting)
}

fn read(args: &Args, files: &[File]) -> anyhow::Result<Recording> {
    let is_folder = args.path.is_dir();
    let blame = |image: &Image, error: anyhow::Error| match is_folder {
        true => error.context(image.file.clone()),
        false => error,
    };
    let (mut images, mut archs) = (Vec::new(), BTreeSet::new());
    for file in files {
        for bytes in image::images_in(&file.bytes)? {
            let file = file.path.display().to_string();
            let image = Image { bytes, file };
            archs.extend(image::archs_in(bytes).map_err(|error| blame(&image, error.into()))?);
            images.push(image);
        }
    }
    let device = choose_device(&images, &archs, args.arch)?;
    let parts = args.kernels.parts();
    let reader = Reader::new(device, &parts);

    let mut all = Found::default();
    let mut images_without_code = 0;
    let found = in_parallel(&images, |image| reader.read_image(image.bytes));
    for (image, found) in images.iter().zip(found) {
        match found {
            Ok(found) => {
                all.matching += found.matching;
                let placed = found.kernels.into_iter().map(|kernel| Kernel {
                    module: Some(image.file.clone()),
                    ..kernel
                });
                all.kernels.extend(placed);
            }
            Err(error) if matches!(error.downcast_ref(), Some(image::Error::NoCode { .. })) => {
                images_without_code += 1
            }
            Err(error) => return Err(blame(image, error)),
        }
    }
    if let Some(missing) = reader.missing_disassembler() {
        if all.kernels.iter().all(|kernel| !kernel.gaps.is_empty()) {
            bail!("its kernels come as machine code alone, and {missing}");
        }
        console::warning(missing);
    }
    if all.matching == 0 && !parts.is_empty() {
        bail!(kernel_filter::no_match(
            &parts,
            &reader.into_passed_over(),
            "it has no kernels"
        ));
    }

    let mut seen = HashSet::new();
    (all.kernels).retain(|it| seen.insert((it.name.clone(), it.build.clone(), it.module.clone())));
    let mut summary = format!("read {} for sm_{}", counted(all.matching, "kernel"), device);
    if is_folder {
        summary += &format!(" in {}", counted(files.len(), "file"));
    }
    if images_without_code > 0 {
        let modules = counted(images_without_code, "module");
        summary += &format!(", and passed over {modules} for other GPUs");
    }
    console::note(summary);

    let has_lines = |kernel: &Kernel| !copies::lines(&kernel.graph).is_empty();
    let searched = match all.kernels.iter().any(has_lines) {
        true => &images[..],
        false => &[],
    };
    let (mut kernels, mut others, mut suspects) = (all.kernels, Vec::new(), Vec::new());
    let found = in_parallel(searched, |it| reader.other_copies(it.bytes, &it.file));
    for (image, found) in searched.iter().zip(found) {
        let found = found.map_err(|error| blame(image, error))?;
        others.extend(found.kernels);
        suspects.extend(found.suspects);
    }
    let before = kernels.len() + others.len();
    if is_folder {
        [kernels, others] = [kernels, others].map(outdated::leave_out);
    }
    let asked = kernels.len();
    kernels.extend(others);
    if let left_out @ 1.. = before - kernels.len() {
        let builds = counted(left_out, "build");
        console::note(format_args!(
            "passed over {builds} from before the source was edited"
        ));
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

fn choose_device(
    images: &[Image],
    archs: &BTreeSet<Arch>,
    wanted: Option<Arch>,
) -> anyhow::Result<u32> {
    let Some(oldest) = archs.first() else {
        bail!("it holds no cubin and no PTX");
    };
    let Some(wanted) = wanted else {
        let preferred = archs.iter().rfind(|arch| arch.number <= PREFERRED_ARCH);
        return Ok(preferred.unwrap_or(oldest).number);
    };
    let has_code = |image: &Image| {
        let code = Code::select(image.bytes, wanted.number);
        !matches!(code, Err(image::Error::NoCode { .. }))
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
fn in_parallel<T: Send + Sync>(images: &[Image], work: impl Fn(&Image) -> T + Sync) -> Vec<T> {
    let bar = console::progress(images.len()).with_message("modules");
    let results: Vec<_> = images.iter().map(|_| OnceLock::new()).collect();
    let next = AtomicUsize::new(0);
    let workers = std::thread::available_parallelism().map_or(1, NonZero::get);
    std::thread::scope(|scope| {
        for _ in 0..workers.min(MAX_WORKERS).min(images.len()) {
            scope.spawn(|| {
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    let Some(image) = images.get(index) else {
                        break;
                    };
                    results[index].get_or_init(|| work(image));
                    bar.inc(1);
                }
            });
        }
    });
    Vec::from_iter(results.into_iter().filter_map(OnceLock::into_inner))
}
