//! The table that the host is given, and the guard between the trampoline and a consumer.

use crate::{Consumer, Ending, FramedConsumer, Host, RawConsumer, Result, sys};
use std::any::Any;
use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// A consumer's operations table. Export it as a static, and its symbol is the `operations_address`.
#[repr(transparent)]
pub struct Operations(sys::les_consumer_ops_v1_t);

// SAFETY: it never changes, and its one data pointer is to a static string.
unsafe impl Sync for Operations {}

impl Operations {
    /// The table for a class without a framer.
    pub const fn raw<T: RawConsumer>() -> Self {
        Self::new::<T, Raw>(sys::LES_CONSUMER_F_RAW_INPUT)
    }

    /// The table for a class with a framer.
    pub const fn framed<T: FramedConsumer>() -> Self {
        Self::new::<T, Framed>(0)
    }

    const fn new<T: Consumer, D: Delivery<T>>(flags: u32) -> Self {
        Self(sys::les_consumer_ops_v1_t {
            abi_version: sys::LES_CONSUMER_ABI_VERSION,
            struct_size: size_of::<sys::les_consumer_ops_v1_t>(),
            name: T::NAME.as_ptr(),
            flags: flags | if T::WANTS_FLUSH { sys::LES_CONSUMER_F_WANT_FLUSH } else { 0 },
            create: Some(create::<T, D>),
            message: Some(sys::trampoline_message),
            event: Some(sys::trampoline_event),
            destroy: Some(sys::trampoline_destroy),
            flush: Some(sys::trampoline_flush),
            input: Some(sys::trampoline_input),
        })
    }
}

/// Which of the two traits takes the bytes.
trait Delivery<T> {
    fn deliver(consumer: &mut T, host: &Host, bytes: &[u8]) -> Result<usize>;
}

struct Raw;
struct Framed;

impl<T: RawConsumer> Delivery<T> for Raw {
    fn deliver(consumer: &mut T, host: &Host, bytes: &[u8]) -> Result<usize> {
        consumer.input(host, bytes)
    }
}

impl<T: FramedConsumer> Delivery<T> for Framed {
    fn deliver(consumer: &mut T, host: &Host, frame: &[u8]) -> Result<usize> {
        consumer.message(host, frame).map(|()| 0)
    }
}

struct State<T> {
    consumer: T,
    /// A panic may have left the consumer half changed, so it is only ever dropped.
    has_panicked: bool,
}

unsafe extern "C" fn create<T: Consumer, D: Delivery<T>>(
    #[cfg(multiplicity)] _: *mut sys::PerlInterpreter,
    host: *const sys::les_consumer_host_api_v1_t,
    host_context: *mut c_void,
    _stream: *mut sys::SV,
) -> *mut c_void {
    let Ok(consumer) = catch_unwind(T::default) else { return std::ptr::null_mut() };
    let state = Box::into_raw(Box::new(State { consumer, has_panicked: false })).cast();
    let consumer = sys::trampoline_consumer { state, visit: Some(visit::<T, D>), drop: Some(destroy::<T>) };
    // SAFETY: the two functions are those for this state's type. The trampoline now owns it.
    unsafe { sys::trampoline_new(host, host_context, consumer) }
}

unsafe extern "C" fn destroy<T>(state: *mut c_void) {
    // SAFETY: `create` made it, and the trampoline gives it back once.
    let state = unsafe { Box::from_raw(state.cast::<State<T>>()) };
    // `destroy` may not throw. The panic hook has already reported it.
    let _ = catch_unwind(AssertUnwindSafe(|| drop(state)));
}

unsafe extern "C" fn visit<T: Consumer, D: Delivery<T>>(
    state: *mut c_void,
    visit: *mut sys::trampoline_visit,
) {
    // SAFETY: `create` made the state, and the visit is on the caller's stack. No Perl code runs
    // before this returns, so there is no other borrow of either.
    let (state, visit) = unsafe { (&mut *state.cast::<State<T>>(), &mut *visit) };
    if state.has_panicked {
        visit.status = sys::LES_CONSUMER_CLOSE as i32;
        return;
    }
    // SAFETY: the host lends the bytes for the whole call, and neither borrow outlives it.
    let (host, bytes) =
        unsafe { (Host::new(visit), std::slice::from_raw_parts(visit.bytes.cast(), visit.length)) };
    let consumer = &mut state.consumer;
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        match visit.request {
            sys::trampoline_request_trampoline_DELIVER => D::deliver(consumer, &host, bytes),
            sys::trampoline_request_trampoline_FLUSH => consumer.flush(&host).map(|()| 0),
            _ => consumer.end(&host, ending(visit, &String::from_utf8_lossy(bytes))).map(|()| 0),
        }
        .map_err(|error| format!(": {error}"))
    }));
    let outcome = outcome.unwrap_or_else(|panic| {
        state.has_panicked = true;
        host.forget_calls();
        host.call("close", []);
        Err(format!(" panicked: {}", reason(&*panic)))
    });
    visit.status = host.status();
    match outcome {
        Ok(consumed) => visit.consumed = consumed,
        Err(text) => visit.exception = host.text(&(T::NAME.to_string_lossy() + &*text)).into_raw(),
    }
}

fn ending<'a>(visit: &sys::trampoline_visit, text: &'a str) -> Ending<'a> {
    match visit.code {
        sys::LES_CONSUMER_EVENT_EOF => Ending::Eof,
        sys::LES_CONSUMER_EVENT_READ_ERROR => Ending::ReadError(visit.error, text),
        sys::LES_CONSUMER_EVENT_FRAMING_ERROR => Ending::FramingError(text),
        sys::LES_CONSUMER_EVENT_DETACHED => Ending::Detached,
        sys::LES_CONSUMER_EVENT_READ_CLOSED => Ending::ReadClosed,
        _ => Ending::Closed,
    }
}

fn reason(panic: &(dyn Any + Send)) -> &str {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    text.or_else(|| panic.downcast_ref::<&str>().copied()).unwrap_or("no reason was given")
}
