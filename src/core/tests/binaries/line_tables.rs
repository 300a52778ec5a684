//! Source lines with their inlined calls, against what `nvdisasm -gi` prints.

use crate::toolchain::{Compiled, cases_folder, in_repository, run};
use scope_advice_core::code::image::{Cubin, SourceLines};
use std::path::Path;
use std::process::Command;

type Frames = Vec<(String, u32)>;

/// nvdisasm prints the frames, innermost first, before each instruction at which they change.
fn printed(cubin: &Path) -> Vec<(String, u32, Frames)> {
    let listing = run(Command::new("nvdisasm").args(["-c", "-gi"]).arg(cubin)).unwrap();
    let (mut found, mut function, mut frames) = (Vec::new(), "", Frames::new());
    for line in str::from_utf8(&listing).unwrap().lines().map(str::trim) {
        if let Some(name) = line
            .strip_prefix(".text.")
            .and_then(|name| name.strip_suffix(':'))
        {
            function = name;
        } else if let Some(place) = line.strip_prefix("//## File \"") {
            let (file, rest) = place.split_once("\", line ").unwrap();
            frames.push((
                file.into(),
                rest.split(' ').next().unwrap().parse().unwrap(),
            ));
        } else if let Some((offset, _)) = line
            .strip_prefix("/*")
            .and_then(|line| line.split_once("*/"))
            && !frames.is_empty()
        {
            let offset = u32::from_str_radix(offset, 16).unwrap();
            found.push((function.into(), offset, std::mem::take(&mut frames)));
        }
    }
    found
}

/// The share of the printed places that get all their frames, and the most frames of one. For an
/// unrolled call nvdisasm prints the latest caller that fits, where we stop at what is certain.
fn compare(compiled: &Compiled) -> (f64, usize) {
    let bytes = compiled.cubin("-lineinfo");
    let cubin = Cubin::parse(&bytes).unwrap();
    let lines = SourceLines::read(&cubin);
    let expected = printed(&compiled.cubin_file("-lineinfo"));
    let (mut whole, mut deepest) = (0, 0);
    for (function, offset, frames) in &expected {
        let found = lines
            .chain(cubin.kernel(function).unwrap().section, *offset)
            .frames;
        let found: Frames = found
            .iter()
            .map(|frame| (frame.file.to_string(), frame.line))
            .collect();
        assert!(
            frames.starts_with(&found),
            "{function} at {offset:#x}: {found:?}, not {frames:?}"
        );
        whole += usize::from(found == *frames);
        deepest = deepest.max(found.len());
    }
    (whole as f64 / expected.len() as f64, deepest)
}

#[test]
fn inlined_calls_have_the_frames_that_nvdisasm_shows() {
    for (source, least_depth) in [
        (cases_folder().join("default_atomic_ref.cu"), 5),
        (cases_folder().join("fence_before_grid_sync.cu"), 4),
        (in_repository("tests/gpu/programs/cub.cu"), 8),
    ] {
        let (share, depth) = compare(&Compiled::optimised(&source, "90a"));

        assert!(
            share > 0.8 && depth >= least_depth,
            "{source:?}: {share}, {depth}"
        );
    }
}
