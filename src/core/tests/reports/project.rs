//! Compiles source, patches it with `git apply`, compiles it again, and compares the operations.

#[path = "../compilers/units.rs"]
pub mod units;

use super::{advise, needed};
use scope_advice_core::config::{self, Reporting};
use scope_advice_core::model::{
    AccessKind, Confidence, Findings, Op, Order, Place, Recording, Scope,
};
use scope_advice_core::model::{Semantics, Site, SiteKind, SiteRef, Verdict};
use scope_advice_core::report::Report;
use scope_advice_core::report::patch::{self, Patch};
use scope_advice_core::{code::ptx, code::source};
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

/// Runs a program that must succeed, and returns its stdout.
pub fn output_of(command: &mut Command) -> String {
    let program = command.get_program().to_owned();
    let output = (command.output())
        .unwrap_or_else(|error| panic!("cannot run {program:?}, which tests/run fetches: {error}"));
    let [stdout, stderr] = [output.stdout, output.stderr].map(|bytes| lossy(&bytes));
    assert!(output.status.success(), "{command:?}\n{stdout}{stderr}");
    stdout
}

pub fn lossy(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).into_owned()
}

/// Prints the PTX of every kernel of a Python file whose name starts with `k`.
const COMPILE_TRITON: &str = r#"
import runpy, sys, triton
from triton.backends.compiler import GPUTarget
for name, kernel in runpy.run_path(sys.argv[1]).items():
    if name.startswith("k"):
        source = triton.compiler.ASTSource(kernel, {"p": "*i32"})
        print(triton.compile(source, target=GPUTarget("cuda", int(sys.argv[2]), 32)).asm["ptx"], end="\0")
"#;

/// A folder of sources.
pub struct Project {
    _folder: tempfile::TempDir,
    pub root: PathBuf,
}

impl Project {
    pub fn new() -> Project {
        let folder = tempfile::tempdir().unwrap();
        Project {
            root: folder.path().canonicalize().unwrap(),
            _folder: folder,
        }
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
        let path = self.root.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        path
    }

    pub fn apply(&self, patch: &Patch) {
        if !patch.diff.is_empty() {
            let diff = self.write("advice.diff", &patch.diff);
            let mut git = Command::new("git");
            git.env("GIT_CONFIG_GLOBAL", "/dev/null");
            git.env("GIT_CEILING_DIRECTORIES", self.root.parent().unwrap());
            output_of(git.arg("apply").arg(diff).current_dir(&self.root));
        }
    }

    /// The kernels of a file. With `whole`, its host code and its machine code must build too.
    pub fn compile(&self, file: &Path, arch: &str, whole: bool) -> Recording {
        let scratch = tempfile::tempdir().unwrap();
        let modules = if file.extension().is_some_and(|found| found == "py") {
            let mut python = Command::new("python3");
            python
                .args(["-B", "-c", COMPILE_TRITON])
                .arg(file)
                .arg(arch);
            output_of(python.env("TRITON_CACHE_DIR", scratch.path()))
        } else {
            let mut nvcc = Command::new(config::toolkit_program("nvcc").unwrap_or("nvcc".into()));
            nvcc.args(["-std=c++17", "-lineinfo", &format!("-arch=sm_{arch}")]);
            nvcc.args(if whole {
                &["-c", "--keep"][..]
            } else {
                &["-ptx"]
            });
            output_of(nvcc.arg(file).current_dir(&scratch));
            let made = fs::read_dir(&scratch)
                .unwrap()
                .map(|made| made.unwrap().path());
            let ptx = made.filter(|path| path.extension().is_some_and(|found| found == "ptx"));
            fs::read_to_string(ptx.max().unwrap()).unwrap()
        };
        let mut recording = Recording::default();
        for text in modules.split_terminator('\0') {
            let module = ptx::Module::parse(text).unwrap();
            let read = |name| module.read_kernel(name).unwrap().to_kernel();
            recording.kernels.extend(module.kernel_names().map(read));
        }
        recording.sources = source::collect(&recording.kernels);
        recording
    }

    /// Like [`Project::compile`] for each file, but sooner. The kernels' names may gain a namespace.
    pub fn compile_each(&self, files: &[PathBuf], arch: &str, whole: bool) -> Vec<Recording> {
        let mut recordings = BTreeMap::new();
        for unit in units::units(files, &self.root) {
            let all = self.compile(&unit.file, arch, whole).kernels;
            for (index, file) in unit.sources.iter().enumerate() {
                let own = all.iter().filter(|it| unit.source_of(&it.name) == index);
                let kernels = Vec::from_iter(own.cloned());
                assert!(!kernels.is_empty(), "{file:?} has no kernel");
                let recording = Recording {
                    sources: source::collect(&kernels),
                    kernels,
                    ..Recording::default()
                };
                recordings.insert(file.clone(), recording);
            }
        }
        Vec::from_iter(files.iter().map(|file| recordings.remove(file).unwrap()))
    }
}

pub type Operation = (SiteKind, Semantics);

fn operation(site: &Site) -> Option<Operation> {
    let kind = match &site.op {
        Op::Access(access) if access.kind == AccessKind::Load => SiteKind::Load,
        Op::Access(access) if access.kind == AccessKind::Store => SiteKind::Store,
        Op::Access(_) => SiteKind::Atomic,
        _ => SiteKind::Fence,
    };
    Some((kind, site.op.semantics()?))
}

/// One for each operation of each line, with no advice yet.
pub fn verdicts(recording: &Recording) -> Vec<Verdict> {
    let mut verdicts = BTreeMap::new();
    for (kernel, code) in recording.kernels.iter().enumerate() {
        for (id, site) in code.graph.iter() {
            let Some((kind, semantics)) = operation(site) else {
                continue;
            };
            let mut frames = source::user_lines(&site.origin);
            if frames.is_empty() {
                frames.extend(site.origin.frames.last());
            }
            for frame in frames {
                let (file, line) = (frame.file.clone(), frame.line);
                let place = Place::Line { file, line };
                let entry = verdicts.entry((place.clone(), kind, semantics));
                let verdict = entry.or_insert_with(|| needed(place, kind, semantics));
                verdict.copies.push(SiteRef { kernel, site: id });
            }
        }
    }
    verdicts.into_values().collect()
}

pub fn make_patch(recording: &Recording, verdicts: Vec<Verdict>, root: &Path) -> Patch {
    let findings = Findings {
        verdicts,
        ..Findings::default()
    };
    let report = Report::of(recording, findings, &Reporting::default()).unwrap();
    patch::make(&report, false, root)
}

/// The body of one kernel, and what to advise for its operations of each kind.
pub struct Row {
    pub code: String,
    pub advice: Vec<(SiteKind, Option<Semantics>)>,
}

impl Row {
    /// `advice` is like `fence=release.gpu atomic=acquire.block`, or `fence=none`.
    pub fn new(code: &str, advice: &str) -> Row {
        fn word<T: serde::de::DeserializeOwned>(word: &str) -> T {
            serde_json::from_value(word.into()).unwrap()
        }
        let one = |text: &str| {
            let (kind, to) = text.split_once('=').unwrap();
            let to = to.split_once('.');
            (word(kind), to.map(|to| super::at(word(to.0), word(to.1))))
        };
        Row {
            code: code.into(),
            advice: advice.split(' ').map(one).collect(),
        }
    }
}

pub struct Outcome {
    /// The row's code after the patch.
    pub code: String,
    /// It compiles to the advised operations and no others.
    pub exact: bool,
    pub left_alone: Vec<String>,
}

pub fn operations(recording: &Recording, name: &str) -> BTreeSet<Operation> {
    let kernel = recording.kernels.iter().find(|kernel| kernel.name == name);
    let sites = kernel.unwrap().graph.sites.iter();
    sites.filter_map(operation).collect()
}

/// A release fence before a write may be written as a releasing write.
pub fn folded(operations: &BTreeSet<Operation>) -> BTreeSet<Operation> {
    match Vec::from_iter(operations)[..] {
        [&(SiteKind::Fence, fence), &(kind, access)]
            if fence.order == Order::Release && kind != SiteKind::Load =>
        {
            let order = Order::from_halves(access.order.acquires(), true);
            [(kind, super::at(order, fence.scope.max(access.scope)))].into()
        }
        _ => operations.clone(),
    }
}

/// Patches each row in a kernel of its own. No row may end up weaker than was advised, and one that
/// ends up stronger must be listed.
pub fn try_rows(name: &str, arch: &str, head: &str, rows: &[Row]) -> Vec<Outcome> {
    let kernel = |(index, row): (usize, &Row)| match name.ends_with(".py") {
        true => format!("@triton.jit\ndef k{index}(p):\n{}\n# end\n", row.code),
        false => format!(
            "extern \"C\" __global__ void k{index}(int *p, int v) {{\n{}\n}} // end\n",
            row.code
        ),
    };
    let project = Project::new();
    let kernels: String = rows.iter().enumerate().map(kernel).collect();
    let file = project.write(name, format!("{head}\n{kernels}"));
    let before = project.compile(&file, arch, false);

    let mut wanted = vec![BTreeSet::new(); rows.len()];
    let mut row_at = BTreeMap::new();
    let mut all = verdicts(&before);
    for verdict in &mut all {
        let index: usize = before.kernels[verdict.copies[0].kernel].name[1..]
            .parse()
            .unwrap();
        let advice = rows[index].advice.iter().find(|a| a.0 == verdict.kind);
        let to = advice.map_or(Some(verdict.semantics), |advice| advice.1);
        if to != Some(verdict.semantics) {
            advise(verdict, Confidence::Safe, to, 1);
        }
        wanted[index].extend(to.map(|to| (verdict.kind, to)));
        row_at.insert(verdict.place.clone(), index);
    }
    let patch = make_patch(&before, all, &project.root);
    project.apply(&patch);
    let after = project.compile(&file, arch, true);

    let text = fs::read_to_string(&file).unwrap();
    let outcome = |(index, wanted): (usize, &BTreeSet<Operation>)| {
        let (_, body) = text.split_once(&format!(" k{index}(")).unwrap();
        let lines = body.lines().skip(1).take_while(|l| !l.ends_with(" end"));
        let code = lines.collect::<Vec<_>>().join("\n");
        let got = operations(&after, &format!("k{index}"));
        let gives = |&(kind, to): &Operation| {
            let mut alike = got.iter().filter(|have| have.0 == kind);
            alike.any(|(_, have)| have.scope >= to.scope && have.order.includes(to.order))
        };
        let context = format!(
            "{}\n{code}\nwanted {wanted:?}\ngot {got:?}",
            rows[index].code
        );
        assert!(row_at.values().any(|&row| row == index), "{context}");
        let forms = [wanted.clone(), folded(wanted)];
        let enough = forms.iter().any(|form| form.iter().all(gives));
        assert!(enough, "too weak for sm_{arch}:\n{context}");
        let own = (patch.left_alone.iter()).filter(|left| row_at[&left.place] == index);
        let left_alone: Vec<_> = own.map(|left| left.reason.clone()).collect();
        let exact = forms.contains(&got);
        assert_eq!(exact, left_alone.is_empty(), "{left_alone:?}\n{context}");
        Outcome {
            code,
            exact,
            left_alone,
        }
    };
    wanted.iter().enumerate().map(outcome).collect()
}

/// Each row with what became of it, for a snapshot.
pub fn show_rows(name: &str, arch: &str, head: &str, rows: &[(&str, &str)]) -> String {
    let parsed: Vec<_> = rows.iter().map(|row| Row::new(row.0, row.1)).collect();
    let mut text = String::new();
    for (&(code, advice), outcome) in rows.iter().zip(try_rows(name, arch, head, &parsed)) {
        text += &format!("== {advice}\n{code}\n");
        if outcome.code != code {
            text += &format!("-- becomes\n{}\n", outcome.code);
        }
        for reason in outcome.left_alone {
            text += &format!("-- {reason}\n");
        }
        text.push('\n');
    }
    text
}

/// All that is weaker than `from`.
pub fn weakenings(from: Semantics) -> impl Iterator<Item = Semantics> {
    use Order::*;
    let orders = [Relaxed, Acquire, Release, AcqRel, Sc];
    let all = Scope::ALL
        .into_iter()
        .flat_map(move |scope| orders.map(|o| super::at(o, scope)));
    all.filter(move |to| *to != from && to.scope <= from.scope && from.order.includes(to.order))
}
