//! The signals that gstop itself receives.

use std::ffi::c_int;
use std::io::{self, PipeReader, PipeWriter};
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicI32, Ordering};

use nix::sys::signal::{SigHandler, Signal, raise, signal};

static RECEIVED: AtomicI32 = AtomicI32::new(0);
/// Written to at the first interrupt, and never read.
static WAKE: OnceLock<(PipeReader, PipeWriter)> = OnceLock::new();

/// From here on SIGINT and SIGTERM are only recorded, so that gstop can say what it leaves behind.
pub fn install() -> io::Result<()> {
    let _ = WAKE.set(io::pipe()?);
    // Neither a lost terminal nor a log at its size limit may end a stop halfway.
    for ignored in [Signal::SIGHUP, Signal::SIGTTOU, Signal::SIGXFSZ] {
        // SAFETY: no handler is installed.
        unsafe { signal(ignored, SigHandler::SigIgn) }?;
    }
    Ok(handle_interrupts(SigHandler::Handler(record))?)
}

/// The first interrupt, if one has come.
pub fn received() -> Option<Signal> {
    Signal::try_from(RECEIVED.load(Ordering::SeqCst)).ok()
}

/// A descriptor that is readable once an interrupt has come.
pub(super) fn wake<'a>() -> Option<BorrowedFd<'a>> {
    WAKE.get().map(|(reader, _)| reader.as_fd())
}

/// Lets an interrupt end gstop at once again.
pub fn release() {
    let _ = handle_interrupts(SigHandler::SigDfl);
}

/// Ends gstop by the signal. A calling shell ends its script only then, not if gstop exits.
pub fn die_by(received: Signal) -> ! {
    release();
    let _ = raise(received);
    // Reached as PID 1, which default actions do not touch.
    std::process::exit(128 + received as i32)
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
        && let Some((_, writer)) = WAKE.get()
    {
        let _ = nix::unistd::write(writer, &[0]);
    }
}
