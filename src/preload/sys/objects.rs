//! The executable and the libraries that this process has loaded.

use parking_lot::Mutex;
use std::collections::BTreeSet;
use std::ffi::{CStr, OsStr, c_int, c_void};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

static SEEN_BEFORE_CLOSE: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

pub struct Segment {
    pub range: Range<usize>,
    pub writable: bool,
}

pub struct Object {
    pub path: PathBuf,
    /// What the loader added to the addresses in the file.
    pub bias: usize,
    pub dynamic: usize,
    pub segments: Vec<Segment>,
}

impl Object {
    pub fn holds(&self, address: usize) -> bool {
        self.segments.iter().any(|it| it.range.contains(&address))
    }

    pub fn holds_constant(&self, range: &Range<usize>) -> bool {
        let mut constant = self.segments.iter().filter(|it| !it.writable);
        constant.any(|it| it.range.start <= range.start && range.end <= it.range.end)
    }

    pub fn is_ours(&self) -> bool {
        self.holds(loaded as *const () as usize)
    }
}

fn search(wanted: Option<usize>) -> Vec<Object> {
    type Search = (Option<usize>, Vec<Object>);
    unsafe extern "C" fn visit(
        info: *mut libc::dl_phdr_info,
        _size: usize,
        search: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader passes a valid description, and our own `search`.
        let (info, (wanted, objects)) = unsafe { (&*info, &mut *search.cast::<Search>()) };
        // SAFETY: the description has that many headers.
        let headers = unsafe { std::slice::from_raw_parts(info.dlpi_phdr, info.dlpi_phnum.into()) };
        // SAFETY: its name ends in NUL.
        let name = unsafe { CStr::from_ptr(info.dlpi_name) };
        let bias = info.dlpi_addr as usize;
        let start = |header: &libc::Elf64_Phdr| bias.wrapping_add(header.p_vaddr as usize);
        let segments = headers
            .iter()
            .filter(|header| header.p_type == libc::PT_LOAD)
            .map(|header| Segment {
                range: start(header)..start(header) + header.p_memsz as usize,
                writable: header.p_flags & libc::PF_W != 0,
            });
        if wanted.is_some_and(|address| !segments.clone().any(|it| it.range.contains(&address))) {
            return 0;
        }
        let dynamic = headers.iter().find(|it| it.p_type == libc::PT_DYNAMIC);
        objects.push(Object {
            path: match name.to_bytes() {
                b"" => std::env::current_exe().unwrap_or_default(),
                path => OsStr::from_bytes(path).into(),
            },
            bias,
            dynamic: dynamic.map_or(0, start),
            segments: segments.collect(),
        });
        wanted.is_some().into()
    }
    let mut search: Search = (wanted, Vec::new());
    // SAFETY: `visit` takes this type, which outlives the call.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.1
}

pub fn loaded() -> Vec<Object> {
    search(None)
}

pub fn holding(address: usize) -> Option<Object> {
    search(Some(address)).pop()
}

/// The program is about to close a library. Which others go with it is not known yet, so all are noted.
pub fn note_close() {
    let paths = loaded().into_iter().map(|object| object.path);
    let paths = Vec::from_iter(paths.filter_map(|path| std::path::absolute(path).ok()));
    SEEN_BEFORE_CLOSE.lock().extend(paths);
}

pub fn maybe_closed() -> BTreeSet<PathBuf> {
    SEEN_BEFORE_CLOSE.lock().clone()
}

/// Maps the program's executable, or a library that it has loaded.
pub fn map(path: &Path) -> std::io::Result<memmap2::Mmap> {
    let file = std::fs::File::open(path)?;
    // SAFETY: the loader has the same file mapped, so the program would not survive a change to it either.
    unsafe { memmap2::Mmap::map(&file) }
}

/// The calls that led here, innermost first and without our own: a file, and an address as linked in it.
pub fn call_stack() -> Vec<(PathBuf, u64)> {
    let mut frames = [std::ptr::null_mut(); 64];
    // SAFETY: the buffer has room for that many frames.
    let depth = unsafe { libc::backtrace(frames.as_mut_ptr(), frames.len() as c_int) };
    let frame = |&address: &*mut c_void| {
        let object = holding(address as usize).filter(|object| !object.is_ours())?;
        let as_linked = (address as usize).wrapping_sub(object.bias);
        Some((object.path, as_linked as u64))
    };
    let frames = frames[..depth.max(0) as usize].iter();
    frames.filter_map(frame).collect()
}

/// The process's address space, at one moment.
pub struct Mappings(String);

impl Mappings {
    pub fn read() -> Option<Mappings> {
        let text = std::fs::read("/proc/self/maps").ok()?;
        Some(Mappings(String::from_utf8_lossy(&text).into_owned()))
    }

    /// The protection of the mapping that holds `address`.
    pub fn protection(&self, address: usize) -> Option<c_int> {
        self.0.lines().find_map(|line| {
            let (range, rest) = line.split_once(' ')?;
            let (start, end) = range.split_once('-')?;
            let range =
                usize::from_str_radix(start, 16).ok()?..usize::from_str_radix(end, 16).ok()?;
            let flags = [libc::PROT_READ, libc::PROT_WRITE, libc::PROT_EXEC];
            let given = rest
                .bytes()
                .zip(flags)
                .filter(|&(letter, _)| letter != b'-');
            range
                .contains(&address)
                .then(|| given.map(|(_, flag)| flag).sum())
        })
    }
}
