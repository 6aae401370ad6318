//! The states that objects report.

crate::words! {
    /// What an object's `state` method returns. Each class uses a few of them.
    pub enum ObjectState {
        Unattached = "unattached",
        Pending = "pending",
        Connecting = "connecting",
        Resolving = "resolving",
        Active = "active",
        Listening = "listening",
        Paused = "paused",
        Running = "running",
        Closing = "closing",
        Cancelled = "cancelled",
        Expired = "expired",
        Exited = "exited",
        Closed = "closed",
        Detached = "detached",
        Failed = "failed",
        Ignored = "ignored",
        Moved = "moved",
        NotInherited = "not_inherited",
    }
}

impl ObjectState {
    /// Whether the object has ended for good.
    pub fn is_terminal(self) -> bool {
        use ObjectState::*;
        match self {
            Unattached | Pending | Connecting | Resolving | Active | Listening | Paused | Running
            | Closing => false,
            Cancelled | Expired | Exited | Closed | Detached | Failed | Ignored | Moved | NotInherited => {
                true
            }
        }
    }
}
