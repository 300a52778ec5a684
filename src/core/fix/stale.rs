//! Source files that are not the ones that the program was built from.

use super::outdated::outdated_lines;
use super::rewrite::{self, Language, Operation};
use super::sources::Sources;
use crate::model::{CodeKind, Op, Verdict};
use std::collections::BTreeMap;

/// For each such file, a line that lacks the code which the program has there.
pub fn stale_files<'a>(sources: &Sources<'a>, verdicts: &[Verdict]) -> BTreeMap<&'a str, u32> {
    let (recording, mut stale) = (sources.recording, BTreeMap::new());
    for verdict in verdicts {
        if let Some((file, line)) = verdict.place.line()
            && let Some((file, _)) = recording.sources.get_key_value(file)
            && !stale.contains_key(file.as_str())
            && let Some(code) = sources.code(file)
            && let operation = Operation::as_written(recording, verdict)
            && (code.tokens_on(line).is_empty()
                || !rewrite::may_hold(code, line, &operation, sources.definitions()))
        {
            stale.insert(file.as_str(), line);
        }
    }
    // An edit can move one call onto another's line. The lines of other accesses then show it.
    for kernel in &recording.kernels {
        for at in outdated_lines(sources, kernel) {
            if sources.older_binary(&at.file).is_some() {
                stale.entry(&at.file).or_insert(at.line);
            }
        }
        for site in kernel.graph.sites.iter().filter(|site| site.op != Op::Flow) {
            let frames = &site.origin.frames;
            let is_return = kernel.code == CodeKind::Ptx
                && frames.len() == 1
                && site.origin.instruction.starts_with("ret");
            for frame in frames.iter().filter(|frame| frame.line > 0) {
                if sources.older_binary(&frame.file).is_some()
                    && let Some(code) = sources.code(&frame.file)
                    && code.language == Language::Cpp
                    && (code.tokens_on(frame.line).is_empty()
                        || (is_return && !rewrite::may_return(code, frame.line)))
                {
                    stale.entry(&frame.file).or_insert(frame.line);
                }
            }
        }
    }
    stale
}
