//! From advice to the edits that carry it out.

use super::{Edit, Plan, PlannedKernel};
use crate::model::{Advice, CodeKind, Confidence, GapCause, Kernel, Recording, Semantics, Verdict};
use std::collections::BTreeMap;

/// One verdict's advice.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub verdict: &'a Verdict,
    pub advice: &'a Advice,
}

impl<'a> Change<'a> {
    /// The verdict's part in the set of safe advice, or in the set with review advice.
    pub fn of(verdict: &'a Verdict, include_review: bool) -> Option<Change<'a>> {
        let with = |wanted| (verdict.advice.iter()).find(|advice| advice.confidence == wanted);
        let review = with(Confidence::Review).filter(|_| include_review);
        let advice = review.or_else(|| with(Confidence::Safe))?;
        Some(Change { verdict, advice })
    }

    /// `None` removes the operation.
    pub fn to(&self) -> Option<Semantics> {
        let order = self.advice.order;
        self.advice.scope.map(|scope| Semantics { scope, order })
    }
}

/// Whether the kernel ran, and its PTX can be edited.
pub fn is_rewritable(kernel: &Kernel) -> bool {
    let never_launched = kernel.facts.is_empty()
        && (kernel.gaps.iter()).any(|gap| gap.cause == GapCause::NeverLaunched);
    kernel.code == CodeKind::Ptx && kernel.graph.has_judged_sites() && !never_launched
}

impl Plan {
    /// Every rewritable kernel of the recording, with these changes made in all their copies.
    pub fn new(recording: &Recording, changes: &[Change]) -> Plan {
        let mut edits = vec![Vec::new(); recording.kernels.len()];
        for change in changes {
            for copy in &change.verdict.copies {
                let (site, to) = (copy.site, change.to());
                edits[copy.kernel].push(Edit { site, to });
            }
        }
        let mut planned = BTreeMap::new();
        for (kernel, mut edits) in recording.kernels.iter().zip(edits) {
            if !is_rewritable(kernel) {
                continue;
            }
            edits.sort_by_key(|edit| edit.site);
            // The library cannot tell apart equal code from two source files, so it gets only the
            // edits that hold for both.
            planned
                .entry((&kernel.name, &kernel.build))
                .and_modify(|known: &mut Vec<Edit>| known.retain(|edit| edits.contains(edit)))
                .or_insert(edits);
        }
        let kernels = (planned.into_iter()).map(|((name, build), edits)| PlannedKernel {
            name: name.clone(),
            build: build.clone(),
            edits,
        });
        Plan {
            kernels: kernels.collect(),
        }
    }

    pub fn has_edits(&self) -> bool {
        self.kernels.iter().any(|kernel| !kernel.edits.is_empty())
    }
}
