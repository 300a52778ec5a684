//! The races that the recorder found between a dependent launch and a launch ahead of it.

use crate::analysis::graph::operations::place_of;
use crate::model::{EarlyRead, KernelAccess, Race, RaceKind, RacingAccess, Recording};
use crate::model::{RunId, Scope, SiteRef};
use crate::recording::kernel_name;

pub fn races(recording: &Recording) -> impl Iterator<Item = Race> {
    let runs = (0..).map(RunId).zip(&recording.runs);
    runs.flat_map(move |(id, run)| {
        (run.early_reads.iter()).filter_map(move |it| race(recording, id, it))
    })
}

fn locate(recording: &Recording, access: &KernelAccess) -> Option<RacingAccess> {
    let mut kernels = recording.kernels.iter().enumerate();
    kernels.find_map(|(kernel, code)| {
        let (site, own) = access.find_in(code)?;
        let site = SiteRef { kernel, site };
        Some(RacingAccess {
            place: place_of(recording, site),
            site,
            writes: own.op.access()?.kind.writes(),
        })
    })
}

fn race(recording: &Recording, run: RunId, found: &EarlyRead) -> Option<Race> {
    let [write, read] = [
        locate(recording, &found.write)?,
        locate(recording, &found.read)?,
    ];
    let wait = match read.place.file() {
        Some(file) if file.ends_with(".py") => "gdc_wait()",
        _ => "cudaGridDependencySynchronize()",
    };
    let [writer, reader] = [&found.write, &found.read].map(|it| kernel_name(&it.kernel));
    Some(Race {
        kind: RaceKind::MissingWait,
        level: Scope::Gpu,
        accesses: vec![write, read],
        why: format!(
            "A dependent launch of {reader} can read before an earlier launch of {writer} is over: neither `{wait}` nor a flag comes before the read."
        ),
        related: Vec::new(),
        word: found.word.clone(),
        run,
    })
}
