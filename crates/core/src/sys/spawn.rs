//! posix_spawn(3), and the pipes that go with it. The spawn calls are raw: nix's cannot change directory.

use super::io::{self, above_standard};
use super::ioctl::{Query, ask};
use super::mask::SignalSet;
use super::process::Pid;
use super::{Result, borrow, call, fork, queues, signal};
use nix::fcntl::OFlag;
use nix::poll::PollFlags;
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
    /// What it leads, if anything.
    pub leads: Option<Leadership>,
}

/// What a child may be the first process of.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Leadership {
    /// A new process group.
    Group,
    /// A new session, and so a new group too.
    Session,
}

impl Program {
    /// Whether it leads a new process group.
    pub fn leads_group(&self) -> bool {
        self.leads.is_some()
    }
}

/// One change to the child's descriptors.
#[derive(Clone, Copy)]
pub enum Action {
    /// dup2(2).
    Copy {
        /// Our descriptor.
        from: RawFd,
        /// The child's descriptor.
        to: RawFd,
    },
    /// Opens `/dev/null` as this descriptor.
    OpenNull(RawFd),
    /// Opens `/dev/pts/NUMBER`, which becomes the controlling terminal of a session's leader.
    OpenTerminal {
        /// The terminal's number.
        number: u32,
        /// The child's descriptor.
        to: RawFd,
    },
    /// close(2).
    Close(RawFd),
}

/// The read and write ends of a blocking, close-on-exec pipe, clear of the three standard numbers.
pub fn pipe() -> Result<(OwnedFd, OwnedFd)> {
    let (reader, writer) = call("pipe2", || nix::unistd::pipe2(OFlag::O_CLOEXEC))?;
    Ok((above_standard(reader)?, above_standard(writer)?))
}

/// Whether any process holds the write end of this pipe, or has this master's terminal open.
pub fn has_writer(reader: RawFd) -> bool {
    !queues::is_ready(reader, PollFlags::empty())
}

/// Opens a nonblocking pipe or terminal a second time, as a blocking one: a duplicate would share the
/// flag. `None` if it is blocking already, or Linux cannot open it again, as with a socket.
pub fn reopen_blocking(fd: RawFd) -> Option<OwnedFd> {
    let flags = io::status_flags(fd).ok().filter(|flags| flags.contains(OFlag::O_NONBLOCK))?;
    let status = call("fstat", || nix::sys::stat::fstat(borrow(fd))).ok()?;
    // Opening the master side of a pseudoterminal again would make a new terminal.
    let is_terminal = nix::unistd::isatty(borrow(fd)) == Ok(true) && ask(fd, Query::PtyNumber).is_err();
    if !is_terminal && status.st_mode & libc::S_IFMT != libc::S_IFIFO {
        return None;
    }
    // It is opened nonblocking, or it would wait for the other end of a FIFO.
    let opened = io::open_again(fd, flags & OFlag::O_ACCMODE).ok()?;
    io::set_status_flags(opened.as_raw_fd(), flags - OFlag::O_NONBLOCK).ok()?;
    above_standard(opened).ok()
}

/// Whether a new program would be handed this descriptor.
pub fn survives_exec(fd: RawFd) -> bool {
    io::is_close_on_exec(fd) == Ok(false)
}

/// Starts a program, searching our `PATH`. After an error there is no child.
pub fn spawn(program: &Program, actions: &[Action]) -> Result<Pid> {
    let arguments = pointers(&program.arguments);
    let environment = program.environment.as_deref().map(pointers);
    let actions = FileActions::new(actions, program.directory.as_deref())?;
    let attributes = Attributes::new(program.leads)?;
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
        0 => Ok(()),
        errno => Err(nix::Error::from_raw(errno)),
    })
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
                    Action::OpenTerminal { number, to } => {
                        let path = format!("/dev/pts/{number}\0");
                        libc::posix_spawn_file_actions_addopen(
                            list,
                            to,
                            path.as_ptr().cast(),
                            libc::O_RDWR,
                            0,
                        )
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
    fn new(leads: Option<Leadership>) -> Result<Self> {
        const NAME: &str = "posix_spawnattr";
        let (blocked, ours) = (SignalSet::blocked(), signal::blocked_by_us());
        let mask =
            SignalSet::of((1..=libc::SIGRTMAX()).filter(|&n| blocked.contains(n) && !ours.contains(n)));
        // perl ignores the first for its own sake, and event frameworks ignore the second for theirs.
        let mut restored = vec![libc::SIGFPE, libc::SIGPIPE];
        if leads == Some(Leadership::Session) {
            // The keys of a new terminal must work, even if we were started by nohup or in the background.
            restored.extend([
                libc::SIGHUP,
                libc::SIGINT,
                libc::SIGQUIT,
                libc::SIGTSTP,
                libc::SIGTTIN,
                libc::SIGTTOU,
            ]);
        }
        let restored = SignalSet::of(restored);
        let group = match leads {
            None => 0,
            Some(Leadership::Group) => libc::POSIX_SPAWN_SETPGROUP,
            Some(Leadership::Session) => libc::POSIX_SPAWN_SETSID.into(),
        };
        let flags = libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF | group;
        // SAFETY: the object is initialised before any other use, and the sets are copied.
        unsafe {
            let mut attributes = Box::new(std::mem::zeroed());
            checked(NAME, || libc::posix_spawnattr_init(&mut *attributes))?;
            let mut made = Self(attributes);
            checked(NAME, || libc::posix_spawnattr_setsigmask(&mut *made.0, mask.0.as_ref()))?;
            checked(NAME, || libc::posix_spawnattr_setsigdefault(&mut *made.0, restored.0.as_ref()))?;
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
