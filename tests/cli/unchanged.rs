//! The program's signals, children, stacks and variables are as they would be without the tool.

use crate::endings::{bare, runs, runs_in_folder, with_process};
use crate::stand_in::{build, compile};
use crate::support::*;
use std::fs::File;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Stdio};
use std::time::Duration;

/// Also holds `sanitizer.so`, which is new enough to be used.
fn with_sanitizer() -> Lab {
    let lab = with_process();
    build(
        &lab,
        "old_sanitizer.c",
        "-shared -fPIC -DKNOWN_CALLS=800",
        "sanitizer.so",
    );
    lab
}

/// Starts the command in a process group of its own, and returns when the program is at its `pause`.
fn start_until_pause(lab: &Lab, launcher: &str, words: &str) -> Child {
    let mut command = lab.command_of(Path::new("env"), &format!("{launcher} '{TOOL}' {words}"));
    command.stdout(File::create(lab.path("stdout")).unwrap());
    let child = command.stderr(Stdio::null()).process_group(0).spawn();
    lab.wait_for("ready");
    std::fs::remove_file(lab.path("ready")).unwrap();
    child.unwrap()
}

#[test]
fn a_signal_reaches_the_program_once_however_it_is_sent() {
    let lab = with_process();
    let mut child = start_until_pause(&lab, "nohup", "run ./process watch pause");
    let (command, mut wanted) = (child.id() as i32, String::new());
    for (targets, number) in [
        (&[-command][..], libc::SIGTERM),
        (&[command], libc::SIGTERM),
        // As `timeout` does.
        (&[command, -command], libc::SIGTERM),
        (&[-command], libc::SIGRTMIN()),
        (&[command], libc::SIGRTMIN()),
        // Ignored at the start, and handled by now.
        (&[command], libc::SIGHUP),
    ] {
        for &target in targets {
            // SAFETY: kill takes no pointers, and the child has not been waited for.
            assert_eq!(unsafe { libc::kill(target, number) }, 0);
        }
        wanted += &format!("signal {number}\n");
        eventually("the signal", || lab.read("stdout").len() >= wanted.len());
        // Time for a second one to come.
        std::thread::sleep(Duration::from_millis(400));
        assert_eq!(lab.read("stdout"), wanted, "{targets:?}");
    }
    lab.write("go", "");
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_signal_to_the_programs_parent_reaches_the_caller() {
    let lab = Lab::new();
    lab.script(
        "app",
        "kill -USR1 $PPID; until [ -e got ]; do sleep 0.01; done",
    );
    let run = format!("'{TOOL}' run ./app");
    lab.script(
        "caller",
        &format!("trap 'touch got' USR1; {run} & wait $!; wait $!"),
    );
    finish(&mut lab.command_of(Path::new("timeout"), "60 ./caller")).exits(0);
}

#[test]
fn ignored_and_blocked_signals_are_inherited_unchanged() {
    let lab = Lab::new();
    let show = "grep -E '^Sig(Ign|Blk)' /proc/self/status";
    for launcher in [
        "",
        "--ignore-signal=PIPE,CHLD,INT",
        "--block-signal=TERM,CHLD,USR1",
    ] {
        let under = |tool: &str| {
            let words = format!("{launcher} {tool} {show}");
            finish(&mut lab.command_of(Path::new("env"), &words)).exits(0)
        };
        // The C library keeps two signals for itself, and sets them as it likes.
        let sets = |done: Done| {
            let set = |line: &str| u64::from_str_radix(line[7..].trim(), 16).unwrap() & !(3 << 31);
            Vec::from_iter(done.stdout.lines().map(set))
        };
        assert_eq!(
            sets(under(&format!("'{TOOL}' run"))),
            sets(under("")),
            "{launcher}"
        );
    }
}

#[test]
fn a_killed_command_leaves_its_last_checkpoint() {
    let lab = with_process();
    lab.write("conf.yaml", "cmd: ./process\ninput_file: inputs\n");
    lab.write("inputs", "launch launch\nlaunch wait pause\n");
    let kill_after = |words: &str, is_saved: &dyn Fn() -> bool| {
        let mut child = start_until_pause(&lab, "", words);
        eventually("a checkpoint", is_saved);
        child.kill().unwrap();
        child.wait().unwrap();
        assert!(is_saved());
    };
    let holds =
        |file: &str, wanted: &[_]| lab.path(file).exists() && runs(&lab.load(file)) == wanted;
    kill_after("run --record a.sarec ./process launch wait pause", &|| {
        holds("a.sarec", &[(1, false)])
    });
    kill_after(
        "run --record b.sarec sh -c './process launch; exec ./process pause'",
        &|| holds("b.sarec", &[(1, true), (0, false)]),
    );
    kill_after("wrap --record c.sarec", &|| {
        holds("c.sarec", &[(2, true), (1, false)])
    });
    kill_after("run --record folder/ ./process launch wait pause", &|| {
        // The checkpoint's name is taken by an empty file first.
        let files = scope_advice_core::recording::list(&lab.path("folder")).unwrap();
        let is_filled = |file: &std::path::PathBuf| file.metadata().is_ok_and(|it| it.len() > 0);
        files.iter().any(is_filled) && runs_in_folder(&lab, "folder") == [(1, false)]
    });
    lab.run("report folder").exits(0).prints("only in part");
}

#[test]
fn a_launch_needs_little_of_the_callers_stack() {
    let lab = with_process();
    for step in ["small-stack", "fiber"] {
        let mut command = bare(&lab, &format!("{step} {step}"), "out.sarec");
        finish(command.env("TROUBLE", "deep compiler")).exits(0);
        assert_eq!(runs(&lab.load("out.sarec")), [(2, true)]);
    }
}

#[test]
fn the_program_sees_no_child_of_ours() {
    let lab = with_sanitizer();
    lab.write("kernel.cu", "extern \"C\" __global__ void fenced(int *out, int value) { *out = value; __threadfence(); }");
    let build = "-cubin -arch=sm_90 kernel.cu -o kernel.cubin";
    finish(&mut lab.command_of(Path::new("nvcc"), build)).exits(0);
    lab.script("nvdisasm", "echo I have run >&2; exit 1");
    let mut command = bare(&lab, "watch machine-code launch children", "out.sarec");
    command.env("SCOPE_ADVICE_RECORDER", "auto");
    command.env("SCOPE_ADVICE_SANITIZER", lab.path("sanitizer.so"));
    command.env("SCOPE_ADVICE_NVDISASM", lab.path("nvdisasm"));
    let done = finish(&mut command).exits(0).says("I have run");
    assert_eq!(done.stdout, "fenced(1)\nchildren: none\n");
}

#[test]
fn a_kernel_that_never_ends_leaves_a_gap_at_exit_and_an_incomplete_run_at_exec() {
    let lab = with_process();
    let endless = |steps| {
        finish(bare(&lab, steps, "out.sarec").env("TROUBLE", "endless")).exits(0);
        lab.load("out.sarec")
    };
    assert_eq!(endless("launch").kernels[0].gaps[0].launches, 1);
    assert_eq!(runs(&endless("launch true")), [(0, false)]);
}

#[test]
fn the_sanitizers_exit_handlers_do_not_run_and_the_programs_do() {
    let lab = with_sanitizer();
    let mut command = bare(&lab, "launch atexit", "");
    command.env("SCOPE_ADVICE_SANITIZER", lab.path("sanitizer.so"));
    let done = finish(command.env("SCOPE_ADVICE_RECORDER", "auto")).exits(0);
    assert_eq!(done.stdout, "instrumented fenced(1)\ngoodbye\n");
}

#[test]
fn the_originals_variables_never_stop_a_program_and_are_named_when_they_limit() {
    let lab = with_process();
    for mut command in [
        lab.command("run ./process launch launch"),
        bare(&lab, "launch launch", ""),
    ] {
        let done = finish(command.env("INSTANCE", "prod-1").env("TIMEOUT", "5min")).exits(0);
        assert_eq!(
            done.stdout,
            "instrumented fenced(1)\ninstrumented fenced(2)\n"
        );
        for warning in ["INSTANCE is \"prod-1\"", "TIMEOUT is \"5min\""] {
            assert_eq!(done.stderr.matches(warning).count(), 1, "{}", done.stderr);
        }
        command
            .env("INSTANCE", "2")
            .env("SCOPE_ADVICE_JSON", "out.json");
        finish(&mut command).says("INSTANCE=2 limits the recording");
        assert!(lab.read("out.json").contains("INSTANCE=2 limits"));
    }
}

#[test]
fn a_profiler_that_will_see_nothing_is_told_of_at_once() {
    let lab = with_sanitizer();
    let lookup = r#"dlsym(dlopen("libcuda.so.1", RTLD_LAZY), "cuGetExportTable")"#;
    lab.write(
        "cupti.c",
        format!("#include <dlfcn.h>\nvoid start(void) {{ {lookup}; }}"),
    );
    compile(&lab, "-shared -fPIC cupti.c -o libcupti.so.13");
    for (recorder, warnings) in [("auto", 1), ("ptx", 0)] {
        let mut command = bare(&lab, "launch profile profile kill", "");
        command.env("SCOPE_ADVICE_SANITIZER", lab.path("sanitizer.so"));
        let said = finish(command.env("SCOPE_ADVICE_RECORDER", recorder)).stderr;
        assert_eq!(said.matches("--recorder ptx").count(), warnings, "{said}");
    }
}
