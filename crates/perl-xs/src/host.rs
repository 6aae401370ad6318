//! What a consumer may do during one call: make Perl values, and ask for things to be done with them.

use crate::sys;
use std::cell::Cell;
use std::mem::ManuallyDrop;

/// The object whose input is being consumed, for the length of one call.
pub struct Host {
    interpreter: *mut sys::PerlInterpreter,
    context: *mut sys::trampoline_context,
    calls: *mut sys::AV,
    status: Cell<u32>,
}

/// A new Perl scalar that no Perl code has seen. It cannot outlive the call that made it.
pub struct Value<'host> {
    host: &'host Host,
    scalar: *mut sys::SV,
}

impl Value<'_> {
    /// Hands over its one reference count.
    pub(crate) fn into_raw(self) -> *mut sys::SV {
        ManuallyDrop::new(self).scalar
    }
}

impl Drop for Value<'_> {
    fn drop(&mut self) {
        // SAFETY: the count is ours, and nothing in the value is blessed, so no DESTROY can run.
        unsafe { with_interpreter!(self.host.interpreter, Perl_sv_free(self.scalar)) }
    }
}

impl Host {
    /// # Safety
    /// The visit is the trampoline's current one, and the result is dropped before it ends.
    pub(crate) unsafe fn new(visit: &sys::trampoline_visit) -> Self {
        let status = Cell::new(sys::LES_CONSUMER_CONTINUE);
        Self { interpreter: visit.interpreter, context: visit.context, calls: visit.calls, status }
    }

    pub(crate) fn status(&self) -> i32 {
        self.status.get() as i32
    }

    pub(crate) fn forget_calls(&self) {
        // SAFETY: the array is the visit's, and holds only what `call` put there.
        unsafe { with_interpreter!(self.interpreter, Perl_av_clear(self.calls)) }
    }

    /// Queues a method call on the object. Calls run in order once the consumer has returned, until
    /// one dies or, after a delivery, closes the object.
    pub fn call<const COUNT: usize>(&self, method: &str, arguments: [Value<'_>; COUNT]) {
        for value in [self.integer(COUNT as i64), self.text(method)].into_iter().chain(arguments) {
            // SAFETY: the array is plain, and takes over the value's count.
            unsafe { with_interpreter!(self.interpreter, Perl_av_push(self.calls, value.into_raw())) }
        }
    }

    /// After the queued calls, stops input until Perl calls a [`Self::resumer`].
    pub fn pause(&self) {
        self.status.set(self.status.get().max(sys::LES_CONSUMER_PAUSE));
    }

    /// After the queued calls, calls the object's `close` method.
    pub fn close(&self) {
        self.status.set(sys::LES_CONSUMER_CLOSE);
    }

    /// A code reference that lifts the pause, and returns whether input flows. It does nothing once
    /// the consumer is gone.
    pub fn resumer(&self) -> Value<'_> {
        // SAFETY: the context lives as long as the visit.
        self.own(unsafe { with_interpreter!(self.interpreter, trampoline_resumer(self.context)) })
    }

    /// `undef`.
    pub fn undefined(&self) -> Value<'_> {
        self.empty(sys::svtype_SVt_NULL)
    }

    /// An integer.
    pub fn integer(&self, integer: i64) -> Value<'_> {
        // SAFETY: it only allocates.
        self.own(unsafe { with_interpreter!(self.interpreter, Perl_newSViv(integer)) })
    }

    /// A floating-point number.
    pub fn number(&self, number: f64) -> Value<'_> {
        // SAFETY: it only allocates.
        self.own(unsafe { with_interpreter!(self.interpreter, Perl_newSVnv(number)) })
    }

    /// A byte string.
    pub fn bytes(&self, bytes: &[u8]) -> Value<'_> {
        self.string(bytes, 0)
    }

    /// A character string.
    pub fn text(&self, text: &str) -> Value<'_> {
        self.string(text.as_bytes(), if text.is_ascii() { 0 } else { sys::SVf_UTF8 })
    }

    /// A reference to an array.
    pub fn array<'a>(&self, items: impl IntoIterator<Item = Value<'a>>) -> Value<'_> {
        let array = self.empty(sys::svtype_SVt_PVAV);
        for item in items {
            // SAFETY: the array is plain, and takes over the item's count.
            unsafe { with_interpreter!(self.interpreter, Perl_av_push(array.scalar.cast(), item.into_raw())) }
        }
        self.reference(array)
    }

    /// A reference to a hash, whose keys are byte strings.
    ///
    /// # Panics
    /// If a key has 2 GiB or more, which Perl does not allow.
    pub fn hash<'a, K: AsRef<[u8]>>(&self, pairs: impl IntoIterator<Item = (K, Value<'a>)>) -> Value<'_> {
        let hash = self.empty(sys::svtype_SVt_PVHV);
        for (key, value) in pairs {
            let key = key.as_ref();
            let length = key.len().try_into().expect("a hash key must be shorter than 2 GiB");
            let (hash, key, store) = (hash.scalar.cast(), key.as_ptr().cast(), sys::HV_FETCH_ISSTORE as i32);
            // SAFETY: the hash is plain, so it takes over the value's count; the key is copied.
            unsafe {
                with_interpreter!(
                    self.interpreter,
                    Perl_hv_common_key_len(hash, key, length, store, value.into_raw(), 0)
                )
            };
        }
        self.reference(hash)
    }

    fn own(&self, scalar: *mut sys::SV) -> Value<'_> {
        Value { host: self, scalar }
    }

    fn empty(&self, kind: sys::svtype) -> Value<'_> {
        // SAFETY: it only allocates, for the three kinds that are asked for here.
        self.own(unsafe { with_interpreter!(self.interpreter, Perl_newSV_type(kind)) })
    }

    fn string(&self, bytes: &[u8], flags: u32) -> Value<'_> {
        let (start, length) =
            (if bytes.is_empty() { c"".as_ptr() } else { bytes.as_ptr().cast() }, bytes.len());
        // SAFETY: the bytes are copied, and are UTF-8 if the flag says so.
        self.own(unsafe { with_interpreter!(self.interpreter, Perl_newSVpvn_flags(start, length, flags)) })
    }

    fn reference(&self, referent: Value<'_>) -> Value<'_> {
        // SAFETY: the reference takes over the referent's count.
        self.own(unsafe { with_interpreter!(self.interpreter, Perl_newRV_noinc(referent.into_raw())) })
    }
}
