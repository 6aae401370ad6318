//! The values of `write_coalescing`.

crate::words! {
    /// When output may wait, to share a system call with later output.
    pub enum Coalescing {
        /// While more input of the same read waits to be handled.
        Replies = "replies",
        /// Until the end of the turn.
        Turn = "turn",
        /// Never.
        Off = "off",
    }
}
