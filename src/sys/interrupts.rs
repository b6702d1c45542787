//! The signals that gstop itself receives.

use std::ffi::c_int;
use std::io::{self, PipeReader};
use std::os::fd::{AsFd, BorrowedFd, IntoRawFd};
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SigHandler, Signal, raise, signal};

static RECEIVED: AtomicI32 = AtomicI32::new(0);
static WAKE_WRITER: AtomicI32 = AtomicI32::new(-1);

pub struct Interrupts {
    wake: PipeReader,
}

impl Interrupts {
    pub fn install() -> io::Result<Self> {
        let (wake, writer) = io::pipe()?;
        WAKE_WRITER.store(writer.into_raw_fd(), Ordering::SeqCst);
        // Neither a lost terminal nor a log at its size limit may end a stop halfway.
        for ignored in [Signal::SIGHUP, Signal::SIGTTOU, Signal::SIGXFSZ] {
            // SAFETY: no handler is installed.
            unsafe { signal(ignored, SigHandler::SigIgn) }?;
        }
        handle_interrupts(SigHandler::Handler(record))?;
        Ok(Self { wake })
    }

    pub fn received(&self) -> Option<Signal> {
        Signal::try_from(RECEIVED.load(Ordering::SeqCst)).ok()
    }

    /// Readable once an interrupt has come.
    pub fn wake(&self) -> BorrowedFd<'_> {
        self.wake.as_fd()
    }

    /// Lets an interrupt end gstop at once again.
    pub fn release() {
        let _ = handle_interrupts(SigHandler::SigDfl);
    }

    /// A calling shell ends its script only if gstop dies by the signal, not if it exits.
    pub fn die_by(received: Signal) -> ! {
        Self::release();
        let _ = raise(received);
        // Reached as PID 1, which default actions do not touch.
        std::process::exit(128 + received as i32)
    }
}

fn handle_interrupts(handler: SigHandler) -> nix::Result<()> {
    for interrupt in [Signal::SIGINT, Signal::SIGTERM] {
        // SAFETY: the only handler is `record`, which is async-signal-safe.
        unsafe {
            // A shell has its background jobs ignore the Ctrl-C meant for the foreground.
            if matches!(signal(interrupt, handler)?, SigHandler::SigIgn) {
                signal(interrupt, SigHandler::SigIgn)?;
            }
        }
    }
    Ok(())
}

extern "C" fn record(received: c_int) {
    if RECEIVED
        .compare_exchange(0, received, Ordering::SeqCst, Ordering::SeqCst)
        .is_ok()
    {
        // SAFETY: the pipe is opened before the handler is installed, and is never closed.
        let writer = unsafe { BorrowedFd::borrow_raw(WAKE_WRITER.load(Ordering::SeqCst)) };
        let _ = nix::unistd::write(writer, &[0]);
    }
}
