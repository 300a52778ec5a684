//! One version of a kernel that `tune` or `apply` runs, made ready for a launch.

use super::kernel::{Method, SyncKernel};
use super::ptx::{LoadedReplacement, Request};
use crate::journal::{Tuner, Unrecorded};
use crate::state::Waiter;
use crate::state::modules::Original;
use crate::sys::driver::Launch;
use std::sync::Arc;

/// `None` for the program's own code.
pub fn load_version(
    (waiter, tuner): (&Waiter, &Tuner),
    (original, kernel): (&Original, &SyncKernel),
    launch: &Launch,
    version: usize,
) -> Result<Option<Arc<LoadedReplacement>>, Unrecorded> {
    let ptx = match &kernel.method {
        _ if tuner.edits(kernel.info.id, version).is_none() => return Ok(None),
        Method::Ptx(ptx) => ptx,
        _ => return Err(kernel.unrecorded_or(Unrecorded::code("it has no PTX"))),
    };
    if launch.prefers_other_cluster() {
        return Err(Unrecorded::unknown_cluster());
    }
    let request = Request {
        waiter,
        original,
        kernel: &kernel.info,
        ptx,
        version,
    };
    let grid = kernel.grid(waiter.program, original, launch);
    let loaded = request.replacement(&grid, launch)?;
    if let Some(limit) = loaded.register_limit {
        tuner.note_register_limit(kernel.info.id, version, limit);
    }
    Ok(Some(loaded))
}
