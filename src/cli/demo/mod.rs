//! `demo`: the report of a bundled example, recorded here if there is a GPU. It says which.

pub mod example;

use crate::options::{self, Options, Settings};
use crate::session::Session;
use crate::{Exit, console, driver, outputs, recordings, report};
use anyhow::{Context, bail, ensure};
use scope_advice_core::model::Recording;
use scope_advice_core::recording;
use std::process::Stdio;

const SOURCE: &str = include_str!("example.cu");
const RECORDING: &[u8] = include_bytes!("example.sarec");
/// The hidden subcommand that is the example program.
pub const EXAMPLE: &str = "demo-example";

#[derive(clap::Args)]
#[command(after_help = "Examples:
  scope-advice demo
  scope-advice demo --html report.html")]
pub struct Args {
    /// Keep the recording in this file; needs a GPU
    #[arg(long, value_name = "FILE")]
    record: Option<std::path::PathBuf>,
    #[command(flatten)]
    options: Options<{ options::REPORT }>,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let reporting = args.options.0.reporting()?;
    outputs::check(&reporting, &args.record, None)?;
    let recording = match driver::usable_device() {
        Ok(device) => {
            console::note(format_args!("running the example on the {}", device.name));
            record(&args.options.0)?
        }
        Err(why) if args.record.is_some() => bail!("--record needs a GPU, and {why}"),
        Err(why) => bundled(&why)?,
    };
    if let Some(path) = &args.record {
        recording::write(&recording, path)?;
    }
    let exit = report::print(&recording, &reporting)?;
    console::note("for your own program, built with -lineinfo: scope-advice run -- ./app");
    Ok(exit)
}

fn bundled(why_no_gpu: &driver::NoGpu) -> anyhow::Result<Recording> {
    let recording = recording::decode(RECORDING).context("the bundled recording")?;
    let mut devices = recording.runs.iter().flat_map(|run| &run.devices);
    console::note(format_args!(
        "no GPU can be used ({why_no_gpu}), so nothing runs here: this is the report of a bundled \
         recording of the example, made on the {}",
        devices.next().map_or("GPU", |device| &device.name)
    ));
    Ok(recording)
}

fn record(settings: &Settings) -> anyhow::Result<Recording> {
    // The PTX names its source by a relative path, which the library reads from the program's folder.
    let folder = tempfile::tempdir()?;
    std::fs::write(folder.path().join("example.cu"), SOURCE)?;
    let words = [std::env::current_exe()?.into(), EXAMPLE.into()];
    let mut session = Session::new(&words, settings, None)?;
    session.command.current_dir(&folder).stdout(Stdio::null());
    let ending = session.run(None)?;
    ensure!(!ending.has_failed(), "the example {ending}");
    // Where the command happens to be installed is no part of the example.
    let mut recording = recordings::merge_parts(session.collect(&ending));
    for run in &mut recording.runs {
        run.command = vec!["scope-advice".into(), EXAMPLE.into()];
    }
    for kernel in &mut recording.kernels {
        kernel.module = None;
        if let Some(host_line) = kernel.launched_from.take() {
            recording.sources.remove(&*host_line.file);
        }
    }
    Ok(recording)
}
