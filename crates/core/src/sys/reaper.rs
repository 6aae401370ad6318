//! Collecting a child whose status nobody wants.

use super::call;
use super::mask::with_all_blocked;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

const STACK_SIZE: usize = 64 * 1024;

/// Returns at once. A child that still runs gets a thread to wait for it, since it may outlive every Loop.
pub fn reap_in_background(pid: i32) {
    let wait = move |options| call("waitpid", || waitpid(Pid::from_raw(pid), options));
    if pid > 0 && wait(Some(WaitPidFlag::WNOHANG)) == Ok(WaitStatus::StillAlive) {
        let _ = with_all_blocked(|_| {
            std::thread::Builder::new().stack_size(STACK_SIZE).spawn(move || wait(None))
        });
    }
}
