//! Collecting a child whose status nobody wants.

use super::call;
use super::mask::with_all_blocked;
use std::ptr::null_mut;

const STACK_SIZE: usize = 64 * 1024;

/// Returns at once. A child that still runs gets a thread to wait for it, since it may outlive every Loop.
pub fn reap_in_background(pid: i32) {
    // SAFETY: no status is asked for.
    let wait = move |options| call("waitpid", || unsafe { libc::waitpid(pid, null_mut(), options) });
    if pid > 0 && wait(libc::WNOHANG) == Ok(0) {
        let _ =
            with_all_blocked(|_| std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || wait(0)));
    }
}
