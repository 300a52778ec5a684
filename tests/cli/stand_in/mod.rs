//! Builds the stand-in driver and its programs, and runs them under the preload library.

use crate::support::{Done, Lab, REPOSITORY, finish};
use scope_advice_core::model::{GapCause, GapEffect, Link, Recording};
use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::Mutex;

pub type Variables<'a> = &'a [(&'a str, &'a str)];

pub fn compile(lab: &Lab, words: &str) {
    finish(&mut lab.command_of(Path::new("cc"), words)).exits(0);
}

/// Compiles a file of this folder, once for all tests.
pub fn build(lab: &Lab, source: &str, options: &str, output: &str) {
    static BUILT: Mutex<BTreeMap<String, Vec<u8>>> = Mutex::new(BTreeMap::new());
    let words = format!("'{REPOSITORY}/tests/cli/stand_in/{source}' {options} -o built");
    let mut built = BUILT.lock().unwrap();
    let binary = built.entry(words).or_insert_with_key(|words| {
        compile(lab, words);
        std::fs::read(lab.path("built")).unwrap()
    });
    lab.executable(output, binary);
}

pub fn with_driver(source: &str) -> Lab {
    let lab = Lab::new();
    let library = "-shared -fPIC -Wl,-Bsymbolic,-soname,libcuda.so.1";
    build(&lab, source, library, "libcuda.so.1");
    lab
}

/// Holds `driver.c` as `libcuda.so.1`, and `program`.
pub fn with_stand_in() -> Lab {
    let lab = with_driver("driver.c");
    // The toolkit's stub has this name, and is on some users' library path.
    build(&lab, "handles.h", "-shared -fPIC -x c", "libcuda.so");
    build(&lab, "program.c", "libcuda.so.1", "program");
    lab
}

pub fn library(lab: &Lab) -> String {
    lab.run("preload-path").stdout.trim().into()
}

pub fn preloaded(lab: &Lab, program: &Path, words: &str) -> Command {
    let mut command = lab.command_of(program, words);
    command.env("LD_PRELOAD", library(lab));
    command
}

/// `program` under a bare `LD_PRELOAD`, recording to `out.sarec`.
pub fn over_stand_in(lab: &Lab, words: &str, variables: Variables) -> Command {
    let mut command = preloaded(lab, &lab.path("program"), words);
    command.env("LD_LIBRARY_PATH", lab.path(""));
    command.env("SCOPE_ADVICE_RECORD", "out.sarec");
    command.env("SCOPE_ADVICE_RECORDER", "ptx");
    command.envs(variables.iter().copied());
    command
}

pub fn record(lab: &Lab, words: &str, variables: Variables) -> (Done, Recording) {
    let done = finish(&mut over_stand_in(lab, words, variables));
    (done, lab.load("out.sarec"))
}

/// Requires that the same kernels run as without the tool, in the same order and with the same arguments
/// and statuses. Returns them on one line, and keeps the driver's log for [`calls`].
#[track_caller]
pub fn record_unchanged(lab: &Lab, steps: &str, variables: Variables) -> (String, Recording) {
    let mut command = over_stand_in(lab, &format!("linked {steps}"), variables);
    lab.write("driver.log", "");
    let done = finish(command.env("DRIVER_LOG", "driver.log")).exits(0);
    let native = finish(command.env_remove("DRIVER_LOG").env_remove("LD_PRELOAD")).exits(0);
    let unmarked = done
        .stdout
        .replace("instrumented ", "")
        .replace("patched ", "");
    assert_eq!(unmarked, native.stdout, "{steps}");
    (
        Vec::from_iter(done.stdout.lines()).join(" "),
        lab.load("out.sarec"),
    )
}

/// The arguments of each logged call of a driver function, up to a launch's shape.
pub fn calls(lab: &Lab, function: &str) -> Vec<String> {
    let (log, start) = (lab.read("driver.log"), format!("{function} "));
    let found = log
        .lines()
        .filter_map(|line| line.strip_prefix(&start)?.split(" <<<").next());
    found.map(String::from).collect()
}

/// The first kernel's launches that left facts.
pub fn recorded(recording: &Recording) -> u64 {
    let facts = recording.kernels[0].facts.iter();
    facts.map(|facts| facts.launches).sum()
}

/// The first kernel's, but for those that have nothing in common with it.
pub fn links(recording: &Recording) -> Vec<(Link, &str)> {
    let partners = recording.kernels[0].facts[0].partners.iter();
    partners
        .filter(|it| it.link != Link::Unrelated)
        .map(|it| (it.link, it.name.as_str()))
        .collect()
}

pub fn gaps(recording: &Recording) -> Vec<(GapCause, GapEffect, u64)> {
    let gaps = recording.kernels[0].gaps.iter();
    gaps.map(|gap| (gap.cause, gap.effect, gap.launches))
        .collect()
}
