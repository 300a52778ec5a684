//! The `scope-advice` command. Each subcommand is a module with its `Args` and a `run`.

// These macros panic when the reader has gone: see `console`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod apply;
mod baseline;
mod capture;
mod checkpoints;
mod completions;
mod console;
mod demo;
mod doctor;
mod driver;
mod exit;
mod explain;
mod inspect;
mod kernel_filter;
mod library;
mod options;
mod outputs;
mod patch;
mod process;
mod recordings;
mod report;
mod run;
mod session;
mod signals;
mod trace;
mod tune;
mod verify;
mod wheels;
mod wrap;

use clap::{CommandFactory, Parser, Subcommand};
use exit::Exit;
use process::CannotStart;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version, about)]
#[command(after_help = "Examples, for a program built with `nvcc -lineinfo`:
  scope-advice tune -- ./app                           # record, measure, and write a diff
  scope-advice run --record app.sarec -- ./app         # record, and report
  scope-advice explain app.sarec lock.cu:12            # see why a line is needed
  scope-advice verify --recording app.sarec -- ./app   # measure the advice
  scope-advice patch app.sarec | git apply             # carry it out")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a CUDA program, and advise on its fences and atomics
    Run(run::Args),
    /// Record a program, measure its advice, and write the diff of what is faster
    Tune(tune::Args),
    /// Run a program on each input of a conf.yaml, and advise on them together
    Wrap(wrap::Args),
    /// Report on recordings, merged; needs no GPU
    Report(report::Args),
    /// List the fences and atomics in a binary or a folder, with the advice that holds for any input; needs no GPU
    Inspect(inspect::Args),
    /// Show why the operations on one source line are needed, or why not
    Explain(explain::Args),
    /// Print the advice as a diff, or edit the source
    Patch(patch::Args),
    /// Measure the advice: run a program in turn with and without it, with no rebuild
    Verify(verify::Args),
    /// Run a program with advice applied to its kernels, with no source and no rebuild
    Apply(apply::Args),
    /// List today's findings, so that --baseline passes over them
    Baseline(baseline::Args),
    /// Run a program, and write its memory events as a Perfetto timeline and CSV
    Trace(trace::Args),
    /// Show the report of a bundled example
    Demo(demo::Args),
    #[command(name = demo::EXAMPLE, hide = true)]
    DemoExample,
    /// Say what this machine has, and what each missing piece costs
    #[command(after_help = "Examples:
  scope-advice doctor    # before the first run, or if a run records nothing")]
    Doctor,
    /// Print the path of scope-advice.so, for LD_PRELOAD
    #[command(after_help = "Examples:
  LD_PRELOAD=$(scope-advice preload-path) ./app")]
    PreloadPath,
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Inspect(args) => inspect::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Patch(args) => patch::run(args),
        Command::Baseline(args) => baseline::run(args),
        Command::Wrap(args) => wrap::run(args),
        Command::Verify(args) => verify::run(args),
        Command::Tune(args) => tune::run(args),
        Command::Apply(args) => apply::run(args),
        Command::Demo(args) => demo::run(args),
        Command::DemoExample => demo::example::run(),
        Command::Doctor => doctor::run(),
        Command::Trace(args) => trace::run(args),
        Command::PreloadPath => library::print_path(),
        Command::Completions(args) => completions::run(args, Cli::command()),
    }
}

fn main() -> ExitCode {
    if signals::group::is_listener() {
        return Exit::failed_if(signals::group::listen().is_err()).finish();
    }
    wheels::prefer();
    let exit = dispatch(Cli::parse().command).unwrap_or_else(|error| {
        console::error(&error);
        error.downcast_ref().map_or(Exit::ERROR, CannotStart::exit)
    });
    exit.finish()
}
