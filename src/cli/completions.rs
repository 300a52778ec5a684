//! `completions`: a completion script for a shell.

use crate::{Cli, Exit, console};
use clap::CommandFactory;
use clap_complete::Shell;

#[derive(clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> anyhow::Result<Exit> {
    console::print(match args.shell {
        // With a hyphen in the name, clap_complete's bash script never finds a subcommand's options.
        Shell::Bash => {
            script(Shell::Bash, "scope_advice").replace(" scope_advice\n", " scope-advice\n")
        }
        shell => script(shell, "scope-advice"),
    })?;
    Ok(Exit::SUCCESS)
}

fn script(shell: Shell, name: &str) -> String {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Cli::command(), name, &mut script);
    String::from_utf8_lossy(&script).into_owned()
}
