//! What the manual shows in `console` blocks is what the command prints for the committed recordings.

use std::fs;
use std::path::Path;
use std::process::Command;

const REPOSITORY: &str = env!("CARGO_MANIFEST_DIR");
/// The checkout in which the recordings were made.
const RECORDED_IN: &str = "/src/scope-advice/";
/// In the manual: lines, or the end of a line, that are left out.
const OMITTED: &str = "...";

/// The arguments that print the same with no GPU, if there are any.
fn without_a_gpu(command: &str) -> Option<Vec<String>> {
    let words: Vec<_> = command.split_whitespace().collect();
    let words = match words[..] {
        ["verify" | "tune" | "apply", ..] => return None,
        ["run", "--record", recording, ..] => vec!["report", recording],
        _ => words,
    };
    let locate = |word: &str| match word.ends_with(".sarec") && !word.contains('/') {
        true => format!("tests/fixtures/cases/default/{word}"),
        false => word.to_owned(),
    };
    Some(words.into_iter().map(locate).collect())
}

/// Without the cases' labels, which the manual leaves out.
fn printed(arguments: &[String]) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_scope-advice"))
        .args(arguments)
        .current_dir(REPOSITORY)
        .env_clear()
        .output()
        .unwrap();
    assert!(output.status.success(), "{arguments:?}: {output:?}");
    let text = String::from_utf8(output.stdout).unwrap();
    let mut lines = String::new();
    for line in text.replace(RECORDED_IN, "").lines() {
        let label = line.find("//~").or(line.find("# ~"));
        lines += line[..label.unwrap_or(line.len())].trim_end();
        lines += "\n";
    }
    lines
}

#[test]
fn the_manual_shows_real_output() {
    for page in ["tutorial.md", "safe.md", "python.md"] {
        let text = fs::read_to_string(Path::new(REPOSITORY).join("docs").join(page)).unwrap();
        let mut checked = 0;
        for block in text.split("```console\n$ scope-advice ").skip(1) {
            let (block, _) = block.split_once("```").unwrap();
            let (command, shown) = block.split_once('\n').unwrap();
            let Some(arguments) = without_a_gpu(command) else {
                continue;
            };
            let printed = printed(&arguments);
            let mut rest = printed.as_str();
            for piece in shown.split(&format!("{OMITTED}\n")) {
                let Some((_, after)) = rest.split_once(piece) else {
                    panic!("{page} shows\n{piece}\nbut `{command}` prints\n{printed}");
                };
                rest = after;
            }
            checked += 1;
        }
        assert!(checked > 0, "{page} shows no output");
    }
}
