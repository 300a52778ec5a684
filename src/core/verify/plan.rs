//! What the command asks of the preload library: the kernels to time, and the edits to make first.

use crate::model::{Advice, CodeKind, Confidence, GapCause, Kernel, Recording, Verdict};
use crate::model::{Landing, Rework, Semantics, SiteId};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;

/// The kernels to rebuild from their PTX and time. With no edits it is the baseline.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Plan {
    pub kernels: Vec<PlannedKernel>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PlannedKernel {
    /// As in [`crate::model::Kernel`].
    pub name: String,
    pub build: String,
    pub edits: Vec<Edit>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Edit {
    pub site: SiteId,
    /// `None` removes the operation.
    pub to: Option<Semantics>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rework: Option<Rework>,
    /// For a fence that moves: those of all its copies in the kernel.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub landings: Vec<Landing>,
}

impl Edit {
    pub fn new(site: SiteId, to: Option<Semantics>) -> Edit {
        Edit {
            site,
            to,
            rework: None,
            landings: Vec::new(),
        }
    }
}

/// One verdict's advice.
#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub verdict: &'a Verdict,
    pub advice: &'a Advice,
}

impl<'a> Change<'a> {
    pub fn of(verdict: &'a Verdict, set: Confidence) -> Option<Change<'a>> {
        verdict
            .advice_in(set)
            .map(|advice| Change { verdict, advice })
    }
}

/// Whether the kernel ran, and its PTX can be edited.
pub fn is_rewritable(kernel: &Kernel) -> bool {
    let never_launched = kernel.facts.is_empty()
        && (kernel.gaps.iter()).any(|gap| gap.cause == GapCause::NeverLaunched);
    kernel.code == CodeKind::Ptx && kernel.graph.has_scoped_sites() && !never_launched
}

impl Plan {
    /// Every rewritable kernel of the recording, with these changes made in all their copies.
    pub fn new(recording: &Recording, changes: &[Change]) -> Plan {
        let mut edits = vec![Vec::new(); recording.kernels.len()];
        for Change { verdict, advice } in changes {
            for copy in &verdict.copies {
                let landings = advice.landings.iter().filter(|it| it.0 == copy.kernel);
                edits[copy.kernel].push(Edit {
                    rework: advice.rework,
                    landings: landings.map(|it| it.1).collect(),
                    ..Edit::new(copy.site, advice.edit().semantics())
                });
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
