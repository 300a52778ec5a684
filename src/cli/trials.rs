//! Telling a session's processes which versions of which kernels to run, and reading what they observed.

use crate::session::Session;
use anyhow::Context;
use scope_advice_core::config::variable;
use scope_advice_core::verify::{OBSERVED_EXTENSION, Observed, Trials};
use std::fs;

pub fn ask(session: &mut Session, trials: &Trials) -> anyhow::Result<()> {
    let file = session.spool.path().join("trials.json");
    fs::write(&file, serde_json::to_vec(trials)?).context("cannot write the plan")?;
    session.command.env(variable::TRIALS, file);
    Ok(())
}

/// One for each process that used CUDA.
pub fn observed(session: &Session) -> anyhow::Result<Vec<Observed>> {
    (session.results(OBSERVED_EXTENSION)).context("cannot read what the program's processes left")
}
