//! An io_uring that carries batches of nonblocking socket calls.
//!
//! `MSG_DONTWAIT` makes the kernel finish each call while it is submitted, with `EAGAIN` if need be
//! (io_uring_prep_send(3)). So nothing is in flight once a method here has returned.

use super::{Errno, Result};
use io_uring::{IoUring, opcode, squeue, types::Fd};
use std::os::fd::RawFd;

/// The most calls in one batch.
pub const MAX_BATCH: usize = 64;

/// One call of a batch.
pub struct Transfer {
    /// A connected socket.
    pub fd: RawFd,
    /// What to send, or the space to receive into.
    pub bytes: Vec<u8>,
    /// The count of bytes. `None` until the kernel has made the call.
    pub outcome: Option<Result<usize>>,
}

/// It serves only the thread that made it.
pub struct Ring(IoUring);

impl Ring {
    /// Fails before Linux 6.1, and where io_uring is forbidden.
    pub fn new() -> Result<Self> {
        #[cfg(feature = "faults")]
        super::faults::strike("io_uring_setup")?;
        let mut builder = IoUring::builder();
        builder.setup_submit_all().setup_single_issuer().setup_defer_taskrun();
        Ok(Self(builder.build(MAX_BATCH as u32)?))
    }

    /// Sends each, without raising `SIGPIPE`. After an error the ring must not be used again.
    pub fn send(&mut self, sends: &mut [Transfer]) -> Result<()> {
        self.run(sends, |send| {
            let length = send.bytes.len();
            #[cfg(feature = "faults")]
            let length = super::faults::shorten(&[std::io::IoSlice::new(&send.bytes[..length])])[0].len();
            opcode::Send::new(Fd(send.fd), send.bytes.as_ptr(), length as u32)
                .flags(libc::MSG_NOSIGNAL | libc::MSG_DONTWAIT)
                .build()
        })
    }

    /// Receives into the start of each one's bytes. After an error the ring must not be used again.
    pub fn receive(&mut self, receives: &mut [Transfer]) -> Result<()> {
        self.run(receives, |Transfer { fd, bytes, .. }| {
            opcode::Recv::new(Fd(*fd), bytes.as_mut_ptr(), bytes.len() as u32)
                .flags(libc::MSG_DONTWAIT)
                .build()
        })
    }

    fn run(&mut self, calls: &mut [Transfer], entry: impl Fn(&mut Transfer) -> squeue::Entry) -> Result<()> {
        #[cfg(feature = "faults")]
        super::faults::strike("io_uring_enter")?;
        let mut queue = self.0.submission();
        for (call, index) in calls.iter_mut().zip(0..) {
            // SAFETY: the bytes outlive the call, which ends in this function or is never submitted.
            unsafe { queue.push(&entry(call).user_data(index)) }.expect("a batch fits in the ring");
        }
        drop(queue);
        let mut left = calls.len();
        while left > 0 {
            let entered = self.0.submit_and_wait(left).map_err(Errno::from);
            for done in self.0.completion() {
                let outcome = usize::try_from(done.result()).map_err(|_| Errno(-done.result()));
                calls[done.user_data() as usize].outcome = Some(outcome);
                left -= 1;
            }
            match entered {
                Ok(_) | Err(Errno(libc::EINTR)) => {}
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }

    /// Whether a later try at a ring may succeed.
    pub fn is_shortage(errno: Errno) -> bool {
        matches!(errno.0, libc::EMFILE | libc::ENFILE | libc::ENOMEM | libc::EAGAIN)
    }
}
