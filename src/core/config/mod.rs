//! Settings, read from the environment in this one place.
//!
//! The command turns its options into the same variables, so an option and its variable cannot
//! disagree. A malformed value is an error that names the variable; an empty one counts as unset.
//! The original tool's variables have names that programs use too, so a malformed one is only ignored.

#[cfg(test)]
mod tests;
mod toolkit;
mod values;

pub use toolkit::{
    OldSanitizer, check_sanitizer, sanitizer_library, toolkit_program, wheels_beside,
};
pub use values::{
    BadValue, Bytes, FailOn, Format, LaunchFilter, Level, Names, RecorderKind, Rules, Seconds,
    Switch, WhenFull,
};

use std::ffi::OsString;
use std::ops::Range;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;
use values::{Bound, Count, Instructions, Name};

/// The names of the environment variables.
pub mod variable {
    pub const KERNEL: &str = "SCOPE_ADVICE_KERNEL";
    pub const LAUNCHES: &str = "SCOPE_ADVICE_LAUNCHES";
    pub const PROFILE_FROM_START: &str = "SCOPE_ADVICE_PROFILE_FROM_START";
    pub const ONLY_WITH_SOURCE: &str = "SCOPE_ADVICE_ONLY_WITH_SOURCE";
    pub const INSTRUCTIONS: &str = "SCOPE_ADVICE_INSTRUCTIONS";
    pub const TIMEOUT: &str = "SCOPE_ADVICE_TIMEOUT";
    pub const VERBOSE: &str = "SCOPE_ADVICE_VERBOSE";
    pub const RECORDER: &str = "SCOPE_ADVICE_RECORDER";
    pub const SASS_LAUNCHES: &str = "SCOPE_ADVICE_SASS_LAUNCHES";
    pub const LEVEL: &str = "SCOPE_ADVICE_LEVEL";
    pub const BUDGET: &str = "SCOPE_ADVICE_BUDGET";
    pub const RECORD: &str = "SCOPE_ADVICE_RECORD";
    pub const SPOOL: &str = "SCOPE_ADVICE_SPOOL";
    pub const TRACE: &str = "SCOPE_ADVICE_TRACE";
    pub const WHEN_FULL: &str = "SCOPE_ADVICE_WHEN_FULL";
    pub const BUFFER: &str = "SCOPE_ADVICE_BUFFER";
    pub const VERIFY_PLAN: &str = "SCOPE_ADVICE_VERIFY_PLAN";
    pub const TRIALS: &str = "SCOPE_ADVICE_TRIALS";
    pub const CROSS_CHECK: &str = "SCOPE_ADVICE_CROSS_CHECK";
    pub const FORMAT: &str = "SCOPE_ADVICE_FORMAT";
    pub const JSON: &str = "SCOPE_ADVICE_JSON";
    pub const SARIF: &str = "SCOPE_ADVICE_SARIF";
    pub const HTML: &str = "SCOPE_ADVICE_HTML";
    pub const BASELINE: &str = "SCOPE_ADVICE_BASELINE";
    pub const RULES: &str = "SCOPE_ADVICE_RULES";
    pub const ALL: &str = "SCOPE_ADVICE_ALL";
    pub const FAIL_ON: &str = "SCOPE_ADVICE_FAIL_ON";
    pub const SANITIZER: &str = "SCOPE_ADVICE_SANITIZER";
    pub const TOOLKIT: &str = "SCOPE_ADVICE_TOOLKIT";
    pub const NVDISASM: &str = "SCOPE_ADVICE_NVDISASM";
}

pub const DEFAULT_SASS_LAUNCHES: u64 = 4;
pub const DEFAULT_BUFFER_BYTES: u64 = 64 << 20;
const BUFFER_BYTES: std::ops::RangeInclusive<u64> = 4 << 10..=16 << 30;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Config {
    pub recording: Recorder,
    pub reporting: Reporting,
}

/// What the preload library records, and where it puts it.
#[derive(Clone, Debug, PartialEq)]
pub struct Recorder {
    /// Record kernels whose name contains one of these. Empty means all.
    pub kernels: Vec<String>,
    pub launches: Option<LaunchFilter>,
    /// If false, record only between `cudaProfilerStart` and `cudaProfilerStop`.
    pub profile_from_start: bool,
    /// Record only kernels that have source lines.
    pub only_with_source: bool,
    pub instructions: Option<Range<u32>>,
    /// Stop recording after this long. The program goes on.
    pub timeout: Option<Duration>,
    pub verbose: bool,
    pub recorder: RecorderKind,
    /// How many launches of each kernel and shape the SASS recorder takes. `u64::MAX` for all.
    pub sass_launches: u64,
    pub level: Level,
    pub budget_bytes: Option<u64>,
    /// A file, or a folder for one file a process.
    pub record: Option<PathBuf>,
    /// Where each process leaves its recording for the command that started it.
    pub spool: Option<PathBuf>,
    pub trace: Option<TraceOptions>,
    /// Record nothing: time the kernels of this [`crate::verify::Plan`].
    pub verify_plan: Option<PathBuf>,
    /// Set by `tune` and `apply`: a file of [`crate::verify::Trials`].
    pub trials: Option<PathBuf>,
    /// For tests of the recorder: trace and shadow watch the same launches, and a note compares them.
    pub cross_check: bool,
    pub originals: Originals,
}

/// Sentences on the original tool's variables, which the user may have set for another purpose.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Originals {
    pub ignored: Vec<String>,
    pub limiting: Vec<String>,
}

impl Default for Recorder {
    fn default() -> Recorder {
        let unset = Variables(&|_| None);
        unset
            .recorder()
            .expect("no variable is set, so none is malformed")
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct TraceOptions {
    pub folder: PathBuf,
    pub drop_when_full: bool,
    pub buffer_bytes: u64,
}

/// How a recording is judged and shown.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Reporting {
    pub format: Format,
    pub json: Option<PathBuf>,
    pub sarif: Option<PathBuf>,
    pub html: Option<PathBuf>,
    pub baseline: Option<PathBuf>,
    /// Add what the published rules say.
    pub paper: bool,
    /// Also show findings that gain nothing here, or lie in libraries.
    pub all: bool,
    /// Kernels whose name contains one of these are shown in full, even if they are a library's.
    pub kernels: Vec<String>,
    /// Leave the others out. They are still analyzed, as a line's advice must suit every copy.
    pub only_those_kernels: bool,
    pub fail_on: Option<FailOn>,
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{variable} is {value:?}: {problem}")]
pub struct Error {
    pub variable: &'static str,
    pub value: String,
    pub problem: BadValue,
}

/// The user's own folders for what can be made again, the first choice first.
pub fn cache_folders() -> impl Iterator<Item = PathBuf> {
    let variable = |name| std::env::var_os(name).map(PathBuf::from);
    let bases = [
        variable("XDG_CACHE_HOME"),
        variable("HOME").map(|home| home.join(".cache")),
    ];
    let bases = bases.into_iter().flatten().filter(|it| it.is_absolute());
    bases.map(|base| base.join("scope-advice"))
}

impl Config {
    pub fn from_env() -> Result<Config, Error> {
        Config::from_variables(&|name| std::env::var_os(name))
    }

    pub fn from_variables(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Config, Error> {
        Ok(Config {
            recording: Variables(lookup).recorder()?,
            reporting: Reporting::from_variables(lookup)?,
        })
    }
}

impl Reporting {
    pub fn from_variables(lookup: &dyn Fn(&str) -> Option<OsString>) -> Result<Reporting, Error> {
        let variables = Variables(lookup);
        Ok(Reporting {
            format: variables.parse(variable::FORMAT)?.unwrap_or_default(),
            json: variables.path(variable::JSON),
            sarif: variables.path(variable::SARIF),
            html: variables.path(variable::HTML),
            baseline: variables.path(variable::BASELINE),
            paper: variables.parse(variable::RULES)? == Some(Rules::Paper),
            all: variables.parse(variable::ALL)? == Some(Switch(true)),
            kernels: (variables.parse(variable::KERNEL)?).map_or(Vec::new(), |Names(names)| names),
            only_those_kernels: false,
            fail_on: variables.parse(variable::FAIL_ON)?,
        })
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn path(&self, name: &str) -> Option<PathBuf> {
        self.get(name).map(PathBuf::from)
    }

    fn malformed(&self, variable: &'static str, problem: BadValue) -> Error {
        Error {
            variable,
            value: self.get(variable).unwrap_or_default().display().to_string(),
            problem,
        }
    }

    fn parse<T: FromStr<Err = BadValue>>(&self, name: &'static str) -> Result<Option<T>, Error> {
        let parse = |value: OsString| match value.to_str() {
            Some(text) => text.trim().parse(),
            None => Err(BadValue::Expected("UTF-8 text")),
        };
        self.get(name)
            .map(|value| parse(value).map_err(|problem| self.malformed(name, problem)))
            .transpose()
    }

    /// The value of `original`, the published tool's name for the setting `ours`, if that is not set.
    fn original<T: FromStr<Err = BadValue>>(
        &self,
        original: &'static str,
        ours: &str,
        said: &mut Originals,
        limits: impl FnOnce(&T) -> bool,
    ) -> Option<T> {
        if self.get(ours).is_some() {
            return None;
        }
        let ignore = |error: &Error| said.ignored.push(format!("{error}, so it is ignored."));
        let value = self.parse(original).inspect_err(ignore).ok()??;
        if limits(&value) {
            said.limiting.push(format!(
                "{original}={} limits the recording, as in the original ScopeAdvice; if it is meant for the program, set {ours} to override it.",
                self.get(original)?.display()
            ));
        }
        Some(value)
    }

    fn recorder(&self) -> Result<Recorder, Error> {
        let mut said = Originals::default();
        let is_some = |filter: &LaunchFilter| !filter.is_all();
        let launches = self.original("INSTANCE", variable::LAUNCHES, &mut said, is_some);
        let is_limit = |time: &Seconds| time.limit().is_some();
        let timeout = self.original("TIMEOUT", variable::TIMEOUT, &mut said, is_limit);
        Ok(Recorder {
            kernels: self.kernels(&mut said)?,
            launches: self.parse(variable::LAUNCHES)?.or(launches).filter(is_some),
            profile_from_start: self.parse(variable::PROFILE_FROM_START)? != Some(Switch(false)),
            only_with_source: self.parse(variable::ONLY_WITH_SOURCE)? == Some(Switch(true)),
            instructions: self.instructions(&mut said)?,
            timeout: (self.parse(variable::TIMEOUT)?.or(timeout)).and_then(Seconds::limit),
            verbose: self.verbose(&mut said)?,
            recorder: self.parse(variable::RECORDER)?.unwrap_or_default(),
            sass_launches: (self.parse(variable::SASS_LAUNCHES)?)
                .map_or(DEFAULT_SASS_LAUNCHES, |Count(launches)| launches),
            level: self.parse(variable::LEVEL)?.unwrap_or_default(),
            budget_bytes: self.parse(variable::BUDGET)?.map(|Bytes(bytes)| bytes),
            record: self.path(variable::RECORD),
            spool: self.path(variable::SPOOL),
            trace: self.trace()?,
            verify_plan: self.path(variable::VERIFY_PLAN),
            trials: self.path(variable::TRIALS),
            cross_check: self.parse(variable::CROSS_CHECK)? == Some(Switch(true)),
            originals: said,
        })
    }

    fn kernels(&self, said: &mut Originals) -> Result<Vec<String>, Error> {
        let original = self.original("KERNELID", variable::KERNEL, said, |_| true);
        Ok(match self.parse(variable::KERNEL)? {
            Some(Names(names)) => names,
            None => Vec::from_iter(original.map(|Name(name)| name)),
        })
    }

    fn instructions(&self, said: &mut Originals) -> Result<Option<Range<u32>>, Error> {
        let limiting_before = said.limiting.len();
        let mut bound = |name, open| {
            let given = self.original(name, variable::INSTRUCTIONS, said, |&Bound(at)| at != open);
            given.map_or(open, |Bound(at)| at)
        };
        let mut range = bound("INSTR_BEGIN", 0)..bound("INSTR_END", u32::MAX);
        if range.is_empty() {
            said.limiting.truncate(limiting_before);
            (said.ignored).push("INSTR_END is not above INSTR_BEGIN, so both are ignored.".into());
            range = 0..u32::MAX;
        }
        let range = (self.parse(variable::INSTRUCTIONS)?).map_or(range, |Instructions(ours)| ours);
        Ok((range != (0..u32::MAX)).then_some(range))
    }

    fn verbose(&self, said: &mut Originals) -> Result<bool, Error> {
        // The published tool takes any number but 0. `DEBUG` is so common that other text in it is
        // taken to be another program's, with no warning.
        let original = self.original("TOOL_VERBOSE", variable::VERBOSE, said, |_| false);
        let set = self.parse(variable::VERBOSE)?.or(original);
        Ok(set.or_else(|| self.parse("DEBUG").ok().flatten()) == Some(Switch(true)))
    }

    fn trace(&self) -> Result<Option<TraceOptions>, Error> {
        let drop_when_full = self.parse(variable::WHEN_FULL)? == Some(WhenFull::Drop);
        let buffer_bytes =
            (self.parse(variable::BUFFER)?).map_or(DEFAULT_BUFFER_BYTES, |Bytes(bytes)| bytes);
        if !BUFFER_BYTES.contains(&buffer_bytes) {
            let problem = BadValue::Expected("a size from 4K to 16G");
            return Err(self.malformed(variable::BUFFER, problem));
        }
        Ok(self.path(variable::TRACE).map(|folder| TraceOptions {
            folder,
            drop_when_full,
            buffer_bytes,
        }))
    }
}
