//! Our own calls into the driver, through `cudarc`. Handles are opaque numbers that the driver checks;
//! these wrappers pass it only pointers that they own or borrow.

/// Calls a driver function and turns its status into a `Result`.
macro_rules! cu {
    ($name:ident($($argument:expr),* $(,)?)) => {{
        // SAFETY: each caller in this module passes handles, and pointers that are valid for the call.
        let status = unsafe { cudarc::driver::sys::$name($($argument),*) } as u32;
        $crate::sys::driver::check(stringify!($name), status)
    }};
}

/// Calls a driver function whose first argument receives its result.
macro_rules! query {
    ($name:ident($($argument:expr),*) -> $type:ty) => {{
        let mut result: $type = Default::default();
        cu!($name((&raw mut result).cast(), $($argument),*)).map(|()| result)
    }};
}

/// The same, for one whose last argument does.
macro_rules! query_last {
    ($name:ident($($argument:expr),*) -> $type:ty) => {{
        let mut result: $type = Default::default();
        cu!($name($($argument),*, (&raw mut result).cast())).map(|()| result)
    }};
}

mod compile;
mod context;
mod function;
mod graph;
mod jit;
mod launch;
mod memory;
mod stream;
mod tensor_map;
mod transfer;

pub use compile::*;
pub use context::*;
pub use function::*;
pub use graph::*;
pub use jit::*;
pub use launch::*;
pub use memory::*;
pub use stream::*;
pub use tensor_map::*;
pub use transfer::*;

use cudarc::driver::sys::{self, CUdevice_attribute::*};
use scope_advice_core::model::Device;
use std::ffi::{CStr, c_char};
use std::sync::OnceLock;

pub use super::call::{SUCCESS, Status};
pub const OUT_OF_MEMORY: Status = 2;
pub const NOT_INITIALIZED: Status = 3;
pub const NOT_READY: Status = 600;
pub const UNKNOWN: Status = 999;

/// Whether a status means that a kernel faulted, which ends all work in its context.
pub fn is_kernel_fault(status: Status) -> bool {
    matches!(status, 700 | 702 | 710 | 714..=719)
}

pub fn status_name(status: Status) -> String {
    type GetErrorName = unsafe extern "C" fn(Status, *mut *const c_char) -> Status;
    let mut name = std::ptr::null();
    // It is looked up by hand because the status may be one that `cudarc`'s enum lacks.
    // SAFETY: this is its signature, and the result is ours.
    unsafe { look_up::<GetErrorName>("cuGetErrorName").map(|get| get(status, &mut name)) };
    match name.is_null() {
        true => format!("error {status}"),
        false => owned_name(name as usize),
    }
}

fn owned_name(name: usize) -> String {
    // SAFETY: the driver has just returned this string, which is static or lives as long as its function.
    let name = unsafe { CStr::from_ptr(name as *const c_char) };
    name.to_string_lossy().into_owned()
}

#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{call} gave {}", status_name(*status))]
pub struct Error {
    call: &'static str,
    pub status: Status,
}

pub type Result<T> = std::result::Result<T, Error>;

fn check(call: &'static str, status: Status) -> Result<()> {
    match status {
        SUCCESS => Ok(()),
        _ => Err(Error { call, status }),
    }
}

/// 12030 for CUDA 12.3.
pub fn version() -> i32 {
    static VERSION: OnceLock<i32> = OnceLock::new();
    *VERSION.get_or_init(|| query!(cuDriverGetVersion() -> i32).unwrap_or(0))
}

/// # Safety
/// `T` is the function's signature.
unsafe fn look_up<T: Copy>(function: &str) -> Option<T> {
    // SAFETY: the caller's promise. The driver is never unloaded.
    Some(*unsafe { sys::culib().get::<T>(function.as_bytes()) }.ok()?)
}

fn has(function: &str) -> bool {
    // SAFETY: the address is only looked up.
    unsafe { look_up::<*const ()>(function) }.is_some()
}

/// Refuses a call that drivers before this [`version`] do not have.
fn since(first: i32, call: &'static str) -> Result<()> {
    const NOT_SUPPORTED: Status = 801;
    let is_there = version() >= first;
    check(call, if is_there { SUCCESS } else { NOT_SUPPORTED })
}

pub fn device(ordinal: u32) -> Result<Device> {
    let attribute = |which| query!(cuDeviceGetAttribute(which, ordinal as i32) -> u32);
    let mut name = [0u8; 256];
    cu!(cuDeviceGetName(
        name.as_mut_ptr().cast(),
        255,
        ordinal as i32
    ))?;
    let name = CStr::from_bytes_until_nul(&name).unwrap_or_default();
    Ok(Device {
        ordinal,
        name: name.to_string_lossy().into_owned(),
        arch: attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
            + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
    })
}
