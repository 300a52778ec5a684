//! The other work that could run beside a kernel's recorded launches, and what it has in common with them.

use super::{ClassId, Scope};
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Partner {
    /// For people: "kernel `consume`", or "a copy".
    pub name: String,
    pub link: Link,
    /// What it takes to talk to the partner.
    pub scope: Scope,
    /// The kernel's own classes whose words the link is about.
    pub classes: BTreeSet<ClassId>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Link {
    /// Both use these words as flags.
    Flags,
    /// It has a flag in common with other work, which may come before or after this kernel.
    Relay,
    /// Both apply one commuting update to these words.
    Reductions,
    /// One of the two was not recorded.
    Unrecorded,
    /// Other data could lead both to one flag.
    OtherData,
    /// Both use these words, and the program only seems to keep them apart.
    Timing,
    Unrelated,
}

impl Link {
    /// Advice to review takes it that there is no such link.
    pub fn is_in_doubt(self) -> bool {
        matches!(self, Link::Unrecorded | Link::OtherData | Link::Timing)
    }

    /// Whether data may pass to the partner, or come from it.
    pub fn may_hand_over(self) -> bool {
        !matches!(self, Link::Reductions | Link::Unrelated)
    }
}
