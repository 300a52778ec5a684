//! The NVIDIA driver, if this machine has one.
//!
//! cudarc panics at a missing library or symbol, so [`Driver::open`] looks for both first.

use cudarc::driver::sys::{self, CUdevice_attribute as Attribute};
use cudarc::driver::{DriverError, result};
use scope_advice_core::model::Device;
use std::fmt;

/// The oldest architecture that can be recorded.
pub const OLDEST_ARCH: u32 = 75;

const SYMBOLS: &[&str] = &[
    "cuInit",
    "cuGetErrorString",
    "cuDriverGetVersion",
    "cuDeviceGetCount",
    "cuDeviceGet",
    "cuDeviceGetName",
    "cuDeviceGetAttribute",
];

/// Why there is no GPU to record on. Each reads as a clause.
#[derive(Debug)]
pub enum NoGpu {
    NoLibrary,
    NoSymbol(&'static str),
    Driver(DriverError),
    NoDevice,
    TooOld(String),
}

impl fmt::Display for NoGpu {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            NoGpu::NoLibrary => write!(f, "libcuda.so.1 was not found"),
            NoGpu::NoSymbol(name) => write!(f, "libcuda has no {name}, so it is not a driver"),
            NoGpu::Driver(error) => write!(f, "the driver answers {:?}", error.0),
            NoGpu::NoDevice => write!(f, "the driver sees no GPU"),
            NoGpu::TooOld(name) => write!(f, "the {name} is older than sm_{OLDEST_ARCH}"),
        }
    }
}

impl std::error::Error for NoGpu {}

pub struct Driver {
    /// The newest CUDA that it runs: 13000 for 13.0.
    pub cuda_version: i32,
    pub devices: Vec<Device>,
}

impl Driver {
    pub fn open() -> Result<Driver, NoGpu> {
        // SAFETY: loading the driver runs its initialisers, as in any CUDA program.
        if !unsafe { sys::is_culib_present() } {
            return Err(NoGpu::NoLibrary);
        }
        // SAFETY: the library is there, and the symbol is only looked up.
        let absent =
            |name: &&&str| unsafe { sys::culib().get::<*const ()>(name.as_bytes()) }.is_err();
        match SYMBOLS.iter().find(absent) {
            Some(name) => Err(NoGpu::NoSymbol(name)),
            None => Driver::query().map_err(NoGpu::Driver),
        }
    }

    fn query() -> Result<Driver, DriverError> {
        let mut cuda_version = 0;
        // SAFETY: the pointer is to a live integer.
        unsafe { sys::cuDriverGetVersion(&mut cuda_version) }.result()?;
        let count = match result::init() {
            Err(DriverError(sys::CUresult::CUDA_ERROR_NO_DEVICE)) => 0,
            started => started.and_then(|()| result::device::get_count())?,
        };
        Ok(Driver {
            cuda_version,
            devices: (0..count).map(describe).collect::<Result<_, _>>()?,
        })
    }
}

fn describe(ordinal: i32) -> Result<Device, DriverError> {
    let device = result::device::get(ordinal)?;
    // SAFETY: the handle has just come from the driver.
    let get = |name| unsafe { result::device::get_attribute(device, name) }.map(|n| n as u32);
    Ok(Device {
        ordinal: ordinal as u32,
        name: result::device::get_name(device)?,
        arch: get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)? * 10
            + get(Attribute::CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
        multiprocessors: get(Attribute::CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?,
    })
}

/// What to do about a run in which none of a recording's kernels was launched.
pub fn help_without_launches() -> String {
    match usable_device() {
        Ok(_) => "check that the program is the build that was recorded, with an input that launches those kernels".into(),
        Err(why) => format!("run this on a machine with an NVIDIA GPU and its driver, as {why}"),
    }
}

/// The first GPU that can be recorded.
pub fn usable_device() -> Result<Device, NoGpu> {
    let devices = Driver::open()?.devices;
    let usable = devices.iter().find(|device| device.arch >= OLDEST_ARCH);
    usable.cloned().ok_or_else(|| match devices.first() {
        Some(old) => NoGpu::TooOld(old.name.clone()),
        None => NoGpu::NoDevice,
    })
}
