//! Searches the process's other GPU code for copies of the lines that may get advice.

use crate::journal;
use crate::state::Program;
use crate::state::modules::Image;
use crate::sys::objects;
use parking_lot::Mutex;
use rustc_hash::{FxBuildHasher, FxHashMap, FxHashSet};
use scope_advice_core::code::copies::{Suspect, Unit};
use scope_advice_core::code::{image, source};
use scope_advice_core::recording::{GapReason, KernelId};
use std::collections::BTreeSet;
use std::hash::BuildHasher;
use std::path::PathBuf;
use std::sync::{Arc, Weak};

/// A library with more GPU code than this counts as another program, unless a kernel of it has advice.
const MOST_OTHER_BYTES: usize = 64 << 20;

#[derive(Default)]
pub struct Search {
    progress: Mutex<Progress>,
    unloaded: Mutex<Unloaded>,
}

/// The images that the program has unloaded since the last pass.
#[derive(Default)]
struct Unloaded {
    images: Vec<Arc<Image>>,
    bytes: usize,
}

/// A kernel that was read at its first launch.
#[derive(Clone)]
pub struct Launched {
    pub image: Arc<Image>,
    pub name: String,
    pub id: KernelId,
    pub arch: u32,
}

#[derive(Default)]
struct Progress {
    /// The GPU that the latest kernel ran on.
    arch: Option<u32>,
    /// The binaries that were opened, and whether they then held a kernel with advice.
    binaries: FxHashSet<(PathBuf, u32, bool)>,
    /// The images that were opened, by their addresses, which stay theirs while they are kept here.
    images: FxHashMap<(usize, u32), Weak<Image>>,
    /// Files that the program loaded as a module.
    module_files: FxHashSet<PathBuf>,
    /// By the hash of their bytes.
    units: FxHashMap<(u64, u32), Seen>,
}

#[derive(Default)]
struct Seen {
    is_read: bool,
    has_suspects_listed: bool,
    /// The files that it names, with the image, until one of them is wanted.
    waiting: Option<(BTreeSet<Arc<str>>, Arc<Image>)>,
    launched: BTreeSet<String>,
    /// Its kernels that the search has entered in the journal.
    entered: FxHashMap<String, KernelId>,
}

struct Pass<'a> {
    program: &'a Program,
    progress: &'a mut Progress,
    arch: u32,
    files: BTreeSet<Arc<str>>,
    binaries: BTreeSet<String>,
}

impl Search {
    /// Keeps a module for the next pass, unless it is plain that it has no lines.
    pub fn note_unload(&self, image: Arc<Image>) {
        if let Some(bytes) = image.own_bytes().filter(|it| image::may_have_lines(it)) {
            let mut unloaded = self.unloaded.lock();
            unloaded.bytes += bytes.len();
            if unloaded.bytes <= MOST_OTHER_BYTES {
                unloaded.images.push(image);
            }
        }
    }

    /// After a kernel's first launch, or with `None` at the end, when more may have been loaded.
    pub fn run(&self, program: &Program, launched: Option<&Launched>) {
        let progress = &mut *self.progress.lock();
        progress.arch = launched.map(|it| it.arch).or(progress.arch);
        let wanted = program.journal.builder.lock().wanted();
        let Some(arch) = progress.arch.filter(|_| !wanted.files.is_empty()) else {
            return;
        };
        let mut pass = Pass {
            program,
            progress,
            arch,
            files: wanted.files,
            binaries: wanted.binaries,
        };
        if let Some(launched) = launched {
            pass.note_launch(launched);
        }
        let unloaded = std::mem::take(&mut *self.unloaded.lock());
        if unloaded.bytes > MOST_OTHER_BYTES {
            pass.suspect(vec![Suspect::unloaded(pass.files.clone())]);
        }
        pass.open_images(launched.map(|it| &it.image), unloaded.images);
        pass.open_binaries();
        pass.read_waiting();
        program.journal.builder.lock().note_search(wanted.kernels);
    }
}

impl Pass<'_> {
    /// The search reads PTX, so a kernel that is then recorded through machine code has two entries.
    fn note_launch(&mut self, launched: &Launched) {
        if let Some(bytes) = launched.image.own_bytes() {
            let seen = self.seen(bytes);
            seen.launched.insert(launched.name.clone());
            let entered = seen.entered.remove(&launched.name);
            if let Some(old) = entered.filter(|&it| it != launched.id) {
                let builder = &self.program.journal.builder;
                builder.lock().supersede(old, launched.id);
            }
        }
    }

    fn seen(&mut self, bytes: &[u8]) -> &mut Seen {
        let key = (FxBuildHasher.hash_one(bytes), self.arch);
        self.progress.units.entry(key).or_default()
    }

    /// Those that were made at run time or read from a file are in no binary's own GPU code.
    fn open_images(&mut self, launched: Option<&Arc<Image>>, unloaded: Vec<Arc<Image>>) {
        let others = self.program.modules.images().into_iter().chain(unloaded);
        for image in launched.cloned().into_iter().chain(others) {
            let key = (Arc::as_ptr(&image).addr(), self.arch);
            let is_new = (self.progress.images.insert(key, Arc::downgrade(&image))).is_none();
            let is_launched = launched.is_some_and(|it| Arc::ptr_eq(it, &image));
            if let Some(bytes) = image.own_bytes().filter(|_| is_new || is_launched) {
                let file = image.file.clone().filter(|_| image.is_whole_file);
                self.progress.module_files.extend(file);
                self.open(bytes, image.binary(), || image.clone());
            }
        }
    }

    fn open_binaries(&mut self) {
        let loaded = Vec::from_iter(objects::loaded().into_iter().map(|object| object.path));
        let own = self.binaries.iter().map(PathBuf::from);
        for path in Vec::from_iter(own.chain(loaded.clone()).chain(objects::maybe_closed())) {
            let name = path.display().to_string();
            let is_own = self.binaries.contains(&name);
            if (!is_own && source::is_library(&name))
                || self.progress.module_files.contains(&path)
                || !(self.progress.binaries).insert((path.clone(), self.arch, is_own))
            {
                continue;
            }
            // The program is free to overwrite a library that it has closed, and a mapping would then fault.
            let opened = match loaded.contains(&path) {
                true => objects::map(&path).map(|it| Box::new(it) as Box<dyn AsRef<[u8]>>),
                false => std::fs::read(&path).map(|it| Box::new(it) as _),
            };
            let searched = opened.and_then(|file| {
                let images = image::images_in((*file).as_ref()).map_err(std::io::Error::other)?;
                if is_own || images.iter().map(|it| it.len()).sum::<usize>() <= MOST_OTHER_BYTES {
                    for bytes in images {
                        let keep = || Arc::new(Image::of_bytes(bytes, &path));
                        self.open(bytes, Some(name.clone()), keep);
                    }
                }
                Ok(())
            });
            if is_own && let Err(cause) = searched {
                self.suspect(vec![Suspect::unreadable(&name, cause)]);
            }
        }
    }

    fn open(&mut self, bytes: &[u8], binary: Option<String>, keep: impl FnOnce() -> Arc<Image>) {
        let is_own = binary.as_ref().is_some_and(|it| self.binaries.contains(it));
        let seen = self.seen(bytes);
        let is_new = !seen.is_read && seen.waiting.is_none();
        let lists_suspects = is_own && !std::mem::replace(&mut seen.has_suspects_listed, true);
        if !is_new && !lists_suspects {
            return;
        }
        let unit = match (Unit::open(bytes, self.arch, binary.as_deref()), &binary) {
            (Ok(Some(unit)), _) => unit,
            (Err(error), Some(binary)) => {
                return self.suspect(vec![Suspect::unreadable(binary, error)]);
            }
            _ => return,
        };
        if lists_suspects {
            self.suspect(unit.code_without_lines());
        }
        match unit.files() {
            _ if !is_new => {}
            files if files.is_empty() => self.seen(bytes).is_read = true,
            files if Unit::is_relevant(&files, &self.files) => self.read(bytes, &unit),
            files => self.seen(bytes).waiting = Some((files, keep())),
        }
    }

    fn read_waiting(&mut self) {
        let due = (self.progress.units.iter_mut()).filter(|((_, arch), _)| *arch == self.arch);
        let due = due.filter_map(|(_, seen)| {
            (seen.waiting).take_if(|(files, _)| Unit::is_relevant(files, &self.files))
        });
        for (_, image) in Vec::from_iter(due) {
            if let Some(bytes) = image.own_bytes()
                && let Ok(Some(unit)) = Unit::open(bytes, self.arch, image.binary().as_deref())
            {
                self.read(bytes, &unit);
            }
        }
    }

    fn read(&mut self, bytes: &[u8], unit: &Unit) {
        let seen = self.seen(bytes);
        seen.is_read = true;
        let found = unit.read(|name| seen.launched.contains(name));
        self.suspect(found.suspects);
        let mut entered = FxHashMap::default();
        let journal = self.program.journal;
        for kernel in found.kernels {
            let name = kernel.name.clone();
            let Some(id) = journal.add_kernel(kernel, true) else {
                continue;
            };
            // Its launches may have passed unseen.
            if !journal.filter.selects(&name) {
                journal.add_gap(id, &filtered(), 0, 1);
            }
            entered.insert(name, id);
        }
        self.seen(bytes).entered = entered;
    }

    fn suspect(&self, suspects: Vec<Suspect>) {
        self.program.journal.builder.lock().add_suspects(suspects);
    }
}

pub fn filtered() -> GapReason {
    journal::filtered("the kernel filter left it out")
}
