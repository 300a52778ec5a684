//! From a recording to findings.

mod condition;

pub use condition::Condition;

use crate::model::{Findings, Place, Recording, SiteRef};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Also give the advice of the published rules.
    pub paper: bool,
    /// For tests of the rules only: leave this condition out.
    #[doc(hidden)]
    pub without: Option<Condition>,
}

pub fn analyze(_recording: &Recording, _options: &Options) -> Findings {
    Findings::default()
}

/// Where the user would look for a site.
pub fn place_of(recording: &Recording, at: SiteRef) -> Place {
    let kernel = &recording.kernels[at.kernel];
    let origin = &kernel.graph.site(at.site).origin;
    match origin.frames.last() {
        Some(frame) => Place::Line {
            file: frame.file.clone(),
            line: frame.line,
        },
        None => Place::Code {
            kernel: kernel.name.as_str().into(),
            function: origin.function.clone(),
            offset: origin.offset,
        },
    }
}
