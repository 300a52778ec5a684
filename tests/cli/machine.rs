//! The subcommands that look at the machine: `preload-path`, `doctor`, `demo` and `completions`.

use crate::support::*;
use scope_advice_core::config::variable;
use scope_advice_core::{code::source, recording};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

fn preload_path(command: &mut Command) -> PathBuf {
    let path = PathBuf::from(finish(command).exits(0).stdout.trim_end());
    assert!(path.ends_with("scope-advice.so"));
    assert!(fs::read(&path).unwrap().starts_with(b"\x7fELF"));
    path
}

#[test]
fn a_damaged_copy_is_replaced_also_by_many_at_once() {
    let lab = Lab::new();
    let path = preload_path(&mut lab.command("preload-path"));
    assert!(path.starts_with(lab.path("cache")));
    let whole = fs::read(&path).unwrap();
    fs::write(&path, vec![0; whole.len()]).unwrap();
    let start = |_| {
        lab.command("preload-path")
            .stdout(Stdio::null())
            .spawn()
            .unwrap()
    };
    for mut child in Vec::from_iter((0..4).map(start)) {
        assert!(child.wait().unwrap().success());
    }
    assert!(fs::read(&path).unwrap() == whole);
    assert_eq!(path.parent().unwrap().read_dir().unwrap().count(), 1);
}

#[test]
fn a_cache_that_will_not_do_is_passed_over() {
    let lab = Lab::new();
    fs::create_dir_all(lab.path("open/scope-advice")).unwrap();
    fs::set_permissions(
        lab.path("open/scope-advice"),
        fs::Permissions::from_mode(0o777),
    )
    .unwrap();
    for cache in ["with space", "with:colon", "$LIB", "lock.cu", "open"] {
        let mut command = lab.command("preload-path");
        command
            .env("XDG_CACHE_HOME", lab.path(cache))
            .env("HOME", lab.path("lock.cu"));
        let path = preload_path(&mut command);
        assert!(
            path.starts_with(lab.path("")) && !path.starts_with(lab.path(cache)),
            "{path:?}"
        );
    }
}

#[test]
fn the_library_beside_the_command_is_used_if_it_is_the_same() {
    let lab = Lab::new();
    let cached = preload_path(&mut lab.command("preload-path"));
    finish(Command::new("cp").arg(TOOL).arg(&cached).arg(lab.path(""))).exits(0);
    let mut unpacked = lab.command_of(&lab.path("scope-advice"), "preload-path");
    assert_eq!(preload_path(&mut unpacked), lab.path("scope-advice.so"));
    lab.write("scope-advice.so", "another version");
    assert_eq!(preload_path(&mut unpacked), cached);
}

/// `doctor` with a stand-in driver, made with these compiler flags.
fn doctor(flags: &[&str]) -> Done {
    let lab = Lab::new();
    let mut compiler = Command::new("cc");
    compiler
        .args(["-shared", "-fPIC", "-Wall", "-Werror"])
        .args(flags);
    compiler.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/cli/driver.c"));
    finish(compiler.arg("-o").arg(lab.path("libcuda.so"))).exits(0);
    let mut command = lab.command("doctor");
    command
        .env("LD_LIBRARY_PATH", lab.path(""))
        .env(variable::NVDISASM, "/absent")
        .env(variable::SANITIZER, "/nowhere");
    finish(&mut command).exits(0).prints("ok  preload library")
}

#[test]
fn doctor_says_what_is_there_and_what_is_missing_costs() {
    (doctor(&["-DSTATUS=0"]).prints("for CUDA up to 12.4"))
        .prints("ok  GPU 0            New, sm_90, 10 multiprocessors")
        .prints("no  GPU 1            Old is sm_60")
        .prints("names /absent")
        .prints("  ptxas  ")
        .prints("names /nowhere")
        .prints("cost: kernels without PTX");
    doctor(&["-DSTATUS=100"])
        .prints("ok  driver")
        .prints("none is visible");
    doctor(&["-DSTATUS=803"]).prints("CUDA_ERROR_SYSTEM_DRIVER_MISMATCH");
    doctor(&["-DSTATUS=0", "-DcuDeviceGet=renamed"]).prints("libcuda has no cuDeviceGet");
    let done = finish(Lab::new().command("doctor").env(variable::LEVEL, "max"));
    done.exits(1).prints("SCOPE_ADVICE_LEVEL is \"max\"");
}

#[test]
fn the_wheels_that_pip_installed_with_the_command_come_first_also_for_the_program() {
    for (prefix, packages) in [
        ("venv", "venv/lib/python3.12/site-packages"),
        ("red-hat", "red-hat/lib64/python3.9/site-packages"),
        ("target", "target"),
    ] {
        let lab = Lab::new();
        let wheels = lab.path(&format!("{packages}/nvidia/cu13"));
        let wheels = wheels.display();
        lab.script(&format!("{wheels}/bin/ptxas"), "echo release 99.1, V");
        lab.write(&format!("{wheels}/lib/libsanitizer-public.so"), "");
        let tool = format!("{prefix}/bin/scope-advice");
        let copy = format!("-D '{TOOL}' {tool}");
        finish(&mut lab.command_of("install".as_ref(), &copy)).exits(0);
        let run = |words| finish(&mut lab.command_of(&lab.path(&tool), words));

        // They are another package's.
        run("doctor").prints("ptxas, of CUDA 13.");
        lab.write(&format!("{packages}/scope_advice-1.dist-info/RECORD"), "");
        (run("doctor").prints(&format!("{wheels}/bin/ptxas, of CUDA 99.1")))
            .prints(&format!("{wheels}/lib/libsanitizer-public.so does not"));
        run("run -- printenv SCOPE_ADVICE_TOOLKIT").prints(&format!("{wheels}\n"));
    }
}

#[test]
fn doctor_tries_what_it_finds() {
    let lab = Lab::new();
    (lab.run("doctor").prints("nvdisasm, of CUDA 13.")).prints("ok  Sanitizer API");
    let mut command = lab.command("doctor");
    (command.env(variable::NVDISASM, "/bin/false")).env(variable::SANITIZER, lab.path("lock.cu"));
    (finish(&mut command).prints("no  nvdisasm         /bin/false is no program"))
        .prints("lock.cu does not load");
}

#[test]
fn without_a_gpu_the_demo_reports_a_bundled_recording_and_says_so() {
    let lab = Lab::new();
    let done = lab
        .run("demo --json out.json")
        .exits(0)
        .says("bundled recording");
    done.prints("example.cu:10").prints("__threadfence_block");
    assert_eq!(narrowed_fences(&lab.json("out.json")), [10, 12]);
    lab.run("demo --record new.sarec")
        .exits(2)
        .says("needs a GPU");
}

#[test]
fn the_demos_recording_is_of_todays_example() {
    let folder = Path::new(REPOSITORY).join("src/cli/demo");
    let recorded = recording::read(&folder.join("example.sarec")).unwrap();
    let today = source::sha256_hex(&fs::read(folder.join("example.cu")).unwrap());
    assert_eq!(recorded.sources["example.cu"].sha256, Some(today));
}

#[test]
fn completions_know_the_options() {
    let lab = Lab::new();
    lab.write("script", lab.run("completions bash").exits(0).stdout);
    let complete = "source ./script; COMP_WORDS=(scope-advice run --fail-on r); COMP_CWORD=3
        $(complete -p scope-advice | grep -o '_scope[^ ]*') scope-advice r --fail-on
        echo ${COMPREPLY[*]}";
    let done = finish(lab.command_of("bash".as_ref(), "-c").arg(complete));
    assert_eq!(done.exits(0).stdout, "review race\n");
    lab.run("completions zsh")
        .exits(0)
        .prints("--sass-launches");
}

#[test]
fn the_manual_has_every_subcommand_option_and_variable() {
    let lab = Lab::new();
    let docs = Path::new(REPOSITORY).join("docs");
    let manual = fs::read_to_string(docs.join("usage.md")).unwrap();
    let help = lab.run("--help").stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let names: Vec<_> = listed
        .map_while(|line| line.split_whitespace().next())
        .collect();
    assert!(names.len() > 10);
    for name in names.into_iter().filter(|name| *name != "help") {
        assert!(manual.contains(&format!("`{name}")), "{name}");
        let help = lab.run(&format!("{name} --help")).exits(0).stdout;
        for word in help.split(|c: char| !c.is_alphanumeric() && !"-_".contains(c)) {
            let setting = word.starts_with("--") || word.starts_with("SCOPE_ADVICE_");
            assert!(!setting || manual.contains(word), "{name} {word}");
        }
    }
}
