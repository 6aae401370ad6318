//! Terminals: new pseudoterminals, window sizes and raw mode.

use super::fork::ForkEpoch;
use super::io::{self, above_standard};
use super::ioctl::{Query, ask};
use super::{Result, borrow, call};
use nix::fcntl::OFlag;
use nix::sys::termios::{self, LocalFlags, SetArg, SpecialCharacterIndices, Termios};
use std::cell::RefCell;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::rc::{Rc, Weak};

/// The size of a window, in characters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size {
    /// Its height.
    pub rows: u16,
    /// Its width.
    pub columns: u16,
}

/// The size of a terminal's window.
pub fn size(fd: RawFd) -> Result<Size> {
    let mut window = libc::winsize { ws_row: 0, ws_col: 0, ws_xpixel: 0, ws_ypixel: 0 };
    // SAFETY: the request writes one record. nix has no safe wrapper for it.
    call("ioctl", || unsafe { libc::ioctl(fd, libc::TIOCGWINSZ, &mut window) })?;
    Ok(Size { rows: window.ws_row, columns: window.ws_col })
}

/// The master side of a pseudoterminal. Closing its last copy hangs the terminal up.
pub struct Pty {
    master: OwnedFd,
    number: u32,
}

impl Pty {
    /// A new terminal, with a nonblocking, close-on-exec master.
    pub fn open(size: Size) -> Result<Self> {
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_NONBLOCK | OFlag::O_CLOEXEC;
        let master = call("posix_openpt", || nix::pty::posix_openpt(flags))?;
        call("unlockpt", || nix::pty::unlockpt(&master))?;
        let master = above_standard(master.into())?;
        let pty = Self { number: ask(master.as_raw_fd(), Query::PtyNumber)?, master };
        pty.resize(size).map(|()| pty)
    }

    /// The master's descriptor number.
    pub fn fd(&self) -> RawFd {
        self.master.as_raw_fd()
    }

    /// The terminal's name in `/dev/pts`.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The kernel sends `SIGWINCH` to the foreground group if this is a change.
    pub fn resize(&self, size: Size) -> Result<()> {
        let window = libc::winsize { ws_row: size.rows, ws_col: size.columns, ws_xpixel: 0, ws_ypixel: 0 };
        // SAFETY: the request reads one record. nix has no safe wrapper for it.
        call("ioctl", || unsafe { libc::ioctl(self.fd(), libc::TIOCSWINSZ, &window) }).map(drop)
    }
}

/// What to type so that a terminal's reader sees end of file. Without `master`, for a new terminal.
pub fn end_of_file_keys(master: Option<RawFd>, is_in_mid_line: bool) -> Vec<u8> {
    const CONTROL_D: u8 = 4;
    let (key, has_line_editing) = master.and_then(|fd| mode_of(fd).ok()).map_or((CONTROL_D, true), |mode| {
        let key = mode.control_chars[SpecialCharacterIndices::VEOF as usize];
        (key, mode.local_flags.contains(LocalFlags::ICANON))
    });
    // In the middle of a line the key only passes that line on.
    vec![key; 1 + usize::from(is_in_mid_line && has_line_editing)]
}

fn mode_of(fd: RawFd) -> Result<Termios> {
    call("tcgetattr", || termios::tcgetattr(borrow(fd)))
}

/// At once: waiting for output to drain could block.
fn set_mode(fd: RawFd, mode: &Termios) -> Result<()> {
    call("tcsetattr", || termios::tcsetattr(borrow(fd), SetArg::TCSANOW, mode))
}

/// Keeps a terminal in raw mode. The last one of a terminal to be dropped restores the earlier mode.
pub struct RawMode {
    _saved: Rc<SavedMode>,
}

struct SavedMode {
    /// A duplicate, as the first user's descriptor may close before the last user is done.
    terminal: OwnedFd,
    device: u32,
    mode: Termios,
    epoch: ForkEpoch,
}

thread_local! {
    static SAVED_MODES: RefCell<Vec<Weak<SavedMode>>> = const { RefCell::new(Vec::new()) };
}

impl RawMode {
    /// Turns off line editing, echo, signal keys and all translation, as cfmakeraw(3) does.
    pub fn enter(fd: RawFd) -> Result<Self> {
        let (device, mode) = (ask(fd, Query::TerminalDevice)?, mode_of(fd)?);
        let mut raw = mode.clone();
        termios::cfmakeraw(&mut raw);
        SAVED_MODES.with_borrow_mut(|all| {
            all.retain(|saved| saved.upgrade().is_some_and(|saved| saved.epoch.is_current()));
            let saved = match all.iter().filter_map(Weak::upgrade).find(|saved| saved.device == device) {
                Some(saved) => saved,
                None => {
                    let (terminal, epoch) = (io::duplicate(fd)?, ForkEpoch::current());
                    let saved = Rc::new(SavedMode { terminal, device, mode, epoch });
                    all.push(Rc::downgrade(&saved));
                    saved
                }
            };
            set_mode(fd, &raw).map(|()| Self { _saved: saved })
        })
    }
}

impl SavedMode {
    fn restore(&self) {
        if self.epoch.is_current() {
            // This fails only for a terminal that has hung up.
            let _ = set_mode(self.terminal.as_raw_fd(), &self.mode);
        }
    }
}

impl Drop for SavedMode {
    fn drop(&mut self) {
        self.restore();
    }
}

/// For a process that is about to end.
pub fn restore_modes() {
    // The interpreter may outlast this thread's storage.
    let _ =
        SAVED_MODES.try_with(|all| all.borrow().iter().filter_map(Weak::upgrade).for_each(|it| it.restore()));
}
