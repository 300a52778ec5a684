//! The `ptxas` options that code was compiled with. They are not in the PTX, and some change what it does:
//! under `-dlcm=cg` a plain load bypasses L1, and under `-fmad=false` a product is rounded.
//!
//! An option that is not known here is kept, so that a compiler either follows it or refuses it.

use super::{Cubin, field};
use std::collections::BTreeMap;

enum Bearing {
    /// It is about files, messages or debugging.
    None,
    /// It changes registers or speed.
    Speed,
    Results,
}

/// The long name, the short name, and whether a value follows.
type Known = (&'static str, &'static str, bool);

#[rustfmt::skip]
const KNOWN: [(Bearing, &[Known]); 3] = [
    (Bearing::Results, &[
        ("def-load-cache", "dlcm", true),
        ("def-store-cache", "dscm", true),
        ("force-load-cache", "flcm", true),
        ("force-store-cache", "fscm", true),
        ("fmad", "fmad", true),
        ("opt-level", "O", true),
        ("device-debug", "g", false),
        ("Ofast-compile", "Ofc", true),
        ("optimize-float-atomics", "opt-fp-atomics", false),
    ]),
    (Bearing::Speed, &[
        ("allow-expensive-optimizations", "allow-expensive-optimizations", true),
        ("disable-optimizer-constants", "disable-optimizer-consts", false),
        ("maxntid", "maxntid", true),
        ("maxrregcount", "maxrregcount", true),
        ("minnctapersm", "minnctapersm", true),
        ("override-directive-values", "override-directive-values", false),
        ("register-usage-level", "regUsageLevel", true),
    ]),
    (Bearing::None, &[
        ("apply-controls", "apply-controls", true),
        ("compile-only", "c", false),
        ("compiler-annotations", "annotate", false),
        ("device-function-maxrregcount", "func-maxrregcount", true),
        ("disable-warnings", "w", false),
        ("dont-merge-basicblocks", "no-bb-merge", false),
        ("enable-func-clone-sc", "enable-func-clone-sc", true),
        ("entry", "e", true),
        ("extensible-whole-program", "ewp", false),
        ("generate-line-info", "lineinfo", false),
        ("gpu-name", "arch", true),
        ("jobserver", "jobserver", false),
        ("machine", "m", true),
        ("output-file", "o", true),
        ("position-independent-code", "pic", true),
        ("preserve-relocs", "preserve-relocs", false),
        ("return-at-end", "ret-end", false),
        ("split-compile", "split-compile", true),
        ("verbose", "v", false),
        ("verbose2", "v2", false),
        ("warning-as-error", "Werror", false),
    ]),
];

const DEFAULTS: [(&str, &str); 3] = [("O", "3"), ("fmad", "true"), ("Ofc", "0")];

/// Only the options that bear on the code and are not the default.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PtxasOptions {
    /// By short name, with their values.
    results: BTreeMap<String, String>,
    speed: BTreeMap<String, String>,
}

impl PtxasOptions {
    /// Of two values for one option, the later counts.
    pub fn parse(command_line: &str) -> PtxasOptions {
        let mut options = PtxasOptions::default();
        let mut words = command_line.split_whitespace().peekable();
        while let Some(word) = words.next() {
            let Some(option) = word.strip_prefix('-') else {
                continue;
            };
            let (name, attached) = split_value(option);
            let (name, takes_value, bearing) = look_up(name);
            let value = attached
                .or_else(|| words.next_if(|next| takes_value && !next.starts_with('-')))
                .unwrap_or_default();
            match bearing {
                Bearing::None => None,
                Bearing::Speed => options.speed.insert(name.into(), value.into()),
                Bearing::Results => options.results.insert(name.into(), value.into()),
            };
        }
        if options.results.remove("g").is_some() {
            options = options.unoptimized();
        }
        (options.results).retain(|name, value| !DEFAULTS.contains(&(name, value)));
        options
    }

    /// What the cubin's notes say, one for each unit that was linked into it. Before CUDA 13, cubins for
    /// GPUs up to sm_90 have no notes.
    pub fn noted_in(cubin: &Cubin) -> Vec<PtxasOptions> {
        let mut notes = cubin.section(".note.nv.tkinfo").unwrap_or_default();
        let mut found = Vec::new();
        while let Some((description, rest)) = first_note(notes) {
            found.extend(ptxas_command_line(description).map(PtxasOptions::parse));
            notes = rest;
        }
        found
    }

    pub fn unoptimized(mut self) -> PtxasOptions {
        self.results.insert("O".into(), "0".into());
        self
    }

    /// Without those that only tune registers or speed.
    pub fn affecting_results(&self) -> PtxasOptions {
        PtxasOptions {
            results: self.results.clone(),
            speed: BTreeMap::new(),
        }
    }

    /// Empty for the defaults.
    pub fn command_line(&self) -> String {
        let word = |(name, value): (&String, &String)| match value.is_empty() {
            true => format!("-{name}"),
            false => format!("-{name}={value}"),
        };
        Vec::from_iter(self.results.iter().chain(&self.speed).map(word)).join(" ")
    }
}

/// `dlcm=cg`, and `O0` or `m64`, whose values need no `=`.
fn split_value(option: &str) -> (&str, Option<&str>) {
    if let Some((name, value)) = option.split_once('=') {
        return (name, Some(value));
    }
    match option.split_at_checked(1) {
        Some((name @ ("O" | "m"), value)) if value.parse::<u8>().is_ok() => (name, Some(value)),
        _ => (option, None),
    }
}

/// `name` still has the second dash of a long option, and keeps it if it is not known.
fn look_up(name: &str) -> (&str, bool, Bearing) {
    let bare = name.trim_start_matches('-');
    for (bearing, options) in KNOWN {
        for &(long, short, takes_value) in options {
            if bare == long || bare == short {
                return (short, takes_value, bearing);
            }
        }
    }
    match bare.starts_with("warn-") || bare.starts_with("suppress-") {
        true => (name, false, Bearing::None),
        false => (name, true, Bearing::Results),
    }
}

/// An ELF note's description, and the notes after it.
fn first_note(notes: &[u8]) -> Option<(&[u8], &[u8])> {
    let padded = |offset| Some((field(notes, offset, 4)? as usize).next_multiple_of(4));
    notes.get(12 + padded(0)?..)?.split_at_checked(padded(4)?)
}

/// The description has a version, and then five offsets into the strings that follow them: of a file's
/// name, and of the tool's name, version, branch and arguments.
fn ptxas_command_line(description: &[u8]) -> Option<&str> {
    let string = |index: usize| {
        let start = 24 + field(description, 4 + 4 * index, 4)? as usize;
        let text = std::ffi::CStr::from_bytes_until_nul(description.get(start..)?).ok()?;
        text.to_str().ok()
    };
    string(4).filter(|_| string(1) != Some("nvlink"))
}
