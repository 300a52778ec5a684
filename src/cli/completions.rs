//! `completions`: a completion script for a shell.

use crate::{Cli, Exit, console};
use clap::CommandFactory;

#[derive(clap::Args)]
pub struct Args {
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "scope-advice", &mut script);
    console::print(script)?;
    Ok(Exit::SUCCESS)
}
