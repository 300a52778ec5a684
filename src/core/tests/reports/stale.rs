//! A source file that is not the one that its binary was built from.

use super::project::{Project, verdicts};
use super::{advise, at};
use scope_advice_core::code::source;
use scope_advice_core::config::{Format, Reporting};
use scope_advice_core::model::{Confidence, Findings, Recording, Scope};
use scope_advice_core::report::Report;
use scope_advice_core::report::patch;
use std::fs::File;
use std::time::{Duration, SystemTime};

const TEXT: &str = "#include <cuda/atomic>
#include \"publish.h\"
__global__ void intrinsics(int *p) {
  int i = blockIdx.x * SIZE + threadIdx.x;
  atomicAdd(p + i, 1);
  atomicAdd(p, 1);
  publish();
}
";

const LIBCU: &str = "#include <cuda/atomic>
__global__ void members(int *p) {
  cuda::atomic_ref<int> word(*p);
  word.fetch_add(1, cuda::memory_order_relaxed);
  word.fetch_add(2, cuda::memory_order_relaxed);
  word |= 4;
}
";

struct Build {
    project: Project,
    recording: Recording,
}

impl Build {
    fn of(text: &str) -> Build {
        let project = Project::new();
        project.write(
            "publish.h",
            "#define SIZE 32\n#define publish() __threadfence()\n",
        );
        let mut recording = project.compile(&project.write("a.cu", text), "90", false);
        let binary = project.write("app", "");
        for kernel in &mut recording.kernels {
            kernel.module = Some(binary.display().to_string());
        }
        Build { project, recording }
    }

    /// How many lines are edited, and the warning, once the source has this text and age.
    fn after_saving(&mut self, text: &str, is_newer: bool) -> (usize, String) {
        let (now, span) = (SystemTime::now(), Duration::from_secs(600));
        let file = File::open(self.project.write("a.cu", text)).unwrap();
        let time = if is_newer { now + span } else { now - span };
        file.set_modified(time).unwrap();
        self.recording.sources = source::collect(&self.recording.kernels);
        let mut verdicts = verdicts(&self.recording);
        for verdict in &mut verdicts {
            let to = at(verdict.semantics.order, Scope::Block);
            advise(verdict, Confidence::Safe, Some(to), 1);
        }
        let findings = Findings {
            verdicts,
            ..Findings::default()
        };
        let mut report = Report::of(&self.recording, findings, &Reporting::default()).unwrap();
        report.sources.folder = Some(self.project.root.clone());
        let patch = patch::make(&report, false, &self.project.root);
        let fixed = report
            .suggestions
            .iter()
            .filter(|it| !it.fix.edits.is_empty());
        assert_eq!(fixed.count(), patch.edited);
        let warning = patch.warnings.concat();
        let warning = warning.split(':').next().unwrap();
        for format in [Format::Text, Format::Json, Format::Sarif, Format::Html] {
            assert!(report.render(format, false).contains(warning), "{format:?}");
        }
        (patch.edited, warning.into())
    }
}

#[test]
fn a_file_whose_lines_moved_gets_no_edit_and_a_fresh_checkout_does() {
    let mut build = Build::of(TEXT);
    assert_eq!(build.after_saving(TEXT, false), (2, String::new()));
    let newer = "a.cu is newer than app";
    assert_eq!(build.after_saving(TEXT, true), (2, newer.into()));
    let changed = (0, format!("{newer}, and has changed"));
    for moved in [
        format!("// more\n{TEXT}"),
        TEXT.replace("#include <cuda/atomic>\n", ""),
        TEXT.replace("atomicAdd(p, 1)", "atomicAdd_block(p, 1)"),
    ] {
        assert_eq!(build.after_saving(&moved, true), changed, "{moved}");
        let (edited, warning) = build.after_saving(&moved, false);
        assert!(
            edited == 0 && warning.contains("may not be the text"),
            "{moved}"
        );
    }
}

#[test]
fn calls_that_moved_onto_each_others_lines_are_noticed() {
    let mut build = Build::of(LIBCU);
    assert_eq!(build.after_saving(LIBCU, true).1, "a.cu is newer than app");
    let (_, warning) = build.after_saving(&format!("\n{LIBCU}"), false);
    assert!(warning.contains("may not be the text"), "{warning}");
    let inserted = LIBCU.replace(
        "(*p);\n",
        "(*p);\n  word.fetch_add(3, cuda::memory_order_relaxed);\n",
    );
    assert!(
        build
            .after_saving(&inserted, true)
            .1
            .ends_with("has changed")
    );
}
