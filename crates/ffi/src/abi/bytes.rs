//! Bytes that cross the ABI without a copy.

/// Bytes lent for one call. A null start stands for none.
#[derive(Clone, Copy)]
#[repr(C)]
#[allow(missing_docs)]
pub struct LeBytes {
    pub start: *const u8,
    pub length: usize,
}

impl LeBytes {
    /// # Safety
    /// The bytes last as long as the result is used.
    #[inline]
    pub(crate) unsafe fn get<'a>(self) -> Option<&'a [u8]> {
        // SAFETY: the caller's promise.
        (!self.start.is_null()).then(|| unsafe { std::slice::from_raw_parts(self.start, self.length) })
    }
}
