//! posix_spawn(3), and the pipes that go with it.

use super::io::duplicate;
use super::mask::SignalSet;
use super::process::Pid;
use super::{Result, call, fork, own, signal};
use std::ffi::{CStr, CString, c_char};
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::ptr::null_mut;

unsafe extern "C" {
    static environ: *const *mut c_char;
}

/// What to run, and where.
pub struct Program {
    /// The program and its arguments; never empty.
    pub arguments: Vec<CString>,
    /// `NAME=value` strings; our own environment if not given.
    pub environment: Option<Vec<CString>>,
    /// Its directory; ours if not given.
    pub directory: Option<CString>,
    /// Whether it leads a new process group.
    pub leads_group: bool,
}

/// One change to the child's descriptors.
#[derive(Clone, Copy)]
#[allow(missing_docs)]
pub enum Action {
    Copy { from: RawFd, to: RawFd },
    OpenNull(RawFd),
    Close(RawFd),
}

/// The read and write ends of a blocking, close-on-exec pipe, clear of the three standard numbers.
pub fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    let mut ends = [0; 2];
    // SAFETY: there is room for two descriptors, and both are new.
    let [reader, writer] = unsafe {
        call("pipe2", || libc::pipe2(ends.as_mut_ptr(), libc::O_CLOEXEC))?;
        ends.map(|end| own(end as usize))
    };
    let lift = |end: OwnedFd| if end.as_raw_fd() > 2 { Ok(end) } else { duplicate(end.as_raw_fd()) };
    Ok((lift(reader)?, lift(writer)?))
}

/// Whether any process holds the write end of this pipe.
pub fn has_writer(reader: RawFd) -> bool {
    let mut entry = libc::pollfd { fd: reader, events: 0, revents: 0 };
    // SAFETY: there is one entry.
    call("poll", || unsafe { libc::poll(&mut entry, 1, 0) }) != Ok(1)
}

/// Opens a nonblocking pipe or terminal a second time, as a blocking one: a duplicate would share the
/// flag. `None` if it is blocking already, or Linux cannot open it again, as with a socket.
pub fn reopen_blocking(fd: RawFd) -> Option<OwnedFd> {
    // SAFETY: the records are writable, the path ends in NUL, and the descriptor is new.
    unsafe {
        let flags = call("fcntl", || libc::fcntl(fd, libc::F_GETFL)).ok()? as i32;
        if flags & libc::O_NONBLOCK == 0 {
            return None;
        }
        let (mut status, mut pty_number): (libc::stat, u32) = (std::mem::zeroed(), 0);
        call("fstat", || libc::fstat(fd, &mut status)).ok()?;
        // Opening the master side of a pseudo-terminal again would make a new terminal.
        let is_terminal = libc::isatty(fd) == 1 && libc::ioctl(fd, libc::TIOCGPTN, &mut pty_number) != 0;
        if !is_terminal && status.st_mode & libc::S_IFMT != libc::S_IFIFO {
            return None;
        }
        // A blocking open would wait for the other end of a FIFO.
        let mode = flags & libc::O_ACCMODE | libc::O_NONBLOCK | libc::O_NOCTTY | libc::O_CLOEXEC;
        let path = CString::new(format!("/proc/self/fd/{fd}")).ok()?;
        let opened = own(call("open", || libc::open(path.as_ptr(), mode)).ok()?);
        call("fcntl", || libc::fcntl(opened.as_raw_fd(), libc::F_SETFL, flags & !libc::O_NONBLOCK)).ok()?;
        duplicate(opened.as_raw_fd()).ok()
    }
}

/// Whether a new program would be handed this descriptor.
pub fn survives_exec(fd: RawFd) -> bool {
    // SAFETY: no pointers are passed.
    call("fcntl", || unsafe { libc::fcntl(fd, libc::F_GETFD) })
        .is_ok_and(|flags| flags as i32 & libc::FD_CLOEXEC == 0)
}

/// Starts a program, searching our `PATH`. After an error there is no child.
pub fn spawn(program: &Program, actions: &[Action]) -> Result<Pid> {
    let arguments = pointers(&program.arguments);
    let environment = program.environment.as_deref().map(pointers);
    let actions = FileActions::new(actions, program.directory.as_deref())?;
    let attributes = Attributes::new(program.leads_group)?;
    let mut pid = 0;
    // The child's copies of our descriptors close a moment after the call has returned.
    fork::count_spawn();
    // SAFETY: both lists end in null, and all that they point to outlives the call.
    checked("posix_spawnp", || unsafe {
        let environment = environment.as_ref().map_or(environ, |list| list.as_ptr());
        libc::posix_spawnp(
            &mut pid,
            arguments[0],
            &*actions.0,
            &*attributes.0,
            arguments.as_ptr(),
            environment,
        )
    })?;
    Ok(pid)
}

fn pointers(strings: &[CString]) -> Vec<*mut c_char> {
    strings.iter().map(|string| string.as_ptr().cast_mut()).chain([null_mut()]).collect()
}

/// The posix_spawn family returns its error number, where other calls set `errno`.
fn checked(name: &'static str, mut function: impl FnMut() -> i32) -> Result<()> {
    call(name, || match function() {
        0 => 0,
        errno => {
            // SAFETY: the location is this thread's.
            unsafe { *libc::__errno_location() = errno };
            -1
        }
    })
    .map(drop)
}

/// Boxed, as POSIX does not promise that the object may move.
struct FileActions(Box<libc::posix_spawn_file_actions_t>);

impl FileActions {
    fn new(actions: &[Action], directory: Option<&CStr>) -> Result<Self> {
        const NAME: &str = "posix_spawn_file_actions";
        // SAFETY: the object is initialised before any other use, and the paths are copied.
        unsafe {
            let mut list = Box::new(std::mem::zeroed());
            checked(NAME, || libc::posix_spawn_file_actions_init(&mut *list))?;
            let mut made = Self(list);
            let list = &mut *made.0;
            for &action in actions {
                checked(NAME, || match action {
                    Action::Copy { from, to } => libc::posix_spawn_file_actions_adddup2(list, from, to),
                    Action::OpenNull(fd) => {
                        let mode = if fd == libc::STDIN_FILENO { libc::O_RDONLY } else { libc::O_WRONLY };
                        libc::posix_spawn_file_actions_addopen(list, fd, c"/dev/null".as_ptr(), mode, 0)
                    }
                    Action::Close(fd) => libc::posix_spawn_file_actions_addclose(list, fd),
                })?;
            }
            if let Some(directory) = directory {
                checked(NAME, || libc::posix_spawn_file_actions_addchdir_np(list, directory.as_ptr()))?;
            }
            Ok(made)
        }
    }
}

impl Drop for FileActions {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and is not used again.
        unsafe { libc::posix_spawn_file_actions_destroy(&mut *self.0) };
    }
}

struct Attributes(Box<libc::posix_spawnattr_t>);

impl Attributes {
    fn new(leads_group: bool) -> Result<Self> {
        const NAME: &str = "posix_spawnattr";
        let (blocked, ours) = (SignalSet::of([]).apply(libc::SIG_BLOCK), signal::blocked_by_us());
        let mask =
            SignalSet::of((1..=libc::SIGRTMAX()).filter(|&n| blocked.contains(n) && !ours.contains(n)));
        // perl ignores the first for its own sake, and event frameworks ignore the second for theirs.
        let restored = SignalSet::of([libc::SIGFPE, libc::SIGPIPE]);
        let group = if leads_group { libc::POSIX_SPAWN_SETPGROUP } else { 0 };
        let flags = libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF | group;
        // SAFETY: the object is initialised before any other use, and the sets are copied.
        unsafe {
            let mut attributes = Box::new(std::mem::zeroed());
            checked(NAME, || libc::posix_spawnattr_init(&mut *attributes))?;
            let mut made = Self(attributes);
            checked(NAME, || libc::posix_spawnattr_setsigmask(&mut *made.0, &mask.0))?;
            checked(NAME, || libc::posix_spawnattr_setsigdefault(&mut *made.0, &restored.0))?;
            checked(NAME, || libc::posix_spawnattr_setflags(&mut *made.0, flags as libc::c_short))?;
            Ok(made)
        }
    }
}

impl Drop for Attributes {
    fn drop(&mut self) {
        // SAFETY: it was initialised, and is not used again.
        unsafe { libc::posix_spawnattr_destroy(&mut *self.0) };
    }
}
