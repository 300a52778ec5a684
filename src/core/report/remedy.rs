//! What to do about launches that were not recorded.

use super::data::Report;
use crate::model::{CodeKind, Gap, GapCause, GapEffect};

/// Each says what it is for, since a notice lists them after all its reasons.
pub fn of(report: &Report, kernel: usize, gap: &Gap) -> Option<&'static str> {
    if report.is_inspection() {
        return None;
    }
    let can_rebuild = report.sources.library(kernel).is_none();
    let kernel = &report.recording.kernels[kernel];
    let is_sass = kernel.code == CodeKind::Sass;
    Some(match gap.cause {
        // Its code is in the way, whatever else is.
        GapCause::Overlap | GapCause::Launch if kernel.graph.sites.is_empty() => return None,
        // Such a gap only says what else could run beside the launches that other gaps explain.
        GapCause::Overlap if gap.launches == 0 => return None,
        GapCause::Overlap => {
            "if the overlapping work does not communicate, record a run that keeps it apart: on \
             one stream, or with `cudaDeviceSynchronize()` in between"
        }
        GapCause::Filtered if is_sass && !kernel.facts.is_empty() => {
            "to record every launch, give `--sass-launches all`, and no filter or time limit"
        }
        GapCause::Filtered => "to record what a filter or a time limit left out, run without it",
        GapCause::NeverLaunched => {
            "also record an input that launches the other kernels, and report on both recordings"
        }
        GapCause::Sampled => {
            "to record every access, use `--level full`, or trace with `--when-full wait`"
        }
        GapCause::Budget => "for want of memory, raise `--budget` or record a smaller input",
        GapCause::Launch => {
            "if a graph or earlier work is in the way, launch the kernel directly, on an idle GPU"
        }
        GapCause::Lost => {
            "so that no launch is lost, check that no kernel faults, and call \
             `cudaDeviceSynchronize()` before the program ends"
        }
        GapCause::Code if kernel.calls_through_pointers() => return None,
        GapCause::Code if is_sass && can_rebuild => {
            "PTX shows more than machine code: build with it, as `nvcc -arch=sm_90` does, and \
             leave `--recorder` at `auto`"
        }
        GapCause::Code if !is_sass && matches!(gap.effect, GapEffect::WorstCase(_)) => {
            "where PTX cannot be instrumented, try `--recorder sass`"
        }
        GapCause::Code | GapCause::Pointers => return None,
    })
}
