//! The host side of `example.cu`: an ordinary driver API program, run under the preload library.

use crate::{Exit, console, driver};
use anyhow::ensure;
use cudarc::driver::{DriverError, result, sys};
use std::ffi::{CStr, c_void};

const PTX: &str = concat!(include_str!("example.ptx"), "\0");
/// As in `example.cu`.
const BINS: usize = 16;
const BLOCKS: usize = 64;
const THREADS: u32 = 128;
const SAMPLES: usize = 1 << 16;

pub fn run() -> anyhow::Result<Exit> {
    let device = driver::usable_device()?;
    let samples: Vec<i32> = (0..SAMPLES as i32).map(|i| i * 7919 % 1009).collect();
    let expected: i32 = samples.iter().map(|sample| sample % BINS as i32).sum();
    let total = count_on_gpu(device.ordinal as i32, &samples)?;
    ensure!(total == expected, "the total is {total}, not {expected}");
    console::print("ok\n")?;
    Ok(Exit::SUCCESS)
}

fn count_on_gpu(ordinal: i32, samples: &[i32]) -> Result<i32, DriverError> {
    // SAFETY: each handle comes from the driver and lives to the end of the process. The PTX ends in
    // a NUL, and the arguments have the types and sizes that the kernels use.
    unsafe {
        result::ctx::set_current(result::primary_ctx::retain(result::device::get(ordinal)?)?)?;
        let module = result::module::load_data(PTX.as_ptr().cast())?;
        let upload = |values: &[i32]| -> Result<sys::CUdeviceptr, DriverError> {
            let address = result::malloc_sync(size_of_val(values))?;
            result::memcpy_htod_sync(address, values).map(|()| address)
        };
        let zeroed = |count| upload(&vec![0; count]);
        let launch = |name: &CStr, threads, mut arguments: [*mut c_void; 4]| {
            let kernel = result::module::get_function(module, name.into())?;
            let (grid, block) = ((BLOCKS as u32, 1, 1), (threads, 1, 1));
            let stream = result::stream::null();
            result::launch_kernel(kernel, grid, block, 0, stream, &mut arguments)
        };

        let (input, count) = (upload(samples)?, samples.len() as i32);
        let (locks, bins) = (zeroed(BLOCKS)?, zeroed(BLOCKS * BINS)?);
        let (sums, finished, total) = (zeroed(BLOCKS)?, zeroed(1)?, zeroed(1)?);
        let arguments = [at(&input), at(&count), at(&locks), at(&bins)];
        launch(c"histogram", THREADS, arguments)?;
        launch(c"total", 1, [&bins, &sums, &finished, &total].map(at))?;
        let mut answer = [0];
        result::memcpy_dtoh_sync(&mut answer, total)?;
        Ok(answer[0])
    }
}

/// The driver only reads a kernel's arguments.
fn at<T>(argument: &T) -> *mut c_void {
    std::ptr::from_ref(argument).cast_mut().cast()
}
