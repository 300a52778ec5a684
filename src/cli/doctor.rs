//! `doctor`: what this machine has, and what each missing piece costs. It fails only if the
//! installation or the settings are broken, since a machine without a GPU is still of use.

use crate::driver::{Driver, OLDEST_ARCH};
use crate::{Exit, console, library};
use anyhow::{Context, Result, anyhow, ensure};
use scope_advice_core::code::sass::{self, Disassembler};
use scope_advice_core::config::{self, Config, variable};
use scope_advice_core::report::printable;
use std::mem::ManuallyDrop;
use std::path::Path;
use std::process::Command;

const NO_RUNS: &str = "run, wrap, verify and trace record nothing here; \
                       report, explain, patch, inspect and demo work";
const NO_SASS: &str = "kernels without PTX, such as those of cuBLAS and PyTorch, are unknown";
const NO_SASS_RUNS: &str =
    "kernels without PTX, such as those of cuBLAS and PyTorch, are not recorded";

/// The lines about one piece: what was found, or else why nothing was, what that costs and what to do.
fn check(what: &str, found: Result<String>, cost: &str, remedy: &str) -> String {
    let line = |mark, detail: String| {
        let detail = printable(&detail.replace('\n', " "));
        format!("{mark}  {what:<16} {detail}\n")
    };
    let advice = format!("{0:21}cost: {cost}\n{0:21}fix:  {remedy}\n", "");
    match found {
        Ok(detail) => line("ok", detail),
        Err(why) => line("no", format!("{why:#}")) + &advice,
    }
}

pub fn run() -> Result<Exit> {
    let (library, settings) = (preload_library(), settings());
    let broken = library.is_err() || settings.is_err();
    let mut text = format!("scope-advice {}\n\n", env!("CARGO_PKG_VERSION"));
    let remedy =
        "set XDG_CACHE_HOME to a folder of your own, or build scope-advice on this machine";
    text += &check("preload library", library, NO_RUNS, remedy);
    let remedy = "correct the variable, or unset it";
    text += &check("settings", settings, NO_RUNS, remedy);
    text.extend([driver_and_gpus(), disassembler(), assembler(), sanitizer()]);
    console::print(text)?;
    Ok(Exit::failed_if(broken))
}

fn preload_library() -> Result<String> {
    let path = library::path()?;
    // The loader only warns of a library that it cannot preload.
    let mut command = Command::new(std::env::current_exe()?);
    command.env_clear().env("LD_PRELOAD", &path);
    let output = command.arg("--version").output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() && complaint.is_empty(),
        "a program under it {}: {complaint}",
        Exit::from(output.status)
    );
    Ok(path.display().to_string())
}

fn settings() -> Result<String> {
    Ok(match Config::from_env()? == Config::default() {
        true => "the defaults".into(),
        false => "changed by environment variables".into(),
    })
}

fn driver_and_gpus() -> String {
    let remedy = "install NVIDIA's driver; in a container, pass the GPUs in";
    let driver = match Driver::open() {
        Ok(driver) => driver,
        Err(why) => return check("driver", Err(why.into()), NO_RUNS, remedy),
    };
    let (major, minor) = (driver.cuda_version / 1000, driver.cuda_version % 1000 / 10);
    let version = format!("for CUDA up to {major}.{minor}");
    let mut text = check("driver", Ok(version), NO_RUNS, remedy);
    if driver.devices.is_empty() {
        let remedy = "check nvidia-smi and CUDA_VISIBLE_DEVICES";
        text += &check("GPU", Err(anyhow!("none is visible")), NO_RUNS, remedy);
    }
    for device in &driver.devices {
        let (name, arch, count) = (&device.name, device.arch, device.multiprocessors);
        let found = match arch >= OLDEST_ARCH {
            true => Ok(format!("{name}, sm_{arch}, {count} multiprocessors")),
            false => Err(anyhow!("{name} is sm_{arch}")),
        };
        let remedy = format!("use a GPU from sm_{OLDEST_ARCH} on");
        let what = format!("GPU {}", device.ordinal);
        text += &check(&what, found, "its kernels are not recorded", &remedy);
    }
    text
}

/// Runs one of the toolkit's programs, which all name their release.
fn with_version(program: &Path) -> Result<String> {
    let name = program.display();
    let output = Command::new(program).arg("--version").output();
    let output = output.with_context(|| format!("{name} does not run"))?;
    let said = String::from_utf8_lossy(&output.stdout);
    match said
        .split_once("release ")
        .and_then(|(_, rest)| rest.split_once(','))
    {
        Some((release, _)) => Ok(format!("{name}, of CUDA {release}")),
        None => Err(anyhow!("{name} is no program of the CUDA toolkit")),
    }
}

fn disassembler() -> String {
    let found = match Disassembler::find() {
        Ok(found) => with_version(found.path()),
        Err(sass::Error::NoDisassembler) => Err(anyhow!("not found")),
        Err(error) => Err(error.into()),
    };
    let remedy = "put the CUDA toolkit's bin folder on PATH, or pip install nvidia-cuda-nvdisasm";
    let cost = format!("{NO_SASS}, also to inspect");
    check("nvdisasm", found, &cost, remedy)
}

/// It compiles the Sanitizer API's patches, which the driver cannot.
fn assembler() -> String {
    let found = config::toolkit_program("ptxas").context("not found");
    let found = found.and_then(|program| with_version(&program));
    let remedy = "put the CUDA toolkit's bin folder on PATH, or pip install nvidia-cuda-nvcc";
    check("ptxas", found, NO_SASS_RUNS, remedy)
}

/// Subscribes to it and asks its version, as the recorder would. That takes no GPU.
fn try_sanitizer(path: &Path) -> Result<String> {
    type Subscribe = unsafe extern "C" fn(&mut usize, extern "C" fn(), usize) -> u32;
    type GetState = unsafe extern "C" fn(&mut u32, usize, u32, u32) -> u32;
    const DRIVER_CALLS: u32 = 1;
    extern "C" fn never_enabled() {}
    let (name, mut subscriber) = (path.display(), 0);
    let is_other = |_| anyhow!("{name} does not load as that library");
    // SAFETY: the user named it as NVIDIA's library, and it is never unloaded.
    let library = ManuallyDrop::new(unsafe { libloading::Library::new(path) }.map_err(is_other)?);
    // SAFETY: this is the signature in NVIDIA's header.
    let subscribe = unsafe { library.get::<Subscribe>("sanitizerSubscribe") }.map_err(is_other)?;
    // SAFETY: as above.
    let state =
        unsafe { library.get::<GetState>("sanitizerGetCallbackState") }.map_err(is_other)?;
    // SAFETY: no callback is enabled, so the function is never called.
    let status = unsafe { subscribe(&mut subscriber, never_enabled, 0) };
    ensure!(status == 0, "{name} takes no subscriber");
    // SAFETY: the subscriber is the one just made.
    let knows = |call| unsafe { state(&mut 0, subscriber, DRIVER_CALLS, call) } == 0;
    config::check_sanitizer(path, knows)?;
    Ok(name.to_string())
}

fn sanitizer() -> String {
    let name = variable::SANITIZER;
    let given = std::env::var_os(name).filter(|path| !path.is_empty());
    let found = match (config::sanitizer_library(), given) {
        (Some(path), _) => try_sanitizer(&path),
        (None, Some(path)) => Err(anyhow!("{name} names {}, where it is not", path.display())),
        (None, None) => Err(anyhow!("libsanitizer-public.so was not found")),
    };
    let remedy =
        format!("install the CUDA toolkit, pip install nvidia-cuda-sanitizer-api, or set {name}");
    check("Sanitizer API", found, NO_SASS_RUNS, &remedy)
}
