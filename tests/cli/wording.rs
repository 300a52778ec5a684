//! The text report speaks of the user's program, and fits the terminal.

use crate::support::*;
use scope_advice_core::model::{Address, Allocation, Scope};
use std::collections::BTreeSet;

#[test]
fn variant_numbers_are_for_readers_of_the_paper() {
    let lab = Lab::new();
    let report = |words: &str| lab.run(&format!("report private.sarec {words}")).exits(0);
    assert!(!report("").prints("advice[safe]").stdout.contains("Variant"));
    report("--rules paper").prints("Variant 3");
    report("--format json").prints("\"variant\": 3");
}

#[test]
fn a_variable_is_called_by_its_name() {
    let lab = Lab::new();
    let mut recording = lab.recording(Scope::Gpu);
    recording.kernels[0].facts[0].groups[1].allocation = Some(Allocation {
        base: Address(0x2000),
        bytes: 32,
        name: "_ZN3app6totalsE".into(),
    });
    lab.save("named.sarec", &recording);
    (lab.run("explain named.sarec lock.cu:5").exits(0))
        .prints("releases `app::totals` to another block")
        .prints("byte 0 of `app::totals`");
}

#[test]
fn kernels_can_be_told_apart_in_a_table_that_fits() {
    let lab = Lab::new();
    let mut recording = lab.recording(Scope::Block);
    let long = format!("60{}", "P".repeat(60));
    let kernels = [
        ("_Z5countPi".into(), "b1"),
        ("_Z5countPf".into(), "b1"),
        (format!("_Z4scanI{long}iEvv"), "b1"),
        (format!("_Z4scanI{long}dEvv"), "b1"),
        (format!("_Z4scanI{long}dEvv"), "b2"),
    ];
    let model = recording.kernels.remove(0);
    for (name, build) in kernels {
        let mut kernel = model.clone();
        (kernel.name, kernel.build) = (name, build.into());
        recording.kernels.push(kernel);
    }
    lab.save("alike.sarec", &recording);
    let rows = |columns: &str| {
        let mut command = lab.command("report --mix-builds alike.sarec");
        let report = finish(command.env("COLUMNS", columns)).exits(0).stdout;
        Vec::from_iter(
            report
                .lines()
                .filter(|line| line.starts_with('│'))
                .map(String::from),
        )
    };
    let wide = rows("");
    let names = BTreeSet::from_iter(wide.iter().map(|row| row.split('│').nth(1).unwrap().trim()));
    assert_eq!(names.len(), wide.len(), "{names:?}");
    assert!(
        names.contains("count […float*)]") && names.contains("scan<…> […int>()]"),
        "{names:?}"
    );
    assert!(wide[0].chars().count() > 60);
    let narrow = rows("60");
    assert!(
        narrow.len() > wide.len() && narrow.iter().all(|row| row.chars().count() <= 60),
        "{narrow:#?}"
    );
}

#[test]
fn an_explanation_has_no_table_and_its_notes_fit() {
    let lab = Lab::new();
    for recording in ["private", "shared"] {
        let mut command = lab.command(&format!("explain {recording}.sarec lock.cu:5"));
        let text = finish(command.env("COLUMNS", "50")).exits(0).stdout;
        let notes = Vec::from_iter(text.lines().filter(|line| line.starts_with("  = ")));
        assert!(!text.contains('│') && !notes.is_empty(), "{text}");
        assert!(
            notes.iter().all(|note| note.chars().count() <= 50),
            "{text}"
        );
    }
}

/// What `inspect --all` says of a kernel with this body, which starts at line 4.
fn inspected(body: &str) -> String {
    let lab = Lab::new();
    let head = "#include <cuda/atomic>\n__device__ cuda::atomic<int> hits;\n";
    lab.write(
        "app.cu",
        format!("{head}__global__ void k(int *p) {{\n{body}\n}}\n"),
    );
    let words = "-arch=sm_90 -lineinfo -ptx app.cu -o app.ptx";
    finish(&mut lab.command_of("nvcc".as_ref(), words)).exits(0);
    lab.run("inspect --all app.ptx").exits(0).stdout
}

#[test]
fn no_part_of_a_seq_cst_call_is_called_a_fence() {
    let text = inspected("hits.fetch_add(1);\nhits++;\nif (hits.load() > 3) hits.store(1);");
    for said in [
        "^ seq_cst atomic at sys scope",
        "this seq_cst ordering may",
        "│ seq_cst ordering",
    ] {
        assert!(text.contains(said), "{said}: {text}");
    }
    for unsaid in ["this fence", "fence at", "the fence"] {
        assert!(!text.contains(unsaid), "{unsaid}: {text}");
    }
    for finding in text.split("advice[") {
        assert!(finding.matches("check: Wherever").count() <= 1, "{finding}");
    }
}

#[test]
fn a_check_quotes_the_lines_to_look_at() {
    let text = inspected("atomicExch(p, 1);\n__threadfence();\np[2] = atomicAdd(p + 1, 0);");
    let finding = text.split("advice[").find(|it| it.contains("= check:"));
    let finding = Vec::from_iter(finding.unwrap().split_whitespace()).join(" ");
    for said in [
        "4 | atomicExch(p, 1);",
        "to check: this writes",
        "app.cu:4 and 6",
    ] {
        assert!(finding.contains(said), "{said}: {finding}");
    }
}
