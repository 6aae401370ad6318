//! A Loop's counters.

use crate::sys::epoll::Events;
use crate::sys::time::monotonic;

macro_rules! counters {
    ($($name:ident)*) => {
        #[derive(Default)]
        pub(crate) struct Stats {
            pub profiling: bool,
            $(pub $name: u64,)*
        }

        impl Stats {
            pub fn counters(&self) -> Vec<(&'static str, u64)> {
                vec![$((stringify!($name), self.$name),)*]
            }
        }
    };
}

counters! {
    run_calls run_for_calls run_once_calls poll_calls
    epoll_wait_calls epoll_wait_empty_calls epoll_wait_full_batches epoll_wait_max_batch
    ready_events_returned dispatch_events
    ready_read_events ready_write_events ready_error_events
    ready_epollerr_events ready_hup_events ready_rdhup_events
    read_callback_calls write_callback_calls error_callback_calls
    epoll_ctl_add_calls epoll_ctl_mod_calls epoll_ctl_del_calls
    timer_schedule_calls timer_reschedule_calls timer_cancel_calls
    timer_callback_calls timer_expired_calls timer_coalesced_expirations timer_heap_max_size
    timerfd_create_calls timerfd_settime_calls
    io_uring_enter_calls io_uring_sends io_uring_receives
    epoll_wait_ns dispatch_ns epoll_ctl_add_ns epoll_ctl_mod_ns epoll_ctl_del_ns
}

/// The start of something that is timed only while profiling.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stopwatch(u64);

impl Stopwatch {
    #[inline]
    pub fn elapsed(self) -> u64 {
        if self.0 == 0 { 0 } else { monotonic() - self.0 }
    }
}

impl Stats {
    #[inline]
    pub fn stopwatch(&self) -> Stopwatch {
        Stopwatch(if self.profiling { monotonic() } else { 0 })
    }

    #[inline]
    pub fn count_dispatch(&mut self, ready: Events) {
        self.dispatch_events += 1;
        self.ready_read_events += u64::from(ready.has(Events::READ));
        self.ready_write_events += u64::from(ready.has(Events::WRITE));
        if ready.has(Events::BROKEN | Events::PEER_DONE) {
            self.ready_error_events += 1;
            self.ready_epollerr_events += u64::from(ready.has(Events::ERROR));
            self.ready_hup_events += u64::from(ready.has(Events::HANG_UP));
            self.ready_rdhup_events += u64::from(ready.has(Events::PEER_DONE));
        }
    }

    pub fn count_wait(&mut self, ready: usize, capacity: usize) {
        self.epoll_wait_calls += 1;
        self.epoll_wait_empty_calls += u64::from(ready == 0);
        self.epoll_wait_full_batches += u64::from(ready >= capacity);
        self.epoll_wait_max_batch = self.epoll_wait_max_batch.max(ready as u64);
        self.ready_events_returned += ready as u64;
    }
}
