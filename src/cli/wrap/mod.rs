//! `wrap`: runs a program once on each of many inputs, merges the facts, and reports on stdout.
//!
//! An input that fails, times out or is interrupted is listed with no facts, and fails the command.

mod conf;
mod inputs;

use crate::capture::Capture;
use crate::checkpoints::Checkpoints;
use crate::options::{self, Options, Settings};
use crate::session::{Part, Session};
use crate::{Exit, console, outputs, process, report};
use anyhow::{Context, ensure};
use conf::Conf;
use inputs::Input;
use scope_advice_core::config::{Seconds, variable};
use scope_advice_core::model::Outcome;
use scope_advice_core::report::printable;
use std::ffi::OsString;
use std::fs::File;
use std::path::PathBuf;
use std::process::{Command, Stdio};

const PROLOG: &str = "./prolog.sh";

#[derive(clap::Args)]
#[command(after_help = conf::HELP)]
pub struct Args {
    /// The configuration, or a folder with a conf.yaml
    #[arg(default_value = "conf.yaml")]
    conf: PathBuf,
    /// Print what would run, and run nothing
    #[arg(long)]
    dry_run: bool,
    /// Kill an input's run after this long (default: `timeout` in the configuration, else never)
    #[arg(long, value_name = "TIME")]
    run_timeout: Option<Seconds>,
    #[command(flatten)]
    options: Options<{ options::RUN }>,
}

pub fn run(mut args: Args) -> anyhow::Result<Exit> {
    if args.conf.is_dir() {
        args.conf.push("conf.yaml");
    }
    ensure!(
        args.conf.exists(),
        "there is no {}. Write one, or give its path.\n\n{}",
        args.conf.display(),
        conf::HELP
    );
    let mut conf = Conf::read(&args.conf)?;
    if let Some(time) = args.run_timeout {
        conf.timeout = time.limit();
    }
    let inputs = inputs::read(&conf)?;
    let mut settings = args.options.0;
    if settings.get(variable::KERNEL).is_none() && !conf.kernels.is_empty() {
        settings.set(variable::KERNEL, conf.kernels.join("\n"));
    }
    let config = settings.config()?;
    if args.dry_run {
        console::print(describe(&conf, &inputs, &config.recording.kernels))?;
        return Ok(Exit::SUCCESS);
    }
    check_programs(&conf).with_context(|| args.conf.display().to_string())?;
    outputs::prepare_run(&config, vec![args.conf, conf.input_file.clone()])?;

    let (mut parts, mut failed) = (Vec::new(), 0);
    let mut checkpoints = Checkpoints::new(&config);
    let progress = console::progress(inputs.len());
    for (number, input) in (1..).zip(&inputs) {
        progress.set_message(printable(&input.label));
        let command = command(&conf, input);
        let output = Capture::new()?;
        let so_far = (&mut checkpoints, &parts[..]);
        let recorded = record(&conf, input, &command, &settings, &output, so_far);
        let recorded = recorded.unwrap_or_else(|why| {
            failed += 1;
            let (label, tail) = (&input.label, output.tail());
            progress.suspend(|| console::warning(format_args!("{label}: {why:#}{tail}")));
            let outcome = Outcome::Failed(format!("{why:#}"));
            vec![Part::empty(&command, 0, outcome)]
        });
        parts.extend(recorded.into_iter().map(|mut part| {
            part.name = format!("input-{number:04}-{}", part.name);
            for run in &mut part.recording.runs {
                run.label = Some(input.label.clone());
            }
            part
        }));
        progress.inc(1);
        if process::interruption().is_some() {
            if let Some(next) = inputs.get(number) {
                let why = format!("wrap was stopped before {} of {}", next.label, inputs.len());
                parts.push(Part::empty(&command, 0, Outcome::Failed(why)));
            }
            break;
        }
    }
    drop(progress);

    let reported = outputs::finish_run(&config, parts, report::print);
    if failed > 0 {
        let all = console::counted(inputs.len(), "input");
        console::warning(format_args!(
            "{failed} of {all} failed, and gave no evidence"
        ));
    }
    Ok(process::interruption().unwrap_or(reported.or(Exit::failed_if(failed > 0))))
}

fn check_programs(conf: &Conf) -> anyhow::Result<()> {
    let (folder, program) = (&conf.folder, &conf.command[0]);
    if conf.prolog {
        // The program is not looked for, as the script may build it.
        let found = folder.join(PROLOG).is_file();
        ensure!(
            found,
            "`prolog` is true, and there is no prolog.sh beside this file"
        );
        return Ok(());
    }
    let path = std::env::var_os("PATH");
    let found = which::which_in(program, path, std::path::absolute(folder)?);
    ensure!(
        found.is_ok(),
        "`cmd` is {program:?}, which is missing or not executable"
    );
    Ok(())
}

fn command(conf: &Conf, input: &Input) -> Vec<OsString> {
    let mut words: Vec<_> = conf.command.iter().map(OsString::from).collect();
    if !conf.prolog && !conf.redirect {
        words.extend_from_slice(&input.words);
    }
    words
}

/// The error says why the input is no evidence.
fn record(
    conf: &Conf,
    input: &Input,
    command: &[OsString],
    settings: &Settings,
    output: &Capture,
    (checkpoints, earlier): (&mut Checkpoints, &[Part]),
) -> anyhow::Result<Vec<Part>> {
    let run = |what: &str, command: &mut Command, stdin: Stdio| {
        command.current_dir(&conf.folder).stdin(stdin);
        if !settings.config()?.recording.verbose {
            command.stdout(output.sink()?).stderr(output.sink()?);
        } else {
            command.stdout(std::io::stderr());
        }
        let ending = process::run(command, conf.timeout)?;
        ensure!(!ending.has_failed(), "{what} {ending}");
        ensure!(process::interruption().is_none(), "{what} was interrupted");
        Ok(ending)
    };
    if conf.prolog {
        let mut prolog = Command::new("bash");
        prolog.arg(PROLOG).args(&input.words);
        run("prolog.sh", &mut prolog, Stdio::null())?;
    }
    let stdin = match conf.redirect {
        true => File::open(conf.folder.join(&input.words[0]))
            .with_context(|| format!("cannot read {}", input.words[0].display()))?
            .into(),
        false => Stdio::null(),
    };
    let mut session = Session::new(command, settings, None)?;
    let run_program = || run("the program", &mut session.command, stdin);
    let ending = checkpoints.during(earlier, session.spool.path(), run_program)?;
    Ok(session.collect(&ending))
}

fn describe(conf: &Conf, inputs: &[Input], kernels: &[String]) -> String {
    let mut text = String::new();
    if !kernels.is_empty() {
        text += &format!("kernels: {}\n", printable(&kernels.join(", ")));
    }
    if let Some(limit) = conf.timeout {
        text += &format!("timeout: {} s\n", limit.as_secs_f64());
    }
    for (number, input) in (1..).zip(inputs) {
        text += &format!("input {number}: ");
        if conf.prolog {
            text += &format!("bash {PROLOG} {} && ", console::command_line(&input.words));
        }
        text += &console::command_line(&command(conf, input));
        if conf.redirect {
            text += &format!(" < {}", console::command_line(&input.words));
        }
        text.push('\n');
    }
    text
}
