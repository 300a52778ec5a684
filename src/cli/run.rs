//! `run`: records a program and reports. It ends as the program did; after a success, as
//! `--fail-on` says.

use crate::checkpoints::Checkpoints;
use crate::options::{self, Options, Settings};
use crate::session::{Program, Session};
use crate::{Exit, console, outputs};
use scope_advice_core::report;
use std::ffi::OsString;

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice run -- ./app input.bin
  scope-advice run --record app.sarec --kernel reduce -- python train.py")]
pub struct Args {
    #[command(flatten)]
    options: Options<{ options::RUN }>,
    #[command(flatten)]
    program: Program,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    record_and_report(&args.program.words, &args.options.0)
}

pub fn record_and_report(words: &[OsString], settings: &Settings) -> anyhow::Result<Exit> {
    let config = settings.config()?;
    outputs::prepare_run(&config, Vec::from_iter(which::which(&words[0])))?;
    // A spool inside the record folder is one that processes on other hosts can reach too.
    let mut session = Session::new(words, settings, outputs::record_folder(&config))?;
    let (mut checkpoints, spool) = (Checkpoints::new(&config), session.spool.path().to_owned());
    let ending = checkpoints.during(&[], &spool, || session.run(None))?;
    let reported =
        outputs::finish_run(&config, session.collect(&ending), |recording, reporting| {
            let deliver = || report::deliver(recording, reporting);
            Ok(Exit::failed_if(console::explaining("analyzing", deliver)?))
        });
    Ok(ending.exit.or(reported))
}
