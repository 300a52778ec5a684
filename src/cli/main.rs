//! The `scope-advice` command. Each subcommand is a module with its `Args` and a `run`.

// These macros panic when the reader has gone: see `console`.
#![deny(clippy::print_stdout, clippy::print_stderr)]

mod baseline;
mod completions;
mod console;
mod exit;
mod explain;
mod library;
mod options;
mod outputs;
mod patch;
mod process;
mod recordings;
mod report;
mod run;
mod session;
mod trace;

use clap::{Parser, Subcommand};
use exit::Exit;
use std::process::ExitCode;

#[derive(Parser)]
#[command(version, about)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a CUDA program, and advise on its fences and atomics
    Run(run::Args),
    /// Report on recordings, merged; needs no GPU
    Report(report::Args),
    /// Show why the operations on one source line are needed, or why not
    Explain(explain::Args),
    /// Print the advice as a diff for `git apply`
    Patch(patch::Args),
    /// List today's findings, so that --baseline passes over them
    Baseline(baseline::Args),
    /// Run a program, and write its memory events as a Perfetto timeline and CSV
    Trace(trace::Args),
    /// Print the path of scope-advice.so, for LD_PRELOAD
    PreloadPath,
    /// Print a completion script for a shell
    Completions(completions::Args),
}

fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => run::run(args),
        Command::Report(args) => report::run(args),
        Command::Explain(args) => explain::run(args),
        Command::Patch(args) => patch::run(args),
        Command::Baseline(args) => baseline::run(args),
        Command::Trace(args) => trace::run(args),
        Command::PreloadPath => library::print_path(),
        Command::Completions(args) => completions::run(args),
    }
}

fn main() -> ExitCode {
    let exit = dispatch(Cli::parse().command).unwrap_or_else(|error| {
        console::error(&error);
        Exit::of_error(&error)
    });
    exit.finish()
}
