//! Consumers that do whatever their input says, for `xt/consumer/rust.t`.

use linux_event_perl_xs::{Consumer, Ending, FramedConsumer, Host, Operations, RawConsumer, Result};
use std::ffi::CStr;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

/// Takes each frame as a command.
#[unsafe(no_mangle)]
pub static PROBE: Operations = Operations::framed::<Probe>();

/// Panics before it has a context.
#[unsafe(no_mangle)]
pub static STILLBORN: Operations = Operations::raw::<Stillborn>();

/// Counts values with destructors, which a jump over a Rust frame would skip.
static LIVE: AtomicI64 = AtomicI64::new(0);

struct Counted(());

impl Default for Counted {
    fn default() -> Self {
        LIVE.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        LIVE.fetch_sub(1, Relaxed);
    }
}

#[derive(Default)]
struct Probe {
    _counted: Counted,
    frames: i64,
    is_paused: bool,
    panics_when_dropped: bool,
}

impl Drop for Probe {
    fn drop(&mut self) {
        assert!(!self.panics_when_dropped, "while dropped");
    }
}

impl Consumer for Probe {
    const NAME: &'static CStr = c"probe";
    const WANTS_FLUSH: bool = true;

    fn flush(&mut self, host: &Host) -> Result<()> {
        host.call("flushed", [host.integer(std::mem::take(&mut self.frames))]);
        if std::mem::take(&mut self.is_paused) {
            host.pause();
        }
        Ok(())
    }

    fn end(&mut self, host: &Host, ending: Ending<'_>) -> Result<()> {
        host.call("got", [host.text(&format!("{ending:?}"))]);
        Ok(())
    }
}

impl FramedConsumer for Probe {
    fn message(&mut self, host: &Host, frame: &[u8]) -> Result<()> {
        let _on_the_stack = Counted::default();
        self.frames += 1;
        match frame {
            b"values" => {
                let scalars = [host.undefined(), host.integer(i64::MIN), host.number(0.5), host.bytes(b"")];
                let strings = [("text", host.undefined()), ("text", host.text("\u{263a}"))];
                host.call("got", [host.array(scalars), host.hash(strings), host.bytes(b"\xff\0")]);
            }
            b"live" => host.call("got", [host.integer(LIVE.load(Relaxed))]),
            b"pause" => {
                self.is_paused = true;
                host.pause();
                host.call("paused", [host.resumer()]);
            }
            b"close" => host.close(),
            b"error" => {
                host.call("got", [host.text("before the error")]);
                return Err("as asked".into());
            }
            b"panic" => {
                host.call("got", [host.text("before the panic")]);
                host.array(
                    (0..3).map(|item| if item < 2 { host.integer(item) } else { panic!("at {item}") }),
                );
            }
            b"panic later" => self.panics_when_dropped = true,
            method => {
                host.call(std::str::from_utf8(method)?, []);
                host.call("got", [host.text("next call")]);
            }
        }
        Ok(())
    }
}

struct Stillborn;

impl Default for Stillborn {
    fn default() -> Self {
        panic!("while created")
    }
}

impl Consumer for Stillborn {
    const NAME: &'static CStr = c"stillborn";
}

impl RawConsumer for Stillborn {
    fn input(&mut self, _: &Host, bytes: &[u8]) -> Result<usize> {
        Ok(bytes.len())
    }
}
