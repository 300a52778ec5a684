//! `inspect`, on every kind of file that nvcc makes.

use crate::support::*;
use serde_json::{Value, json};
use std::fs;

/// The second fence subsumes the first, whatever the input.
const KERNELS: &str = "\
__global__ void publish(int *data, int *flag) {
  *data = 1;
  __threadfence();
  __threadfence();
  atomicExch(flag, 1);
}
__global__ void idle(int *data) { *data = 1; }
int main() { publish<<<1, 1>>>(nullptr, nullptr); }
";
const MACHINE_CODE: &str = "-gencode arch=compute_86,code=sm_86";

fn lab_with(builds: &[&str]) -> Lab {
    let lab = Lab::new();
    lab.write("app.cu", KERNELS);
    for words in builds {
        finish(&mut lab.command_of("nvcc".as_ref(), words)).exits(0);
    }
    lab
}

fn inspect(lab: &Lab, words: &str) -> Value {
    let done = lab.run(&format!("inspect --format json {words}")).exits(0);
    serde_json::from_str(&done.stdout).unwrap()
}

/// One field of each item of a list.
fn column(list: &Value, field: &str) -> Value {
    let mut values = Vec::from_iter(
        list.as_array()
            .unwrap()
            .iter()
            .map(|item| item[field].clone()),
    );
    values.sort_by_key(Value::to_string);
    values.into()
}

/// How many fences may go.
fn removals(report: &Value) -> usize {
    let advice = report["sites"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|site| site["advice"].as_array().unwrap());
    advice
        .filter(|advice| {
            advice["confidence"] == "safe"
                && advice["scope"] == "none"
                && advice["any_input"] == true
        })
        .count()
}

#[test]
fn every_kind_of_file_gives_the_same_sites_and_advice() {
    let lab = lab_with(&[
        "-arch=sm_90 -lineinfo -Xcompiler -fPIC -c app.cu -o app.o",
        "-arch=sm_90 app.o -o app",
        "-arch=sm_90 -shared app.o -o app.so",
        "-lib app.o -o app.a",
        "-arch=sm_90 -lineinfo -ptx app.cu -o app.ptx",
        "-arch=sm_90 -lineinfo -cubin app.ptx -o app.cubin",
        "-arch=sm_90 -lineinfo -fatbin app.ptx -o app.fatbin",
    ]);
    lab.write(
        "windows.ptx",
        format!("\u{feff}{}", lab.read("app.ptx").replace('\n', "\r\n")),
    );
    for file in [
        "app.o",
        "app",
        "app.so",
        "app.a",
        "app.ptx",
        "app.cubin",
        "app.fatbin",
        "windows.ptx",
    ] {
        let report = inspect(&lab, file);
        assert_eq!(column(&report["sites"], "line"), json!([3, 4, 5]), "{file}");
        assert_eq!(column(&report["kernels"], "code"), json!(["ptx"]), "{file}");
        assert_eq!(removals(&report), 1, "{file}");
    }
    let text = lab
        .run("inspect app --fail-on safe")
        .exits(1)
        .says("read 2 kernels for sm_90");
    text.prints("__threadfence();")
        .prints("3 synchronizing operations in 1 kernel");
}

#[test]
fn machine_code_alone_is_read_for_the_chosen_target() {
    let lab = lab_with(&[&format!(
        "{MACHINE_CODE} -gencode arch=compute_100,code=sm_100 -fatbin app.cu -o app"
    )]);
    for (words, arch) in [
        ("app", 86),
        ("app --arch sm_89", 86),
        ("app --arch 10.0", 100),
    ] {
        let report = inspect(&lab, words);
        assert_eq!(
            column(&report["sites"], "kind"),
            json!(["atomic", "fence", "fence"])
        );
        assert!(report["sites"][0]["offset"].is_u64());
        assert_eq!(column(&report["kernels"], "arch"), json!([arch]));
        assert_eq!(column(&report["kernels"], "code"), json!(["sass"]));
        assert_eq!(removals(&report), 1);
    }
    let refused = lab.run("inspect app --arch sm_90").exits(2);
    refused.says("no code that runs on sm_90, only for sm_86, sm_100");
}

#[test]
fn a_fence_in_another_translation_unit_is_found() {
    let lab = Lab::new();
    lab.write(
        "main.cu",
        "__device__ void f();\n__global__ void k() { f(); }\nint main() { k<<<1, 1>>>(); }",
    );
    lab.write("callee.cu", "__device__ void f() {\n  __threadfence();\n}");
    let words = "-arch=sm_90 -lineinfo -rdc=true main.cu callee.cu -o app";
    finish(&mut lab.command_of("nvcc".as_ref(), words)).exits(0);
    assert_eq!(column(&inspect(&lab, "app")["sites"], "line"), json!([2]));
}

#[test]
fn a_kernel_that_launches_children_keeps_the_fence_of_another_unit() {
    let lab = Lab::new();
    lab.write(
        "main.cu",
        "__device__ void f();\n__global__ void child() {}\n\
         __global__ void parent() { f(); child<<<1, 1>>>(); }\nint main() { parent<<<1, 1>>>(); }",
    );
    lab.write("callee.cu", "__device__ void f() {\n  __threadfence();\n}");
    let words = "-arch=sm_90 -lineinfo -rdc=true main.cu callee.cu -o app";
    finish(&mut lab.command_of("nvcc".as_ref(), words)).exits(0);
    let sites = &inspect(&lab, "app --kernel parent")["sites"];
    assert_eq!(column(sites, "line"), json!([2]));
}

#[test]
fn a_filter_must_match_some_kernel() {
    let lab = lab_with(&["-arch=sm_90 -ptx app.cu -o app.ptx"]);
    assert_eq!(
        column(
            &inspect(&lab, "app.ptx --kernel 'nothing,publish(int*'")["kernels"],
            "symbol"
        ),
        json!(["_Z7publishPiS_"])
    );
    lab.run("inspect app.ptx --kernel idle")
        .exits(0)
        .prints("no kernel was found with a fence");
    lab.run("inspect app.ptx --kernel nothing")
        .exits(2)
        .says("no kernel's name contains `nothing`")
        .says("these:\n  idle\n  publish\n");
}

#[test]
fn what_cannot_be_disassembled_is_never_a_clean_result() {
    let lab = lab_with(&[&format!("{MACHINE_CODE} -cubin app.cu -o app")]);
    let with_disassembler = |program: &str| {
        finish(
            lab.command("inspect app")
                .env("SCOPE_ADVICE_NVDISASM", program),
        )
    };
    with_disassembler("gone")
        .exits(2)
        .says("SCOPE_ADVICE_NVDISASM names gone, which is no file");
    lab.script("fails", "echo out of order >&2; exit 1");
    with_disassembler("fails")
        .exits(0)
        .prints("1 kernel could not be analyzed")
        .prints("out of order");
    lab.script("cut", "nvdisasm \"$@\" | grep -v NOP");
    with_disassembler("cut")
        .exits(0)
        .prints("1 kernel could not be analyzed")
        .prints("it lacks code of");

    // The flags of a cubin for sm_61.
    let mut old = fs::read(lab.path("app")).unwrap();
    old[49] = 61;
    lab.write("old", old);
    lab.run("inspect old")
        .exits(0)
        .prints("2 kernels could not be analyzed")
        .prints("the code is for sm_61");
}

#[test]
fn a_file_without_usable_code_is_refused_with_the_cause() {
    let lab = lab_with(&["-arch=sm_90 -fatbin app.cu -o whole"]);
    lab.write("cut", &fs::read(lab.path("whole")).unwrap()[..900]);
    lab.write("empty", "");
    lab.write("sources/app.cu", KERNELS);
    lab.write("open.ptx", ".version 8.0\n.target sm_90\n.entry k() {\n");
    for (file, cause) in [
        ("cut", "the fatbin is truncated or corrupt: it has 900 of"),
        ("empty", "it is empty"),
        ("open.ptx", "PTX line"),
        ("app.cu", "not an executable, library"),
        (TOOL, "it holds no cubin and no PTX"),
        ("/dev/null", "it is not an ordinary file"),
        (".", "./cut: the fatbin is truncated"),
        ("sources", "it holds no cubin and no PTX"),
        ("gone", "No such file"),
    ] {
        lab.run(&format!("inspect '{file}'"))
            .exits(2)
            .says(&format!("cannot inspect {file}: {cause}"));
    }
    lab.run("inspect whole --json whole")
        .exits(2)
        .says("is an input");
}

#[test]
fn a_folder_is_searched_and_what_cannot_be_read_stays_unknown_in_the_recording() {
    let lab = lab_with(&[
        "-arch=sm_90 -lineinfo -ptx app.cu -o app.ptx",
        &format!("{MACHINE_CODE} -cubin app.cu -o app.cubin"),
    ]);
    lab.write("build/deep/app.ptx", lab.read("app.ptx"));
    lab.write("build/notes.txt", "no code");
    std::os::unix::fs::symlink("..", lab.path("build/deep/circle")).unwrap();
    lab.run("inspect build --record build/deep/app.ptx")
        .exits(2)
        .says("is an input");
    lab.run("inspect build --record app.sarec")
        .exits(0)
        .says("in 1 file");
    lab.run("patch app.sarec --apply").exits(0);
    assert_eq!(lab.read("app.cu").matches("__threadfence").count(), 1);
    lab.run("report app.sarec private.sarec")
        .exits(2)
        .says("app.sarec is from `inspect`, and private.sarec from a run");

    lab.script("fails", "echo out of order >&2; exit 1");
    let mut inspect = lab.command("inspect app.cubin --record unread.sarec");
    finish(inspect.env("SCOPE_ADVICE_NVDISASM", "fails")).exits(0);
    lab.run("report unread.sarec --fail-on race")
        .exits(1)
        .prints("out of order");
}

/// The safe advice of `inspect` for a kernel of these statements, or `None` if a verdict is unknown.
fn safe_advice(declarations: &str, statements: &str) -> Option<usize> {
    let lab = Lab::new();
    let head = ".version 8.6\n.target sm_90\n.address_size 64\n";
    let registers = ".reg .b64 %f; .reg .b32 %v; .reg .pred %p; ld.param.u64 %f, [flag];";
    lab.write(
        "k.ptx",
        format!(
            "{head}{declarations}\n.entry k(.param .u64 flag) {{ {registers}\n{statements} ret; }}"
        ),
    );
    let report: serde_json::Value =
        serde_json::from_str(&lab.run("inspect k.ptx --format json").exits(0).stdout).unwrap();
    let sites = report["sites"].as_array().unwrap();
    let weakens = |site: &&serde_json::Value| {
        let mut advice = site["advice"].as_array().into_iter().flatten();
        advice.any(|it| {
            it["confidence"] == "safe" && (it["scope"] != site["scope"] || it["order"] == "relaxed")
        })
    };
    sites
        .iter()
        .all(|site| site["status"] != "unknown")
        .then(|| sites.iter().filter(weakens).count())
}

#[test]
fn a_kernel_that_only_signals_or_waits_serves_its_neighbours() {
    let wait = "again: ld.volatile.global.u32 %v, [%f]; setp.eq.u32 %p, %v, 0; @%p bra again;";
    assert_eq!(
        safe_advice("", "fence.sc.sys; st.volatile.global.u32 [%f], 1;"),
        Some(0)
    );
    assert_eq!(
        safe_advice("", "st.release.sys.global.u32 [%f], 1;"),
        Some(0)
    );
    assert_eq!(safe_advice("", &format!("{wait} fence.sc.sys;")), Some(0));
    // The next kernel may raise a flag for the CPU. For the GPU, the end of a kernel is fence enough.
    for (scope, advice) in [("sys", 0), ("gpu", 1)] {
        let last = format!("st.volatile.global.u32 [%f], 1; fence.sc.{scope};");
        assert_eq!(safe_advice("", &last), Some(advice));
    }
}

#[test]
fn printing_a_string_is_a_read_that_is_not_seen() {
    let declared = |format: &str| {
        let bytes = Vec::from_iter(format.bytes().map(|byte| byte.to_string())).join(", ");
        format!(
            ".extern .func (.param .b32 r) vprintf(.param .b64 a, .param .b64 b);\n.global .b8 $str[16] = {{{bytes}}};"
        )
    };
    let prints = "fence.sc.gpu; { .param .b64 a; .param .b64 b; .param .b32 r; st.param.b64 [a], %f; st.param.b64 [b], %f;
        call.uni (r), vprintf, (a, b); }";
    assert_eq!(safe_advice(&declared("%d items"), prints), Some(1));
    assert_eq!(safe_advice(&declared("is %-8s"), prints), None);
}

#[test]
fn a_source_that_was_edited_after_the_build_is_named_and_not_patched() {
    let lab = lab_with(&["-lineinfo -ptx app.cu -o app.ptx"]);
    let built = fs::File::open(lab.path("app.ptx")).unwrap();
    built.set_modified(std::time::UNIX_EPOCH).unwrap();
    for (top, warning, edits) in [
        ("", "app.cu is newer than app.ptx", 1),
        (
            "// more\n",
            "app.cu is newer than app.ptx, and has changed",
            0,
        ),
    ] {
        lab.write("app.cu", format!("{top}{KERNELS}"));
        let report = inspect(&lab, "app.ptx");
        assert_eq!(column(&report["notices"], "text"), json!([warning]));
        let removed = report.to_string().matches(r#""after":"""#).count();
        assert_eq!(removed, edits);
    }
}

#[test]
fn a_kernel_that_does_not_fit_under_a_cap_on_memory_is_unknown() {
    let lab = Lab::new();
    let body = "membar.gl;".to_owned() + &" ".repeat(32 << 20);
    lab.write(
        "large.ptx",
        format!(".version 8.0\n.target sm_90\n.entry k() {{ {body} ret; }}"),
    );
    lab.script(
        "capped",
        &format!("ulimit -d 1000000; exec '{TOOL}' inspect large.ptx"),
    );
    let done = finish(&mut lab.command_of(&lab.path("capped"), "")).exits(0);
    assert!(done.stdout.contains("1536 MiB"), "{}", done.stdout);
}
