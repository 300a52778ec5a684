//! What a process leaves behind: its recording, kept up to date while it runs, and its report at exit.

mod exit;
mod keeper;
mod trace_files;

pub use keeper::Keeper;
pub use trace_files::TraceFiles;

use crate::session::{Session, say};
use scope_advice_core::model::{Outcome, Recording};
use scope_advice_core::{recording, report};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

pub fn start(s: &'static Session) {
    if let Err(cause) = s.keeper.start(s) {
        say(format_args!(
            "cannot start a thread: {cause}. Nothing is recorded."
        ));
        s.stop();
    }
}

/// Leaves an empty file. If no recording ever takes its place, the command knows that one was lost.
pub fn announce(s: &Session) {
    static ANNOUNCED: AtomicBool = AtomicBool::new(false);
    if let (Some(spool), None) = (&s.config.recording.spool, &s.verifier)
        && !ANNOUNCED.swap(true, Relaxed)
    {
        let _ = std::fs::File::options()
            .append(true)
            .create(true)
            .open(recording::process_file(spool, recording::EXTENSION));
    }
}

fn snapshot(s: &Session, has_ended: bool) -> Recording {
    s.doubt_unhooked_functions();
    let mut ledger = s.ledger.lock().clone();
    s.doubts
        .lock()
        .iter()
        .for_each(|loss| ledger.add_gap_to_all(loss));
    if s.has_domains.load(Relaxed) {
        ledger.widen_overlaps_to_sys();
    }
    let mut run = s.run.lock().clone();
    run.launches = s.launches.load(Relaxed);
    run.notes.extend(s.trace_files.notes());
    run.costs.application_bytes = s.allocations.lock().peak_bytes();
    run.costs.end_to_end_ms = s.started.elapsed().as_secs_f64() * 1e3;
    run.costs.tool_bytes += run.costs.trace_bytes;
    if !has_ended && run.outcome == Outcome::Complete {
        run.outcome = Outcome::Incomplete("the process did not reach its exit".into());
    }
    ledger.into_recording(run)
}

fn destination(s: &Session) -> Option<Result<PathBuf, String>> {
    let options = &s.config.recording;
    let chosen = |path: &PathBuf| {
        recording::destination(path)
            .map_err(|cause| format!("cannot write {}: {cause}", path.display()))
    };
    let in_spool = options
        .spool
        .as_ref()
        .map(|spool| Ok(recording::process_file(spool, recording::EXTENSION)));
    in_spool.or_else(|| options.record.as_ref().map(chosen))
}

/// Keeps what is known so far, in case the process dies.
fn checkpoint(s: &Session) {
    s.trace_files.flush();
    // A pipe or a device would get every checkpoint in turn.
    let is_file = |path: &PathBuf| std::fs::metadata(path).map_or(true, |found| found.is_file());
    if let Some(path) = destination(s).and_then(Result::ok).filter(is_file) {
        let _ = recording::write(&snapshot(s, false), &path);
    }
}

/// Returns whether the process should fail for what was found.
fn finish(s: &Session) -> bool {
    for outlet in s.contexts.outlets() {
        outlet.wait_until_fewer(s, 1);
        outlet.close(s);
    }
    if let Some(verifier) = &s.verifier {
        let _ = verifier
            .write(s)
            .inspect_err(|cause| say(format_args!("cannot write the timings: {cause}")));
        return false;
    }
    s.chores.finish(s);
    s.trace_files.close();
    let recording = snapshot(s, true);
    let written = destination(s)
        .map(|path| recording::write(&recording, &path?).map_err(|error| error.to_string()));
    match written {
        Some(Ok(())) if s.config.recording.spool.is_some() => return false,
        Some(Err(problem)) => say(problem),
        _ => {}
    }
    report::deliver(&recording, &s.config.reporting)
        .inspect_err(|error| say(error))
        .unwrap_or(false)
}
