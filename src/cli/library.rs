//! The embedded preload library, as a file that the dynamic loader will take.
//!
//! A file is used only if it holds the embedded bytes, so the command and the library never differ.

use crate::{Exit, console};
use anyhow::{Context, bail, ensure};
use scope_advice_core::{config, recording::replace_file};
use std::ffi::{CString, OsStr, OsString};
use std::fs::{self, DirBuilder};
use std::io::{Read, Write};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

const NAME: &str = "scope-advice.so";
static BYTES: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/scope-advice.so"));

pub fn print_path() -> anyhow::Result<Exit> {
    console::print([path()?.as_os_str().as_bytes(), b"\n"].concat())?;
    Ok(Exit::SUCCESS)
}

/// The library beside the command, or else in the first cache folder that can hold it.
pub fn path() -> anyhow::Result<PathBuf> {
    ensure!(
        !BYTES.is_empty(),
        "this command was built without its preload library"
    );
    let beside = std::env::current_exe().map(|command| command.with_file_name(NAME));
    if let Ok(beside) = beside
        && is_current(&beside)
        && check_loadable(&beside).is_ok()
    {
        return Ok(beside);
    }
    let mut refusals = String::new();
    for cache in caches() {
        match unpack(&cache) {
            Ok(file) => return Ok(file),
            Err(error) => refusals += &format!("\n  {}: {error:#}", cache.display()),
        }
    }
    bail!("no folder can hold {NAME}; set XDG_CACHE_HOME to one that can{refusals}")
}

/// A value for `LD_PRELOAD`: `library`, then what `existing` held but for other copies of it.
pub fn preload_list(library: &Path, existing: &OsStr) -> OsString {
    let others = (existing.as_bytes().split(|byte| b": ".contains(byte))).filter(|entry| {
        !entry.is_empty() && Path::new(OsStr::from_bytes(entry)).file_name() != Some(NAME.as_ref())
    });
    let entries: Vec<_> = std::iter::once(library.as_os_str().as_bytes())
        .chain(others)
        .collect();
    OsString::from_vec(entries.join(&b':'))
}

fn user() -> u32 {
    // SAFETY: geteuid takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

fn caches() -> Vec<PathBuf> {
    let shared = [std::env::temp_dir(), "/tmp".into(), "/var/tmp".into()]
        .map(|base| base.join(format!("scope-advice-{}", user())));
    let mut caches: Vec<_> = config::cache_folders()
        .chain(shared)
        .filter(|path| path.is_absolute())
        .collect();
    caches.dedup();
    caches
}

fn unpack(cache: &Path) -> anyhow::Result<PathBuf> {
    check_spelling(cache)?;
    let folder = cache.join(env!("PRELOAD_HASH"));
    for folder in [cache, &folder] {
        DirBuilder::new()
            .recursive(true)
            .mode(0o755)
            .create(folder)?;
        // Whoever can write here chooses the code that runs inside the user's programs.
        let (link, target) = (fs::symlink_metadata(folder)?, fs::metadata(folder)?);
        ensure!(
            link.uid() == user() && target.uid() == user() && target.mode() & 0o022 == 0,
            "other users could change it"
        );
    }
    check_loadable(&folder)?;
    let file = folder.join(NAME);
    if !is_current(&file) {
        replace_file(&file, |file| file.write_all(BYTES))?;
    }
    Ok(file)
}

fn is_current(path: &Path) -> bool {
    let Ok(mut file) = fs::File::open(path) else {
        return false;
    };
    // Every run comes here, and to fill a buffer of the library's size would take most of the time.
    let mut buffer = vec![0; 1 << 16];
    file.metadata()
        .is_ok_and(|found| found.len() == BYTES.len() as u64)
        && BYTES.chunks(buffer.len()).all(|wanted| {
            let found = &mut buffer[..wanted.len()];
            file.read_exact(found).is_ok() && found == wanted
        })
}

/// The loader splits `LD_PRELOAD` at spaces and colons, expands `$`, and has no quoting.
fn check_spelling(path: &Path) -> anyhow::Result<()> {
    let special = |byte: &u8| byte.is_ascii_whitespace() || b":$".contains(byte);
    ensure!(
        !path.as_os_str().as_bytes().iter().any(special),
        "LD_PRELOAD cannot hold a path with a space, a colon or a dollar sign"
    );
    Ok(())
}

fn check_loadable(path: &Path) -> anyhow::Result<()> {
    check_spelling(path)?;
    let name = CString::new(path.as_os_str().as_bytes())?;
    // SAFETY: all zeros is a valid statvfs, and both pointers outlive the call.
    let flags = unsafe {
        let mut mount: libc::statvfs = std::mem::zeroed();
        (libc::statvfs(name.as_ptr(), &mut mount) == 0).then_some(mount.f_flag)
    };
    let flags = flags.context("its file system cannot be examined")?;
    ensure!(flags & libc::ST_NOEXEC == 0, "it is mounted noexec");
    Ok(())
}
