//! The C library's heap.

/// Gives free pages back to the kernel, from the middle of the heap too: malloc_trim(3), which nix lacks.
pub fn trim() {
    // SAFETY: no pointers are passed.
    unsafe { libc::malloc_trim(0) };
}
