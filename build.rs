//! Builds the preload library for the command to embed, since `cargo install` installs programs only.
//!
//! `SCOPE_ADVICE_PREBUILT_PRELOAD=FILE` embeds that file instead. Clippy links nothing, so it gets
//! an empty one.

use std::error::Error;
use std::hash::{DefaultHasher, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::{env, fs};

type Result<T> = std::result::Result<T, Box<dyn Error>>;

const PREBUILT: &str = "SCOPE_ADVICE_PREBUILT_PRELOAD";
const UNDER_CLIPPY: &str = "CLIPPY_ARGS";

fn main() -> ExitCode {
    match embed() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

fn embed() -> Result<()> {
    if env::var("CARGO_CFG_TARGET_OS")? != "linux" {
        return Err("scope-advice runs on Linux only".into());
    }
    println!("cargo::rerun-if-env-changed={PREBUILT}");
    println!("cargo::rerun-if-env-changed={UNDER_CLIPPY}");
    let out = PathBuf::from(env::var_os("OUT_DIR").ok_or("OUT_DIR is not set")?);
    let library = match env::var_os(PREBUILT).filter(|path| !path.is_empty()) {
        Some(path) => {
            watch(path.display());
            fs::read(&path).map_err(|cause| format!("{PREBUILT}: {}: {cause}", path.display()))?
        }
        None if env::var_os(UNDER_CLIPPY).is_some() => Vec::new(),
        None => fs::read(build_library(&out)?)?,
    };
    let mut hasher = DefaultHasher::new();
    hasher.write(&library);
    println!("cargo::rustc-env=PRELOAD_HASH={:016x}", hasher.finish());
    Ok(fs::write(out.join("scope-advice.so"), library)?)
}

fn watch(path: impl std::fmt::Display) {
    println!("cargo::rerun-if-changed={path}");
}

fn build_library(out: &Path) -> Result<PathBuf> {
    // The outer cargo holds a lock on its own folder. One nested folder serves every `OUT_DIR` of a
    // profile, so that `check`, `build` and `test` share the work.
    let builds = out.ancestors().find(|folder| folder.ends_with("build"));
    let folder = builds.and_then(Path::parent).unwrap_or(out).join("preload");
    let target = env::var("TARGET")?;
    let (profile, profile_folder) = match env::var("PROFILE")?.as_str() {
        "release" => ("release", "release"),
        _ => ("dev", "debug"),
    };
    let status = Command::new(env::var_os("CARGO").ok_or("CARGO is not set")?)
        .args(["build", "--locked", "--package", "scope-advice-preload"])
        .args(["--profile", profile, "--target", &target])
        // The library catches its own panics, so that none ends the user's program.
        .args(["--config", &format!("profile.{profile}.panic='unwind'")])
        .arg("--target-dir")
        .arg(&folder)
        .env("CARGO_BUILD_BUILD_DIR", &folder)
        .env_remove("RUSTC_WORKSPACE_WRAPPER")
        .stdout(std::io::stderr())
        .status()?;
    if !status.success() {
        return Err("the preload library did not build".into());
    }

    let library = (folder.join(target).join(profile_folder)).join("libscope_advice_preload.so");
    // A makefile rule, which names every file that went into the library.
    let rule = fs::read_to_string(library.with_extension("d"))?.replace("\\ ", "\0");
    for source in rule.split_ascii_whitespace().skip(1) {
        watch(source.replace('\0', " "));
    }
    for folder in [".", "src/core", "src/preload"] {
        watch(format_args!("{folder}/Cargo.toml"));
    }
    watch("Cargo.lock");
    Ok(library)
}
