//! Which code is picked out of fatbins and host files.

use crate::toolchain::{build, linked_program, nvcc, read, run, sample};
use scope_advice_core::code::image::{self, Arch, Code, Cubin, Error};
use std::process::Command;

const KERNEL: &str = "_Z4idlePi";

/// Each target is `virtual:real`, such as `80:sm_86` or `80:compute_80`.
pub fn fatbin(targets: &str, options: &str) -> Vec<u8> {
    let gencodes = targets
        .split(' ')
        .map(|target| format!("-gencode arch=compute_{}", target.replace(':', ",code=")));
    let options = format!(
        "-fatbin {options} {}",
        gencodes.collect::<Vec<_>>().join(" ")
    );
    read(&nvcc(&options, &sample("idle.cu"), "fatbin"))
}

/// The cubin's architecture, and the PTX's.
fn selected(image: &[u8], device: u32) -> (Option<String>, Vec<String>) {
    let code = Code::select(image, device).unwrap();
    assert!(code.cubin_of(KERNEL).is_some() || code.ptx()[0].contains(KERNEL));
    assert!(code.cubin_of("_Z4idle").is_none() && code.cubin_of("idlePi").is_none());
    let target = |text: &String| {
        text.lines()
            .find_map(|line| line.strip_prefix(".target "))
            .unwrap()
            .to_owned()
    };
    let cubin = code
        .cubin()
        .map(|cubin| Cubin::parse(cubin).unwrap().arch().to_string());
    (cubin, code.ptx().iter().map(target).collect())
}

#[test]
fn ptx_is_offered_only_if_the_running_code_was_built_from_it() {
    let mixed = fatbin("80:compute_80 80:sm_86 75:sm_75 90:sm_90", "");
    let specific = fatbin("90:compute_90 90a:compute_90a 90a:sm_90a", "");
    let family = fatbin("100f:compute_100f 100f:sm_100f 90:compute_90", "");
    for (image, device, cubin, ptx) in [
        (&mixed, 75, Some("sm_75"), None),
        (&mixed, 80, None, Some("sm_80")),
        (&mixed, 89, Some("sm_86"), Some("sm_80")),
        (&mixed, 90, Some("sm_90"), None),
        (&mixed, 120, None, Some("sm_80")),
        (&specific, 90, Some("sm_90a"), Some("sm_90a")),
        (&specific, 100, None, Some("sm_90")),
        (&family, 103, Some("sm_100f"), Some("sm_100f")),
        (&family, 120, None, Some("sm_90")),
    ] {
        let expected = (
            cubin.map(str::to_owned),
            Vec::from_iter(ptx.map(str::to_owned)),
        );
        assert_eq!(selected(image, device), expected, "on sm_{device}");
    }
    let error = Code::select(&specific, 86).unwrap_err();
    assert_eq!(
        error.to_string(),
        "no code for sm_86; there is code for sm_90, sm_90a"
    );

    let compiled_late = Code::select_for_jit(&mixed, 90).unwrap();
    assert!(compiled_late.cubin().is_none() && compiled_late.arch().number == 80);
}

#[test]
fn every_compression_gives_the_same_code() {
    let targets = "90:compute_90 90:sm_90";
    let plain = fatbin(targets, "--compress-mode=none");
    let expected = Code::select(&plain, 90).unwrap();
    for (mode, flag) in [("speed", 0x20), ("size", 0x80)] {
        let packed = fatbin(
            targets,
            &format!("--compress-mode={mode} -Xfatbin -compress-all"),
        );
        assert_ne!(
            packed[16 + 41] & flag,
            0,
            "{mode} is meant to test another compression"
        );
        let code = Code::select(&packed, 90).unwrap();
        assert_eq!(
            (code.cubin(), code.ptx()),
            (expected.cubin(), expected.ptx())
        );
    }
}

#[test]
fn an_image_is_measured_without_reading_past_it() {
    let fatbin = fatbin("90:compute_90 90:sm_90", "--compress-mode=none");
    let cubin = read(&nvcc("-cubin -arch=sm_86", &sample("idle.cu"), "cubin"));
    let measure = |bytes: &[u8]| {
        image::measure(|offset, length| Some(bytes[offset..offset + length].to_vec()))
    };
    assert_eq!(measure(&fatbin), Ok(fatbin.len()));
    assert_eq!(measure(&cubin), Ok(cubin.len()));
    assert_eq!(measure(b".version 8.0"), Err(Error::UnknownFormat));
}

#[test]
fn a_cubin_of_the_older_abi_has_its_architecture_in_the_low_flags() {
    let mut cubin = read(&nvcc("-cubin -arch=sm_86", &sample("idle.cu"), "cubin"));
    // The identification and flags that CUDA 12 writes for sm_90a.
    cubin[7..9].copy_from_slice(&[0x33, 7]);
    cubin[48..52].copy_from_slice(&0x005a_0d5a_u32.to_le_bytes());
    let cubin = Cubin::parse(&cubin).unwrap();
    assert_eq!(
        (cubin.arch().to_string(), cubin.source_arch()),
        ("sm_90a".to_owned(), Some(90))
    );
}

#[test]
fn ptx_text_is_recognised_however_it_was_saved() {
    let text = format!(
        "\u{feff}/* .target sm_50 */\r\n// made by hand\r\n.version 8.0\r\n.target texmode_unified, sm_86\r\n.entry {KERNEL}() {{}}\0junk"
    );
    let code = Code::select(text.as_bytes(), 90).unwrap();
    assert_eq!(code.arch(), "8.6".parse::<Arch>().unwrap());
    assert!(
        code.ptx()[0].contains(KERNEL)
            && code.ptx()[0].starts_with("/*")
            && code.ptx()[0].ends_with('}')
    );
    assert_eq!(
        Code::select(b"notes on .version 8.0 .target sm_90", 90).unwrap_err(),
        Error::UnknownFormat
    );
}

#[test]
fn code_is_found_in_every_kind_of_file() {
    let source = sample("idle.cu");
    let object = nvcc("-c -arch=sm_90", &source, "o");
    let relocatable = nvcc("-dc -arch=sm_90", &source, "o");
    let library = build(
        "nvcc",
        "-shared -Xcompiler -fPIC -cudart none -arch=sm_90",
        &[&source],
        "so",
    );
    let folder = tempfile::tempdir().unwrap();
    let archive = folder.path().join("both.a");
    run(Command::new("ar")
        .arg("rc")
        .args([&archive, &object, &source, &relocatable]))
    .unwrap();
    let single = fatbin("90:compute_90 90:sm_90", "--compress-mode=none");
    let joined = [&single[..], &[0; 8], &single[..]].concat();

    let files = [
        (read(&object), 1),
        (read(&relocatable), 1),
        (read(&library), 1),
        (read(&archive), 2),
        (joined, 2),
    ];
    for (index, (file, copies)) in files
        .into_iter()
        .chain([(read(&linked_program("-lineinfo")), 1)])
        .enumerate()
    {
        let images = image::images_in(&file).unwrap();
        let holders = images
            .iter()
            .filter(|image| Code::select(image, 90).is_ok_and(|it| it.cubin_of(KERNEL).is_some()));
        assert_eq!(holders.count(), copies, "file {index}");
    }
    let host_only = read(&std::env::current_exe().unwrap());
    assert_eq!(image::images_in(&host_only), Ok(Vec::new()));
}
