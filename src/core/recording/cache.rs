//! Keeps kernels that were slow to read, for later runs.
//!
//! An entry is a recording of one kernel, so damage fails its checksum, and it is replaced whole. A cache
//! that cannot be read or written only costs time.

use crate::code::{image::Callee, source::sha256_hex};
use crate::model::{Kernel, Recording};
use std::cmp::Reverse;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

const MOST_BYTES: u64 = 256 << 20;
const EXTENSION: &str = "kernel";

pub struct KernelCache {
    folder: PathBuf,
    most_bytes: u64,
    readers: String,
}

impl KernelCache {
    /// `readers` are the programs that do the reading. An entry serves only the very same files.
    pub fn new(folder: PathBuf, readers: &[&Path]) -> Option<KernelCache> {
        let identity = |path: &&Path| {
            let file = fs::metadata(path).ok()?;
            Some(format!(
                "{path:?} {} {:?}\n",
                file.len(),
                file.modified().ok()?
            ))
        };
        Some(KernelCache {
            folder,
            most_bytes: MOST_BYTES,
            readers: readers.iter().map(identity).collect::<Option<_>>()?,
        })
    }

    /// `callees` are those that the kernel is read with.
    pub fn get_or_read<E>(
        &self,
        code: &[u8],
        name: &str,
        callees: Option<&[Callee]>,
        read: impl FnOnce() -> Result<Kernel, E>,
    ) -> Result<Kernel, E> {
        let key = format!("{}{} {name} {callees:?}", self.readers, sha256_hex(code));
        let path = (self.folder.join(sha256_hex(key.as_bytes()))).with_extension(EXTENSION);
        let kept = super::read(&path).ok().and_then(|mut it| it.kernels.pop());
        if let Some(kernel) = kept.filter(|it| it.name == name) {
            let _ = File::open(&path).and_then(|it| it.set_modified(SystemTime::now()));
            return Ok(kernel);
        }
        let mut entry = Recording {
            kernels: vec![read()?],
            ..Recording::default()
        };
        if fs::create_dir_all(&self.folder).is_ok() && super::write(&entry, &path).is_ok() {
            self.trim();
        }
        Ok(entry.kernels.remove(0))
    }

    /// Those that were used last stay.
    fn trim(&self) {
        let listed = fs::read_dir(&self.folder).into_iter().flatten().flatten();
        let described = |path: PathBuf| {
            if path.extension()? != EXTENSION {
                return None;
            }
            let file = fs::metadata(&path).ok()?;
            Some((Reverse(file.modified().ok()?), file.len(), path))
        };
        let mut entries = Vec::from_iter(listed.filter_map(|it| described(it.path())));
        entries.sort();
        let mut total = 0;
        for (_, bytes, path) in entries {
            total += bytes;
            if total > self.most_bytes {
                let _ = fs::remove_file(path);
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::code::ptx::Module;
    use std::cell::Cell;

    /// Whether the kernel had to be read.
    fn misses(cache: &KernelCache, code: &str) -> bool {
        let text = format!(".version 8.0\n.target sm_90\n.entry k() {{ membar.{code}; ret; }}");
        let kernel = Module::parse(&text)
            .unwrap()
            .read_kernel("k")
            .unwrap()
            .to_kernel();
        let was_read = Cell::new(false);
        let got = cache.get_or_read(code.as_bytes(), "k", None, || {
            was_read.set(true);
            Ok::<_, ()>(kernel.clone())
        });
        assert_eq!(got, Ok(kernel));
        was_read.get()
    }

    fn entries(folder: &Path) -> Vec<PathBuf> {
        Vec::from_iter(folder.read_dir().unwrap().map(|it| it.unwrap().path()))
    }

    #[test]
    fn an_entry_serves_the_same_code_and_reader_while_it_is_whole() {
        let home = tempfile::tempdir().unwrap();
        let [folder, reader] = ["cache", "reader"].map(|it| home.path().join(it));
        let open = |version| {
            fs::write(&reader, version).unwrap();
            KernelCache::new(folder.clone(), &[&reader]).unwrap()
        };
        let cache = open("1");
        assert_eq!(["gl", "gl"].map(|it| misses(&cache, it)), [true, false]);
        let entry = &entries(&folder)[0];
        let whole = fs::read(entry).unwrap();
        for at in 0..whole.len() {
            let mut damaged = whole.clone();
            damaged[at] ^= 4;
            fs::write(entry, if at % 2 == 0 { &damaged } else { &whole[..at] }).unwrap();
            misses(&cache, "gl");
        }
        assert_eq!(["gl", "sys"].map(|it| misses(&cache, it)), [false, true]);
        assert!(misses(&open("1.1"), "gl"));
    }

    #[test]
    fn writers_can_share_a_folder_which_stays_within_its_bound() {
        let home = tempfile::tempdir().unwrap();
        let mut cache = KernelCache::new(home.path().into(), &[]).unwrap();
        misses(&cache, "gl");
        let bytes = entries(home.path())[0].metadata().unwrap().len();
        cache.most_bytes = 5 * bytes / 2;
        std::thread::scope(|scope| {
            for _ in 0..4 {
                scope.spawn(|| {
                    ["gl", "sys", "cta"]
                        .repeat(20)
                        .iter()
                        .for_each(|it| _ = misses(&cache, it))
                });
            }
        });
        assert!((1..=2).contains(&entries(home.path()).len()));
    }
}
