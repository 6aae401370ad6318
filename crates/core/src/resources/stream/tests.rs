use super::delivery::Delivery;
use super::{Policy, Stream, StreamPolicy, Tuning};
use crate::base::error::Result;
use crate::base::handle::Handle;
use crate::base::output_queue::Watermarks;
use crate::engine::callback::Callback::{self, OnClose, OnData, OnDrain, OnEof, OnError};
use crate::engine::resource::Context;
use crate::engine::test_host::Host;
use crate::engine::turn::RunMode;
use crate::sys::address::Address;
use std::io::{Read, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;
use std::rc::Rc;

const MORE_THAN_THE_KERNEL_TAKES: usize = 4 << 20;

fn connect(host: &mut Host, tuning: Tuning) -> (Handle, UnixStream) {
    let (near, far) = UnixStream::pair().unwrap();
    far.set_nonblocking(true).unwrap();
    let policy = StreamPolicy(Rc::new(Policy {
        tuning,
        framer: None,
        is_pull: false,
        settings: Default::default(),
        protocol: None,
    }));
    let nowhere = || Address::from_packed(&[]);
    (host.attach(1, Stream::accepted(policy, near.into(), nowhere(), nowhere()).unwrap()), far)
}

struct Connection {
    host: Host,
    stream: Handle,
    far: UnixStream,
}

impl Connection {
    fn new(tuning: Tuning) -> Self {
        let mut host = Host::new();
        let (stream, far) = connect(&mut host, tuning);
        Self { host, stream, far }
    }

    fn callbacks(&mut self, subject: Handle, mode: RunMode) -> Vec<Callback> {
        let mut callbacks = Vec::new();
        self.host.run(subject, mode, |_, call| {
            callbacks.push(call.callback);
            true
        });
        callbacks
    }

    fn turn(&mut self) -> Vec<Callback> {
        self.callbacks(self.host.loop_id, RunMode::Poll)
    }

    /// Calls a method, and returns the callbacks that run inside it.
    fn call<R>(&mut self, method: impl FnOnce(&mut Stream, &mut Context<'_>) -> Result<R>) -> Vec<Callback> {
        self.host.runtime.command(self.stream, method).unwrap();
        if self.host.runtime.take_follow_up() {
            self.callbacks(self.stream, RunMode::MethodCallbacks)
        } else {
            Vec::new()
        }
    }

    fn end(&mut self) -> Vec<Callback> {
        self.call(|stream, cx| {
            stream.end_by_program(cx, Stream::end_output);
            Ok(())
        })
    }

    fn stream(&self) -> &Stream {
        self.host.runtime.get(self.stream).unwrap()
    }

    /// Reads and takes turns until the queue is empty. Returns the count and the callbacks.
    fn drain(&mut self) -> (usize, Vec<Callback>) {
        let (mut received, mut callbacks) = (Vec::new(), Vec::new());
        loop {
            let _ = self.far.read_to_end(&mut received);
            if self.stream().pending_bytes() == 0 {
                return (received.len(), callbacks);
            }
            callbacks.extend(self.turn());
        }
    }
}

#[test]
fn it_closes_when_the_second_direction_finishes() {
    let mut it = Connection::new(Tuning::default());
    it.far.write_all(b"last").unwrap();
    it.far.shutdown(Shutdown::Write).unwrap();
    assert_eq!([it.turn(), it.turn()].concat(), [OnData, OnEof]);
    assert_eq!(it.end(), [OnClose]);
    assert_eq!(it.turn(), []);
}

#[test]
fn a_pause_holds_back_input_and_its_end() {
    let mut it = Connection::new(Tuning::default());
    it.call(Stream::pause_read);
    it.far.write_all(b"tail").unwrap();
    it.far.shutdown(Shutdown::Write).unwrap();
    assert_eq!(it.turn(), []);
    it.call(Stream::resume_read);
    assert_eq!([it.turn(), it.turn()].concat(), [OnData, OnEof]);
}

#[test]
fn a_blocked_stream_drains_once() {
    let mut it = Connection::new(Tuning::default());
    it.call(|stream, cx| stream.write(cx, &vec![0; MORE_THAN_THE_KERNEL_TAKES]));
    assert!(it.stream().is_write_blocked());
    assert_eq!(it.drain(), (MORE_THAN_THE_KERNEL_TAKES, vec![OnDrain]));
}

#[test]
fn end_waits_for_the_queue() {
    let mut it = Connection::new(Tuning::default());
    it.call(|stream, cx| stream.write(cx, &vec![0; MORE_THAN_THE_KERNEL_TAKES]));
    it.end();
    assert!(!it.stream().is_write_ended() && it.stream().check_writable().is_err());
    assert_eq!(it.drain().0, MORE_THAN_THE_KERNEL_TAKES);
    assert!(it.stream().is_write_ended());
}

#[test]
fn an_error_is_reported_once_and_later_writes_are_discarded() {
    let watermarks = Watermarks { high: 10, low: 5, limit: 100 };
    let mut it = Connection::new(Tuning { watermarks, ..Tuning::default() });
    let flood =
        |stream: &mut Stream, cx: &mut Context<'_>| stream.write(cx, &vec![0; MORE_THAN_THE_KERNEL_TAKES]);
    assert_eq!(it.call(flood), [OnError, OnClose]);
    assert_eq!(it.call(flood), []);
}

#[test]
fn a_failed_write_is_reported_after_the_input_that_came_first() {
    let mut it = Connection::new(Tuning::default());
    it.far.write_all(b"413").unwrap();
    it.far.shutdown(Shutdown::Both).unwrap();
    assert_eq!(it.call(|stream, cx| stream.write(cx, b"upload")), []);
    assert_eq!(it.turn(), [OnData, OnError, OnClose]);
}

#[test]
fn a_relay_takes_the_place_of_callbacks_until_unpipe() {
    let mut it = Connection::new(Tuning::default());
    let (sink, mut beyond) = connect(&mut it.host, Tuning::default());
    it.call(|stream, cx| stream.pipe_to(cx, sink, true));
    it.far.write_all(b"through").unwrap();
    assert_eq!((it.turn(), beyond.read(&mut [0; 16]).unwrap()), (vec![], 7));
    it.call(|stream, cx| {
        stream.unpipe(cx);
        Ok(())
    });
    assert_eq!(it.stream().delivery, Delivery::Raw);
}
