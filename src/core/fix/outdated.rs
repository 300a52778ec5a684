//! Triton kernels that were compiled from another text than their file has now.

use super::rewrite::{self, Language};
use super::sources::Sources;
use crate::model::{Kernel, Location};

/// The Python lines that no longer hold the atomic which the kernel has there.
pub fn outdated_lines<'k>(
    sources: &Sources,
    kernel: &'k Kernel,
) -> impl Iterator<Item = &'k Location> {
    kernel.graph.scoped_sites().filter_map(|(_, site)| {
        // Triton makes atomics of its own in shared memory.
        site.op.access()?.class?;
        let at = site.origin.frames.first()?;
        let code = (sources.code(&at.file)).filter(|it| it.language == Language::Python)?;
        let is_there = rewrite::may_have_atomic(code, at.line, site.op.semantics()?);
        (at.line > 0 && !is_there).then_some(at)
    })
}
