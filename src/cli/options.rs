//! The options that are also environment variables, as one table.
//!
//! An option only overrides its variable. `config` parses both, and the program inherits both.

use anyhow::anyhow;
use clap::builder::PossibleValuesParser;
use clap::{Arg, ArgAction, ArgMatches, ValueHint, value_parser};
use scope_advice_core::config::{self, Config, Reporting, variable};
use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};

/// What the library records.
pub const RECORDER: u8 = 1;
/// Where the recording is kept.
pub const RECORD: u8 = 1 << 1;
pub const TRACE: u8 = 1 << 2;
/// Which rules apply.
pub const RULES: u8 = 1 << 3;
/// Which findings are passed over.
pub const BASELINE: u8 = 1 << 4;
/// How the others are shown.
pub const OUTPUT: u8 = 1 << 5;
/// Whether those that gain nothing count.
pub const ALL: u8 = 1 << 6;
pub const REPORT: u8 = RULES | BASELINE | OUTPUT | ALL;
pub const RUN: u8 = RECORDER | RECORD | REPORT;

enum Value {
    Flag,
    Text(&'static str),
    /// May be given many times.
    List(&'static str),
    Path(&'static str),
    Choice(&'static [&'static str]),
}

struct Setting {
    group: u8,
    option: &'static str,
    variable: &'static str,
    value: Value,
    help: &'static str,
}

#[rustfmt::skip]
const SETTINGS: &[Setting] = &[
    Setting { group: TRACE, option: "out", variable: variable::TRACE, value: Value::Path("FOLDER"),
        help: "Write the timeline and the CSV here (default: scope-advice-trace)" },
    Setting { group: TRACE, option: "when-full", variable: variable::WHEN_FULL, value: Value::Choice(config::WhenFull::WORDS),
        help: "What the GPU does at a full buffer (default: wait); after a drop no advice is safe" },
    Setting { group: TRACE, option: "buffer", variable: variable::BUFFER, value: Value::Text("SIZE"),
        help: "The size of the ring buffer (default: 64M)" },
    Setting { group: RECORD, option: "record", variable: variable::RECORD, value: Value::Path("PATH"),
        help: "Keep the recording in this file; a folder, or a trailing slash, gets one file for each process" },
    Setting { group: RECORDER, option: "kernel", variable: variable::KERNEL, value: Value::List("TEXT"),
        help: "Only kernels whose name contains this; repeat it, or use commas, for more" },
    Setting { group: RECORDER, option: "launches", variable: variable::LAUNCHES, value: Value::Text("LIST"),
        help: "Record only these launches of each kernel, from 1: 3, 1-10, 100- or 1,5-7" },
    Setting { group: RECORDER, option: "profile-from-start", variable: variable::PROFILE_FROM_START, value: Value::Choice(&["on", "off"]),
        help: "With off, record only between cudaProfilerStart and cudaProfilerStop (default: on)" },
    Setting { group: RECORDER, option: "only-with-source", variable: variable::ONLY_WITH_SOURCE, value: Value::Flag,
        help: "Record only kernels that have source lines, which leaves out most libraries" },
    Setting { group: RECORDER, option: "instructions", variable: variable::INSTRUCTIONS, value: Value::Text("BEGIN..END"),
        help: "Limit the advice to this range of each kernel's instructions" },
    Setting { group: RECORDER, option: "timeout", variable: variable::TIMEOUT, value: Value::Text("TIME"),
        help: "Stop recording after this long, such as 30 or 2m; the program goes on" },
    Setting { group: RECORDER, option: "recorder", variable: variable::RECORDER, value: Value::Choice(config::RecorderKind::WORDS),
        help: "Record through PTX or through SASS (default: auto, chosen for each kernel)" },
    Setting { group: RECORDER, option: "sass-launches", variable: variable::SASS_LAUNCHES, value: Value::Text("N"),
        help: "Launches of each kernel and shape that the slow SASS recorder takes, or all (default: 4)" },
    Setting { group: RECORDER, option: "level", variable: variable::LEVEL, value: Value::Choice(config::Level::WORDS),
        help: "The paper's level of optimisation (default: full, the fastest)" },
    Setting { group: RECORDER, option: "budget", variable: variable::BUDGET, value: Value::Text("SIZE"),
        help: "The most GPU memory for recording, such as 2G (default: a quarter of what is free)" },
    Setting { group: RECORDER, option: "verbose", variable: variable::VERBOSE, value: Value::Flag,
        help: "Say what the recorder does" },
    Setting { group: OUTPUT, option: "format", variable: variable::FORMAT, value: Value::Choice(config::Format::WORDS),
        help: "The form of the printed report (default: text)" },
    Setting { group: OUTPUT, option: "json", variable: variable::JSON, value: Value::Path("FILE"),
        help: "Also write the report as JSON" },
    Setting { group: OUTPUT, option: "sarif", variable: variable::SARIF, value: Value::Path("FILE"),
        help: "Also write the report as SARIF" },
    Setting { group: OUTPUT, option: "html", variable: variable::HTML, value: Value::Path("FILE"),
        help: "Also write the report as one HTML page" },
    Setting { group: OUTPUT, option: "fail-on", variable: variable::FAIL_ON, value: Value::Choice(config::FailOn::WORDS),
        help: "Exit with status 1 if there are such findings" },
    Setting { group: RULES, option: "rules", variable: variable::RULES, value: Value::Choice(config::Rules::WORDS),
        help: "With paper, add what the published rules say" },
    Setting { group: BASELINE, option: "baseline", variable: variable::BASELINE, value: Value::Path("FILE"),
        help: "Pass over the findings that this file lists" },
    Setting { group: ALL, option: "all", variable: variable::ALL, value: Value::Flag,
        help: "Include findings that gain nothing on this GPU, and those in libraries" },
];

impl Setting {
    fn arg(&self) -> Arg {
        let heading = match self.group {
            TRACE => "Trace",
            RECORD | RECORDER => "Recording",
            _ => "Report",
        };
        let arg = Arg::new(self.option)
            .long(self.option)
            .help(self.help)
            .long_help(format!("{}\n[env: {}]", self.help, self.variable))
            .help_heading(heading);
        match self.value {
            Value::Flag => arg.action(ArgAction::SetTrue),
            Value::Text(name) => arg.value_name(name),
            Value::List(name) => arg.value_name(name).action(ArgAction::Append),
            Value::Path(name) => (arg.value_name(name).value_hint(ValueHint::AnyPath))
                .value_parser(value_parser!(std::path::PathBuf)),
            Value::Choice(words) => (arg.value_name("WORD").ignore_case(true))
                .value_parser(PossibleValuesParser::new(words)),
        }
    }

    fn given(&self, matches: &ArgMatches) -> Option<OsString> {
        match self.value {
            Value::Flag => matches.get_flag(self.option).then(|| "1".into()),
            _ => (matches.get_raw(self.option))
                .map(|values| Vec::from_iter(values).join(OsStr::new("\n"))),
        }
    }
}

/// Variables to lay over the environment. An empty value unsets.
#[derive(Clone, Debug, Default)]
pub struct Settings(BTreeMap<&'static str, OsString>);

impl Settings {
    pub fn set(&mut self, variable: &'static str, value: impl Into<OsString>) {
        self.0.insert(variable, value.into());
    }

    pub fn get(&self, variable: &str) -> Option<OsString> {
        let value = self.0.get(variable).cloned();
        (value.or_else(|| std::env::var_os(variable))).filter(|value| !value.is_empty())
    }

    pub fn apply(&self, command: &mut std::process::Command) {
        for (variable, value) in &self.0 {
            match value.is_empty() {
                true => command.env_remove(variable),
                false => command.env(variable, value),
            };
        }
    }

    pub fn config(&self) -> anyhow::Result<Config> {
        Config::from_variables(&|name| self.get(name)).map_err(|error| self.blame(error))
    }

    pub fn reporting(&self) -> anyhow::Result<Reporting> {
        Reporting::from_variables(&|name| self.get(name)).map_err(|error| self.blame(error))
    }

    /// Names the option, if that is where the value came from.
    fn blame(&self, error: config::Error) -> anyhow::Error {
        let setting = SETTINGS.iter().find(|each| each.variable == error.variable);
        match setting.filter(|_| self.0.contains_key(error.variable)) {
            Some(Setting { option, .. }) => {
                anyhow!("--{option} is {:?}: {}", error.value, error.problem)
            }
            None => error.into(),
        }
    }
}

/// The options of some groups, to flatten into a subcommand. The variables of other groups are unset.
pub struct Options<const GROUPS: u8>(pub Settings);

impl<const GROUPS: u8> clap::FromArgMatches for Options<GROUPS> {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let mut options = Options(Settings::default());
        options.update_from_arg_matches(matches).map(|()| options)
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        for setting in SETTINGS {
            if setting.group & GROUPS == 0 {
                // The ring buffer also serves `--level`, so `run` honours the trace's variables.
                if setting.group != TRACE {
                    self.0.set(setting.variable, "");
                }
            } else if let Some(value) = setting.given(matches) {
                self.0.set(setting.variable, value);
            }
        }
        Ok(())
    }
}

impl<const GROUPS: u8> clap::Args for Options<GROUPS> {
    fn augment_args(command: clap::Command) -> clap::Command {
        let chosen = SETTINGS.iter().filter(|each| each.group & GROUPS != 0);
        command
            .args(chosen.map(Setting::arg))
            .args_override_self(true)
    }

    fn augment_args_for_update(command: clap::Command) -> clap::Command {
        Self::augment_args(command)
    }
}
