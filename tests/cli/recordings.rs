//! The subcommands that read recordings: `report`, `explain`, `patch` and `baseline`.

use crate::support::*;
use scope_advice_core::model::Scope;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

fn narrowed(lab: &Lab, recordings: &str) -> Vec<u64> {
    let done = lab
        .run(&format!("report --format json {recordings}"))
        .exits(0);
    narrowed_fences(&serde_json::from_str(&done.stdout).unwrap())
}

#[test]
fn a_fence_that_one_recording_needs_stays_needed() {
    let lab = Lab::new();
    assert_eq!(narrowed(&lab, "private.sarec"), FENCE_LINES);
    for recordings in [
        "private.sarec shared.sarec",
        "shared.sarec private.sarec",
        ".",
    ] {
        assert_eq!(narrowed(&lab, recordings), [0; 0], "{recordings}");
    }
}

#[test]
fn a_file_named_twice_counts_once() {
    let lab = Lab::new();
    let once = lab.run("report --format json private.sarec").stdout;
    assert_eq!(
        lab.run("report --format json private.sarec ./private.sarec")
            .stdout,
        once
    );
}

#[test]
fn different_builds_are_refused_unless_asked_for() {
    let lab = Lab::new();
    let mut rebuilt = lab.recording(Scope::Block);
    rebuilt.kernels[0].build = "b2".into();
    lab.save("rebuilt.sarec", &rebuilt);
    (lab.run("report private.sarec rebuilt.sarec").exits(2))
        .says("private.sarec and rebuilt.sarec hold different builds of kernel count(int*, int*)")
        .says("--mix-builds");
    let mixed = lab.run("report --mix-builds private.sarec rebuilt.sarec");
    mixed.exits(0).prints("builds are mixed");
}

#[test]
fn a_copy_of_a_recording_is_no_further_input() {
    let lab = Lab::new();
    std::fs::copy(lab.path("private.sarec"), lab.path("copy.sarec")).unwrap();
    let both = lab.run("report private.sarec copy.sarec").exits(0);
    assert_eq!(both.stdout, lab.run("report private.sarec").stdout);
}

#[test]
fn what_is_no_recording_is_named() {
    let lab = Lab::new();
    let bytes = std::fs::read(lab.path("private.sarec")).unwrap();
    lab.write("cut.sarec", &bytes[..bytes.len() / 2]);
    lab.write("empty/other.txt", "");
    for (words, message) in [
        ("missing.sarec", "cannot read missing.sarec"),
        (
            "private.sarec lock.cu",
            "lock.cu: not a scope-advice recording",
        ),
        (
            "cut.sarec private.sarec",
            "cut.sarec: the recording is truncated",
        ),
        ("empty", "empty holds no .sarec file"),
        ("private.sarec --json private.sarec", "is an input"),
        ("'\x1b[2Jx'", "[2Jx"),
    ] {
        let done = lab.run(&format!("report {words}")).exits(2).says(message);
        assert!(done.stdout.is_empty() && !done.stderr.contains('\x1b'));
    }
}

#[test]
fn a_reader_that_has_gone_is_no_error() {
    let lab = Lab::new();
    lab.script("app", "leave private");
    for words in [
        "report private.sarec",
        "patch private.sarec",
        "explain shared.sarec lock.cu:3",
        "completions bash",
        "doctor",
        "run ./app",
        "run --format classic ./app",
    ] {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let mut command = lab.command(words);
        command.stdout(writer.try_clone().unwrap()).stderr(writer);
        assert_eq!(command.status().unwrap().code(), Some(0), "{words}");
    }
    let full = std::fs::File::create("/dev/full").unwrap();
    finish(lab.command("report private.sarec").stdout(full))
        .exits(2)
        .says("cannot write");
}

#[test]
fn colour_is_for_terminals_and_no_color_wins() {
    let lab = Lab::new();
    let coloured = |variables: &[(&str, &str)]| {
        // `script` gives the command a terminal.
        let words = format!("-qec \"'{TOOL}' report private.sarec\" /dev/null");
        let mut command = lab.command_of("script".as_ref(), &words);
        command.env("TERM", "xterm").envs(variables.iter().copied());
        finish(&mut command).exits(0).stdout.contains('\x1b')
    };
    assert!(coloured(&[]));
    assert!(!coloured(&[("NO_COLOR", "1")]));
    assert!(!lab.run("report private.sarec").stdout.contains('\x1b'));
}

#[test]
fn explain_gives_the_witness() {
    let lab = Lab::new();
    lab.run("explain shared.sarec lock.cu:5")
        .exits(0)
        .prints("block A writes the data")
        .prints("0x2000");
    let dot = lab.run("explain private.sarec shared.sarec lock.cu:5 --format dot");
    dot.exits(0).prints("digraph");
    (lab.run("explain shared.sarec lock.cu:5:3").exits(0)).prints("block A writes the data");
    lab.run("explain shared.sarec lock.cu:99")
        .exits(2)
        .says("lock.cu:99");
}

#[test]
fn the_patch_applies_and_a_changed_file_is_left_alone() {
    let lab = Lab::new();
    lab.write(
        "advice.diff",
        lab.run("patch private.sarec").exits(0).stdout,
    );
    let mut git = Command::new("git");
    finish(git.args(["apply", "advice.diff"]).current_dir(lab.path(""))).exits(0);
    assert_eq!(
        lab.read("lock.cu")
            .matches("__threadfence_block();")
            .count(),
        2
    );

    let again = lab.run("patch private.sarec").exits(0).says("left alone: ");
    assert_eq!(again.stdout, "");
}

#[test]
fn apply_makes_the_file_that_git_makes_of_the_diff() {
    let [by_git, lab] = [Lab::new(), Lab::new()];
    by_git.write("advice.diff", by_git.run("patch private.sarec").stdout);
    finish(&mut by_git.command_of("git".as_ref(), "apply advice.diff")).exits(0);

    let (file, before) = (lab.path("lock.cu"), lab.read("lock.cu"));
    let allow = |mode| std::fs::set_permissions(&file, PermissionsExt::from_mode(mode)).unwrap();
    allow(0o444);
    lab.run("patch --apply private.sarec")
        .exits(2)
        .says("read-only");
    assert_eq!(lab.read("lock.cu"), before);

    allow(0o640);
    let applied = lab.run("patch --apply private.sarec").exits(0);
    assert_eq!(applied.says("edited lock.cu").stdout, "");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    lab.run("patch --apply private.sarec")
        .exits(0)
        .says("left alone: ");
    assert!(lab.read("lock.cu") == by_git.read("lock.cu") && lab.read("lock.cu") != before);
}

#[test]
fn the_patch_applies_in_a_subfolder_of_a_checkout() {
    let lab = Lab::new();
    let git = |words| finish(&mut lab.command_of("git".as_ref(), words)).exits(0);
    git("init --quiet ..");
    lab.write("advice.diff", lab.run("patch private.sarec").stdout);
    git("apply advice.diff");
    assert!(lab.read("lock.cu").contains("__threadfence_block"));
}

#[test]
fn a_baseline_passes_over_known_findings() {
    let lab = Lab::new();
    lab.run("report --fail-on safe private.sarec").exits(1);
    lab.run("baseline private.sarec -o known.txt").exits(0);
    lab.run("report --fail-on safe --baseline known.txt private.sarec")
        .exits(0);
    assert_eq!(
        lab.run("patch --baseline known.txt private.sarec")
            .exits(0)
            .stdout,
        ""
    );
}

#[test]
fn report_and_patch_name_a_source_that_was_newer_than_its_binary() {
    let lab = Lab::new();
    let mut recording = scope_advice_core::recording::read(&lab.path("private.sarec")).unwrap();
    for file in recording.sources.values_mut() {
        file.newer_than = Some("/opt/app".into());
    }
    lab.save("newer.sarec", &recording);
    let warning = "lock.cu is newer than /opt/app";
    assert!(lab.run("report newer.sarec").stdout.contains(warning));
    let patch = lab.run("patch --all newer.sarec").exits(0).says(warning);
    assert!(patch.stdout.contains("__threadfence_block"));
}

/// `count` keeps its lock in a block. `total` shares it, with the same code from this file.
fn two_kernels(lab: &Lab, file: &str) {
    lab.write(file, format!("{SOURCE}// {file}\n"));
    let mut recording = lab.recording(Scope::Block);
    let mut total = lab.recording(Scope::Gpu).kernels.remove(0);
    total.name = "_Z5totalIifEvPi".into();
    for site in &mut total.graph.sites {
        site.origin.frames[0].file = lab.path(file).to_str().unwrap().into();
    }
    recording.kernels.push(total);
    recording.sources = scope_advice_core::code::source::collect(&recording.kernels);
    lab.save("two.sarec", &recording);
}

#[test]
fn kernel_limits_what_is_shown_patched_listed_and_failed_on() {
    let lab = Lab::new();
    two_kernels(&lab, "total.cu");
    lab.run("baseline two.sarec --kernel total --out known.json")
        .exits(0);
    for (kernels, is_count) in [
        ("_Z5count,none", true),
        ("none --kernel count", true),
        ("'total<int, float>'", false),
    ] {
        let run = |command: &str| lab.run(&format!("{command} two.sarec --kernel {kernels}"));
        run("report --baseline known.json --fail-on safe").exits(is_count.into());
        for command in ["report", "report --format sarif", "patch", "baseline"] {
            let printed = run(command).exits(0).stdout;
            let files = ["lock.cu", "total.cu"].map(|file| printed.contains(file));
            assert_eq!(files, [is_count, !is_count], "{command}: {printed}");
        }
        let classic = run("report --format classic").exits(0).stdout;
        assert_eq!(classic.contains("lock.cu"), is_count);
    }
    (lab.run("report two.sarec --kernel sum").exits(2))
        .says("no kernel's name contains `sum`")
        .says("\n  count\n  total<int, float>");
}

#[test]
fn a_kernel_that_is_left_out_still_keeps_the_fences_of_its_lines() {
    let lab = Lab::new();
    two_kernels(&lab, "lock.cu");
    assert_eq!(narrowed(&lab, "two.sarec --kernel count"), [0; 0]);
    (lab.run("report two.sarec --kernel count").exits(0)).prints("needed as written: lock.cu:");
}
