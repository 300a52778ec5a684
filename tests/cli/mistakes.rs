//! A newcomer's mistakes: each message says what to do, and doing that works.

use crate::stand_in;
use crate::support::*;
use scope_advice_core::model::Scope;

#[test]
fn inspect_sends_each_other_file_to_its_command() {
    let lab = Lab::new();
    lab.write("train.py", "import torch\n");
    for (file, help) in [
        ("lock.cu", "nvcc -lineinfo -c lock.cu"),
        ("train.py", "scope-advice run --"),
        ("shared.sarec", "scope-advice report shared.sarec"),
    ] {
        lab.run(&format!("inspect {file}")).exits(2).says(help);
    }
}

#[test]
fn wrap_shows_a_configuration_that_it_takes() {
    let lab = Lab::new();
    let said = lab
        .run("wrap")
        .exits(2)
        .says("there is no conf.yaml")
        .stderr;
    let example = said.split_once("required):\n").unwrap().1;
    lab.run("wrap --help").exits(0).prints(example);
    lab.write("conf.yaml", example);
    lab.write("inputs.txt", "1\n");
    (lab.run("wrap --dry-run").exits(0)).prints("input 1: ./app --check 1");
    lab.write("conf.yaml", "other: 1");
    let said = lab.run("wrap").exits(2).stderr;
    for key in said
        .split_once("the keys are ")
        .unwrap()
        .1
        .trim()
        .split(", ")
    {
        assert!(example.contains(&format!("  {key}: ")), "{key}");
    }
}

#[test]
fn explain_asks_for_what_is_missing() {
    let lab = Lab::new();
    for words in [
        "shared.sarec",
        "shared.sarec private.sarec",
        "shared.sarec lock.cu",
    ] {
        (lab.run(&format!("explain {words}")).exits(2))
            .says("FILE:LINE")
            .says("try lock.cu:2");
    }
    lab.run("explain lock.cu:3").exits(2).says("run --record");
}

#[test]
fn a_run_with_no_kernel_says_why() {
    let lab = Lab::new();
    // The lab hides any GPU that the machine has.
    lab.run("run true")
        .exits(0)
        .says("there is no GPU to record here");
    lab.run("verify true")
        .exits(2)
        .says("there is no GPU to record here");
    lab.run("run ./lock.cu").exits(126).says("build it first");
}

#[test]
fn a_kernel_filter_that_matches_nothing_lists_what_ran() {
    let lab = stand_in::with_stand_in();
    let notes = |filter| {
        let variables = [("SCOPE_ADVICE_KERNEL", filter)];
        let (_, recording) = stand_in::record_unchanged(&lab, "fenced plain", &variables);
        recording.runs[0].notes.concat()
    };
    assert!(notes("fnced").ends_with("Give it a part of one of these: `fenced`."));
    assert_eq!(notes("fenc"), "");
}

#[test]
fn patch_in_a_build_folder_names_the_root() {
    let lab = Lab::new();
    lab.write("build/CMakeCache.txt", "");
    let root = lab.path("").canonicalize().unwrap();
    let root = format!("--root {}", root.display());
    let patch = |more: &str| {
        let mut command = lab.command(&format!("patch ../private.sarec {more}"));
        finish(command.current_dir(lab.path("build"))).exits(0)
    };
    patch("").says(&format!("`{root}`"));
    patch(&root).prints("+++ b/lock.cu");
}

#[test]
fn a_misspelt_suppression_is_corrected() {
    let lab = Lab::new();
    for (comment, is_corrected) in [
        ("scope-advice: ingore", true),
        ("scope_advice ignore", true),
        ("Scope-Advise: ignore", true),
        ("scope-advice: ignore", false),
        ("device scope, to be safe", false),
    ] {
        let commented = format!("__threadfence(); // {comment}");
        lab.write("lock.cu", SOURCE.replace("__threadfence();", &commented));
        lab.save("new.sarec", &lab.recording(Scope::Block));
        let help = format!("`// {comment}` does not suppress this: write `scope-advice: ignore`");
        for command in ["report", "patch"] {
            let done = lab.run(&format!("{command} new.sarec")).exits(0);
            let said = done.stdout + &done.stderr;
            let said = Vec::from_iter(said.split_whitespace()).join(" ");
            assert_eq!(said.contains(&help), is_corrected, "{said}");
        }
    }
}

#[test]
fn nobody_is_told_to_rebuild_a_library() {
    let lab = Lab::new();
    for (module, kernel, is_own) in [
        (Some("/opt/app"), "count", true),
        (None, "count", true),
        (Some("/opt/libcudnn_ops.so.9"), "count", false),
        (Some("/opt/TensorRT/lib/libnvinfer.so.10"), "count", false),
        (Some("libcurand.so.10"), "count", false),
        (Some("/opt/app"), "curand_setup", true),
        (Some("/opt/app"), "_ZN5cudnn5countEv", false),
        (None, "sm90_xmma_wgrad", false),
    ] {
        let mut recording = lab.recording(Scope::Block);
        let only = &mut recording.kernels[0];
        (only.module, only.name) = (module.map(String::from), kernel.into());
        for site in &mut only.graph.sites {
            site.origin.frames.clear();
        }
        lab.save("bare.sarec", &recording);
        for command in ["report", "patch"] {
            let done = lab.run(&format!("{command} --all bare.sarec")).exits(0);
            let said = done.stdout + &done.stderr;
            assert_eq!(said.contains("-lineinfo"), is_own, "{said}");
        }
    }
}

#[test]
fn a_file_that_is_no_recording_says_how_to_make_one() {
    let lab = Lab::new();
    for command in ["report", "patch", "baseline"] {
        (lab.run(&format!("{command} lock.cu")).exits(2)).says("run --record");
    }
}

#[test]
fn the_help_of_each_command_has_an_example() {
    let lab = Lab::new();
    let help = lab.run("--help").exits(0).stdout;
    let listed = help.split_once("Commands:\n").unwrap().1.lines();
    let names = listed.map_while(|line| line.split_whitespace().next());
    let names = Vec::from_iter(names.filter(|&name| name != "help"));
    assert!(names.contains(&"run"), "{names:?}");
    for name in names {
        lab.run(&format!("{name} --help"))
            .exits(0)
            .prints("Example");
    }
}
