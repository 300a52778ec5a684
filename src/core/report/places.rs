//! Places as people read them.

use super::data::Report;
use super::kernel_names::kernel_name;
use super::words;
use crate::model::Place;

impl Report<'_> {
    /// `src/lock.cu:10`, or `libblas.so: solve+0x1a0`.
    pub fn name_of(&self, place: &Place) -> String {
        match place {
            Place::Line { file, line } => format!("{}:{line}", self.sources.path(file)),
            Place::Code {
                kernel,
                function,
                offset,
            } => {
                let mut name = self.name_of_kernel(kernel);
                if function != kernel && !function.is_empty() {
                    name += &format!(" > {}", kernel_name(function));
                }
                name + &format!("+{offset:#x}")
            }
        }
    }

    /// `libblas.so: solve`
    pub(super) fn name_of_kernel(&self, kernel: &str) -> String {
        let module = self.sources.module(kernel);
        module.map_or(String::new(), |path| format!("{}: ", file_name(path))) + &kernel_name(kernel)
    }

    /// With no folder or library.
    pub(super) fn short_name_of(&self, place: &Place) -> String {
        match place {
            Place::Line { file, line } => format!("{}:{line}", file_name(file)),
            Place::Code {
                function, offset, ..
            } => format!("{}+{offset:#x}", kernel_name(function)),
        }
    }

    /// `lock.cu:10, 12, queue.h:4 and 3 more`
    pub(super) fn list_of<'p>(
        &self,
        places: impl IntoIterator<Item = &'p Place>,
        most: usize,
    ) -> String {
        let mut last = None;
        let name = |place: &'p Place| match place {
            Place::Line { file, line } if last.replace(file) == Some(file) => line.to_string(),
            Place::Code {
                function, offset, ..
            } if last.replace(function) == Some(function) => format!("+{offset:#x}"),
            _ => self.short_name_of(place),
        };
        words::list(places.into_iter().map(name), most)
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
