//! The files that `inspect` reads: the one that it is given, or those with GPU code in a folder.

use crate::console;
use anyhow::{Context, anyhow, ensure};
use memmap2::Mmap;
use scope_advice_core::code::image;
use scope_advice_core::recording;
use std::fs;
use std::path::{Path, PathBuf};

pub struct File {
    pub path: PathBuf,
    pub bytes: Mmap,
}

/// In the order of their paths. Each is of a kind that can hold code.
pub fn find(path: &Path) -> anyhow::Result<Vec<File>> {
    if path.is_dir() {
        let mut files = Vec::new();
        search(path, &mut files)?;
        return Ok(files);
    }
    let file = map(path)?;
    image::images_in(&file.bytes).map_err(|error| match error {
        image::Error::UnknownFormat => anyhow!("{error}\n{}", what_to_give(path)),
        other => other.into(),
    })?;
    Ok(vec![file])
}

/// Links to folders are not followed, as they can form a circle.
fn search(folder: &Path, files: &mut Vec<File>) -> anyhow::Result<()> {
    let entries = fs::read_dir(folder).and_then(Iterator::collect::<Result<Vec<_>, _>>);
    let mut entries = entries.with_context(|| folder.display().to_string())?;
    entries.sort_by_key(fs::DirEntry::file_name);
    for entry in entries {
        let path = entry.path();
        if entry.file_type()?.is_dir() {
            search(&path, files)?;
        } else if has_content(&path) && !is_beside_its_ptx(&path) {
            let name = || path.display().to_string();
            let file = map(&path).with_context(name)?;
            let has_code = match image::images_in(&file.bytes) {
                Err(image::Error::UnknownFormat) => false,
                images => !images.with_context(name)?.is_empty(),
            };
            files.extend(has_code.then_some(file));
        }
    }
    Ok(())
}

fn has_content(path: &Path) -> bool {
    path.metadata().is_ok_and(|it| it.is_file() && it.len() > 0)
}

/// Triton keeps both, and the PTX has the surer lines.
fn is_beside_its_ptx(path: &Path) -> bool {
    path.extension() == Some("cubin".as_ref()) && has_content(&path.with_extension("ptx"))
}

fn map(path: &Path) -> anyhow::Result<File> {
    // Checked first, because opening a pipe would block.
    let metadata = fs::metadata(path)?;
    ensure!(metadata.is_file(), "it is not an ordinary file");
    ensure!(metadata.len() > 0, "it is empty");
    let file = fs::File::open(path)?;
    // SAFETY: the map is only read. If another process rewrites the file meanwhile, this one can
    // fault, as any tool that maps its input can.
    let bytes = unsafe { Mmap::map(&file) }?;
    let path = path.into();
    Ok(File { path, bytes })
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
