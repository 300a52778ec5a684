//! `wrap`: many inputs, and the files that describe them.

use crate::support::*;
use scope_advice_core::model::Outcome;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

const CONF: &str = "cmd: ./app\ninput_file: inputs\n";

fn lab(conf: &str, inputs: &str, script: &str) -> Lab {
    let lab = Lab::new();
    lab.write("conf.yaml", format!("{CONF}{conf}"));
    lab.write("inputs", inputs);
    lab.script("app", script);
    lab
}

#[test]
fn the_input_that_needs_a_fence_rules_its_advice_out_and_is_named() {
    let lab = lab(
        "tests: 3\n",
        "private\nshared\nprivate\nunused\n",
        "echo $1 >>log; leave $1",
    );
    lab.run("wrap --json out.json --record out.sarec")
        .exits(0)
        .prints("input 2 (shared)");
    assert_eq!(narrowed_fences(&lab.json("out.json")), [0; 0]);
    assert_eq!(lab.read("log"), "private\nshared\nprivate\n");
    let facts = &lab.load("out.sarec").kernels[0].facts;
    assert_eq!(
        Vec::from_iter(facts.iter().map(|facts| facts.run.0)),
        [0, 1, 2]
    );
}

#[test]
fn failed_and_timed_out_inputs_are_shown_and_are_no_evidence() {
    let script = r#"leave $1; case $2 in
        fail) echo "out of memory" >&2; exit 4;;
        hang) sleep 100 & echo $! >grandchild; wait;;
    esac"#;
    let lab = lab(
        "timeout: 5\n",
        "shared fail\nprivate\nshared hang\n",
        script,
    );
    (lab.run("wrap --json out.json --record out.sarec").exits(1))
        .says("input 1 (shared fail): the program exited with status 4\n  | out of memory")
        .says("2 of 3 inputs failed")
        .prints("timed out after 5 s");
    assert_eq!(narrowed_fences(&lab.json("out.json")), FENCE_LINES);
    let runs = lab.load("out.sarec").runs;
    let failed = runs
        .iter()
        .map(|run| matches!(run.outcome, Outcome::Failed(_)));
    assert_eq!(Vec::from_iter(failed), [true, false, true]);
    eventually("the grandchild to end", || {
        has_ended(&lab.read("grandchild"))
    });
}

#[test]
fn lines_never_pass_through_a_shell() {
    let line = "'two words' $HOME `touch x` * \"a'b\" > y # comment\n";
    let conf = "args: [1.50, 0x10, no, 'a b']\nkernels: [scan, 'sum<int, 4>']\n";
    let lab = lab(
        conf,
        line,
        r#"printf '[%s]' "$@" "$SCOPE_ADVICE_KERNEL" >log"#,
    );
    lab.run("wrap")
        .exits(0)
        .says("\">\" is passed as an argument");
    let words = "[1.50][0x10][no][a b][two words][$HOME][`touch][x`][*][a'b][>][y]";
    assert_eq!(lab.read("log"), format!("{words}[scan\nsum<int, 4>]"));
}

#[test]
fn redirect_names_a_file_for_stdin_beside_the_configuration() {
    let lab = Lab::new();
    lab.write("job/conf.yaml", format!("{CONF}redirect: yes\nargs: -v\n"));
    lab.write("job/inputs", "bob's data\n\"second one\"\nmissing file\n");
    lab.write("job/bob's data", "1");
    lab.write("job/second one", "2");
    lab.script("job/app", r#"echo "$* $(cat)" >>log"#);
    lab.run("wrap job")
        .exits(1)
        .says("input 3 (missing file): cannot read missing file");
    assert_eq!(lab.read("job/log"), "-v 1\n-v 2\n");
}

#[test]
fn the_prolog_gets_the_line_and_is_not_recorded() {
    let lab = lab("prolog: true\n", "a 1\nb 2\nc 3\n", r#"echo "app$*" >>log"#);
    lab.run("wrap").exits(2).says("there is no prolog.sh");
    lab.write("prolog.sh", r#"echo "$2$1$LD_PRELOAD" >>log; [ $1 != b ]"#);
    lab.run("wrap")
        .exits(1)
        .says("input 2 (b 2): prolog.sh exited with status 1");
    assert_eq!(lab.read("log"), "1a\napp\n2b\n3c\napp\n");
}

#[test]
fn a_program_beside_the_configuration_needs_no_path() {
    let lab = lab("", "1\n", "echo $* >log");
    lab.write("conf.yaml", "cmd: app -v\ninput_file: inputs\ntimeout: 9\n");
    lab.run("wrap").exits(0);
    assert_eq!(lab.read("log"), "-v 1\n");
    let described = lab.run("wrap --dry-run --run-timeout 2m").exits(0).stdout;
    assert_eq!(described, "timeout: 120 s\ninput 1: ./app -v 1\n");
}

#[test]
fn an_interruption_keeps_the_inputs_that_ran() {
    let script = "leave private; [ $1 = quick ] || { touch $1; sleep 100; }";
    let lab = lab("timeout: 200\n", "quick\nslow\nnever\n", script);
    let mut command = lab.command("wrap --record out.sarec");
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    lab.wait_for("slow");
    signal(&child, libc::SIGTERM);
    assert_eq!(child.wait().unwrap().signal(), Some(libc::SIGTERM));
    assert_eq!(lab.load("out.sarec").kernels[0].facts.len(), 1);
    assert!(!lab.path("never").exists());
}

#[test]
fn files_work_however_they_were_saved() {
    let lab = Lab::new();
    let conf = format!("# café\n\n{CONF}args: -n 'a b'  # two\nredirect: False\nkernels:\n");
    let inputs = "# sizes\n\n  1 2 \n\t\n\"é 3\"";
    let utf16 = |text: &str, bytes: fn(u16) -> [u8; 2]| {
        Vec::from_iter(format!("\u{feff}{text}").encode_utf16().flat_map(bytes))
    };
    type Saver<'a> = &'a dyn Fn(&str) -> Vec<u8>;
    let savers: [Saver; 6] = [
        &|text| text.into(),
        &|text| text.replace('\n', "\r\n").into(),
        &|text| text.replace('\n', "\r").into(),
        &|text| format!("\u{feff}{text}").into(),
        &|text| utf16(&text.replace('\n', "\r\n"), u16::to_le_bytes),
        &|text| utf16(text, u16::to_be_bytes),
    ];
    for save in savers {
        lab.write("conf.yaml", save(&conf));
        lab.write("inputs", save(inputs));
        assert_eq!(
            lab.run("wrap --dry-run").exits(0).stdout,
            "input 1: ./app -n 'a b' 1 2\ninput 2: ./app -n 'a b' 'é 3'\n"
        );
    }
}

#[test]
fn a_no_break_space_is_pointed_out() {
    let lab = lab("args: -n\u{a0}1\n", "1\n2\u{3000}3\n", "");
    let done = lab.run("wrap --dry-run").exits(0);
    done.says("`args`: U+00A0").says("inputs:2: U+3000");
}

#[test]
fn a_wrong_or_missing_key_is_named() {
    let lab = lab("", "1\n", "touch ran");
    lab.write("blank", "# nothing\n");
    lab.write("latin", b"# caf\xe9\r\n1\r\ncaf\xe9\r\n");
    lab.write("open", "1\n'2\n");
    for (conf, message) in [
        ("", "`cmd` is missing"),
        ("cmd: ./app", "`input_file` is missing"),
        ("- cmd", "expected lines of `key: value`"),
        ("cmd: [", "not valid YAML"),
        (
            &format!("cmd: {}", "[".repeat(100_000)),
            "more than 2000 brackets",
        ),
        ("cmd: ./gone\ninput_file: inputs", "`cmd` is \"./gone\""),
        ("cmd: inputs\ninput_file: inputs", "not executable"),
        ("cmd: ./app\ninput_file: gone", "`input_file`: cannot read"),
        ("cmd: ./app\ninput_file: blank", "holds no input"),
        (
            "cmd: ./app\ninput_file: open",
            "open:2: the line has an open quote",
        ),
        ("cmd: ./app\ninput_file: latin", "latin:3 is not UTF-8"),
        ("cmd: ./app\ninput_file: [a]", "`input_file` is a list"),
        ("cmd: ./app\ninput_file: /dev/zero", "larger than 16 MiB"),
        (&format!("{CONF}test: 3"), "unknown key `test`"),
        (&format!("{CONF}tests: many"), "`tests` is \"many\""),
        (&format!("{CONF}tests: 0"), "`tests` is \"0\""),
        (&format!("{CONF}redirect: maybe"), "`redirect` is \"maybe\""),
        (&format!("{CONF}args: a 'b"), "`args` has an open quote"),
        (&format!("{CONF}args: {{a: b}}"), "args"),
        (&format!("{CONF}cmd: ./app"), "cmd"),
    ] {
        lab.write("conf.yaml", conf);
        lab.run("wrap").exits(2).says(message);
    }
    assert!(!lab.path("ran").exists());
}

#[test]
fn the_entry_script_reads_the_example() {
    let lab = Lab::new();
    let wrapper = std::path::Path::new(REPOSITORY).join("wrapper");
    let mut command = lab.command_of(&wrapper.join("wrap.sh"), "--dry-run");
    let folder = std::path::Path::new(TOOL).parent().unwrap().display();
    command
        .current_dir(&wrapper)
        .env("PATH", format!("{folder}:/usr/bin:/bin"));
    finish(&mut command)
        .exits(0)
        .prints("input 2: ./counters --rounds 100 --sharing 4\n");
}
