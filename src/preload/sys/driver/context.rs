//! Contexts, and the guards that say in what state one is.

use super::{Result, since};
use crate::sys::gate::Shut;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Context(pub usize);

/// Makes a context current until it is dropped.
pub struct Current(bool);

impl Drop for Current {
    fn drop(&mut self) {
        if self.0 {
            let _ = query!(cuCtxPopCurrent_v2() -> usize);
        }
    }
}

/// A context that is current, has no running work, and can get none. Loading a module or freeing memory waits
/// for all running kernels, and one of them may be waiting for this very thread, so such calls take this.
pub struct Idle<'a> {
    pub entered: Entered,
    _shut: Shut<'a>,
}

impl<'a> Idle<'a> {
    /// `check` looks at the context's streams.
    pub fn confirm<E>(
        shut: Shut<'a>,
        context: Context,
        check: impl FnOnce(&Shut) -> std::result::Result<(), E>,
    ) -> std::result::Result<Idle<'a>, E> {
        let entered = context.enter_beside_capture();
        check(&shut)?;
        Ok(Idle {
            entered,
            _shut: shut,
        })
    }
}

/// While it lives, this thread may allocate and query although a stream is being captured.
pub struct BesideCapture(u32);

impl BesideCapture {
    pub fn new() -> BesideCapture {
        const RELAXED: u32 = 2;
        let mut guard = BesideCapture(RELAXED);
        guard.exchange();
        guard
    }

    fn exchange(&mut self) {
        let _ = cu!(cuThreadExchangeStreamCaptureMode((&raw mut self.0).cast()));
    }
}

impl Drop for BesideCapture {
    fn drop(&mut self) {
        self.exchange();
    }
}

/// Both guards, which end in this order.
pub struct Entered {
    _beside_capture: BesideCapture,
    pub current: Current,
}

impl Context {
    /// For [`Context::id`].
    pub const CURRENT: Context = Context(0);

    pub fn current() -> Option<Context> {
        let handle = query!(cuCtxGetCurrent() -> usize).ok()?;
        (handle != 0).then_some(Context(handle))
    }

    /// A handle can come back after a reset, but an id cannot. Old drivers give 0.
    #[inline]
    pub fn id(self) -> Result<u64> {
        match since(12000, "cuCtxGetId") {
            Ok(()) => query_last!(cuCtxGetId(self.0 as _) -> u64),
            Err(_) => Ok(0),
        }
    }

    pub fn enter(self) -> Current {
        Current(Context::current() != Some(self) && cu!(cuCtxPushCurrent_v2(self.0 as _)).is_ok())
    }

    pub fn enter_beside_capture(self) -> Entered {
        Entered {
            current: self.enter(),
            _beside_capture: BesideCapture::new(),
        }
    }

    pub fn device(self) -> Result<u32> {
        let _current = self.enter();
        query!(cuCtxGetDevice() -> u32)
    }

    /// The device's primary context, if it is active. Asking neither creates nor ends one.
    pub fn primary(device: u32) -> Option<Context> {
        let (device, mut flags, mut active) = (device as i32, 0, 0);
        cu!(cuDevicePrimaryCtxGetState(device, &mut flags, &mut active)).ok()?;
        if active == 0 {
            return None;
        }
        let handle = query!(cuDevicePrimaryCtxRetain(device) -> usize).ok()?;
        let _ = cu!(cuDevicePrimaryCtxRelease_v2(device));
        Some(Context(handle))
    }
}
