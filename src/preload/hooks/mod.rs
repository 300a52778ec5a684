//! How the program's driver calls reach us: exported symbols, `dlsym`, `cuGetProcAddress` and injection.

mod call;
mod inject;
mod list;
mod lookup;

pub use call::{Call, inside, is_inside, stay_inside};
pub use lookup::in_driver;
