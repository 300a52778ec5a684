//! Streams and events.

use super::{Context, Idle, Result, Status, UNKNOWN, check, look_up};
use crate::sys::call::Call;

/// Never null: the two default streams have handles of their own.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub usize);

impl Call<'_> {
    /// The stream that a handle means in this call.
    pub fn stream(&self, handle: usize) -> Stream {
        match handle {
            0 if self.per_thread => Stream::PER_THREAD,
            0 => Stream::LEGACY,
            _ => Stream(handle),
        }
    }
}

impl Stream {
    pub const LEGACY: Stream = Stream(1);
    pub const PER_THREAD: Stream = Stream(2);

    /// A stream of our own, which waits for no other.
    pub fn create() -> Result<Stream> {
        const NON_BLOCKING: u32 = 1;
        query!(cuStreamCreate(NON_BLOCKING) -> usize).map(Stream)
    }

    pub fn is_default(self) -> bool {
        self == Stream::LEGACY || self == Stream::PER_THREAD
    }

    pub fn context(self) -> Result<Context> {
        query_last!(cuStreamGetCtx(self.0 as _) -> usize).map(Context)
    }

    /// Whether it waits for the legacy stream, and the legacy stream for it.
    pub fn is_blocking(self) -> Result<bool> {
        Ok(query_last!(cuStreamGetFlags(self.0 as _) -> u32)? & 1 == 0)
    }

    /// Also true of the legacy stream while using it would break a capture.
    pub fn is_capturing(self) -> bool {
        !matches!(query_last!(cuStreamIsCapturing(self.0 as _) -> u32), Ok(0))
    }

    pub fn query(self) -> Result<()> {
        cu!(cuStreamQuery(self.0 as _))
    }

    /// For our own stream, whose work nothing can hold up.
    pub fn synchronize(self, _: &Idle) -> Result<()> {
        cu!(cuStreamSynchronize(self.0 as _))
    }

    pub fn wait_for(self, event: Event) -> Result<()> {
        cu!(cuStreamWaitEvent(self.0 as _, event.0 as _, 0))
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Event(pub(super) usize);

impl Event {
    pub fn new() -> Result<Event> {
        const DISABLE_TIMING: u32 = 2;
        query!(cuEventCreate(DISABLE_TIMING) -> usize).map(Event)
    }

    pub fn timed() -> Result<Event> {
        query!(cuEventCreate(0) -> usize).map(Event)
    }

    pub fn milliseconds_since(self, start: Event) -> Result<f32> {
        type Elapsed = unsafe extern "C" fn(*mut f32, usize, usize) -> Status;
        let (mut time, call) = (0.0, "cuEventElapsedTime");
        // `cudarc` has only the second version, which drivers before 12.8 lack.
        // SAFETY: this is its signature, and the result is ours.
        let status = unsafe { look_up::<Elapsed>(call).map(|it| it(&mut time, start.0, self.0)) };
        check(call, status.unwrap_or(UNKNOWN)).map(|()| time)
    }

    pub fn record(self, stream: Stream) -> Result<()> {
        cu!(cuEventRecord(self.0 as _, stream.0 as _))
    }

    pub fn query(self) -> Result<()> {
        cu!(cuEventQuery(self.0 as _))
    }

    pub fn destroy(self) {
        let _ = cu!(cuEventDestroy_v2(self.0 as _));
    }
}
